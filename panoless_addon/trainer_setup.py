"""Which Python runs the trainer, how it is built, and what it says about itself."""

import json
import os
import shutil
import sys
from pathlib import Path
from typing import Any

import bpy

from ..formats.errors import PanoLessError
from .job import Step
from .places import EXTENSION, ROOT, absolute, user_folder

COMPLETE = "panoless-complete"  # lists the extras. It is written last, so a cancelled set-up does not count
FOOTAGE_EXTRAS = ("footage", "colmap", "colour")
DOCTOR_SHARE = 0.03


def preferences() -> Any:
    return bpy.context.preferences.addons[EXTENSION].preferences


def has_own_environment() -> bool:
    return (_environment() / COMPLETE).exists()


def lacks_footage() -> bool:
    """Whether the add-on's own environment was built without the packages for footage."""
    is_used = not preferences().python and has_own_environment()
    return is_used and "footage" not in (_environment() / COMPLETE).read_text("utf-8").split()


def is_set_up() -> bool:
    return bool(preferences().python) or has_own_environment()


def trainer_command() -> list[str | Path]:
    """Runs the trainer from this extension's own files, so the two cannot drift apart."""
    named = preferences().python
    if not is_set_up():
        raise PanoLessError("The trainer is not set up: press Set Up Trainer, or name a Python in the preferences.")
    python = (shutil.which(str(absolute(named))) or shutil.which(named)) if named else _own_python()
    if not python:
        raise PanoLessError(f"{named} is not a program; name a Python interpreter in the preferences.")
    return _command(python)


def last_diagnosis() -> dict[str, Any]:
    """What `panoless doctor --json` said last, or nothing."""
    return json.loads(preferences().diagnosis or "{}")


def doctor_step(command: list[str | Path]) -> Step:
    """Stores the diagnosis in the preferences, and fails the job unless the trainer is ready."""

    def inspect(line: str) -> None:
        try:
            diagnosis = json.loads(line)
            ready, problems = diagnosis["ready"], diagnosis["problems"]
        except (ValueError, TypeError, KeyError):
            return  # a library's own output
        preferences().diagnosis = line
        if not ready:
            raise PanoLessError(f"The trainer is not ready. {' '.join(problems)}")

    preferences().diagnosis = ""
    return Step("Checking the trainer", [*command, "doctor", "--json"], DOCTOR_SHARE, inspect)


def chosen_extras() -> list[str]:
    return [*FOOTAGE_EXTRAS * preferences().footage, *["cuda"] * preferences().cuda]


def requirements(extras: list[str]) -> list[str]:
    """An extra's mention of the project itself is left out, since the trainer runs from this extension's files."""
    import tomllib

    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    optional = [line for extra in extras for line in project["optional-dependencies"][extra]]
    return project["dependencies"] + [line for line in optional if not line.startswith("panoless[")]


def install_steps(extras: list[str]) -> list[Step]:
    if not bpy.app.online_access:
        raise PanoLessError("Set-up downloads packages: allow online access in Preferences > System > Network.")
    script = ["-I", "-X", "utf8", str(Path(__file__).with_name("install.py"))]
    (_environment() / COMPLETE).unlink(missing_ok=True)
    return [
        Step("Creating the environment", [sys.executable, *script, "create", _environment()], 0.02),
        Step("Finding packages", [_own_python(), *script, "fill", *requirements(extras)], 0.95),
        doctor_step(_command(_own_python())),
    ]


def finish_install(extras: list[str]) -> str:
    (_environment() / COMPLETE).write_text(" ".join(extras), "utf-8")
    return "The trainer is ready."


def _environment() -> Path:
    return user_folder("trainer")


def _own_python() -> Path:
    return _environment() / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def _command(python: str | Path) -> list[str | Path]:
    return [python, "-P", ROOT / "__main__.py"]
