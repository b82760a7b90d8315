"""Which Python runs the trainer, how it is built, and what it says about itself."""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

import bpy

from ..formats.environments import interpreter
from ..formats.errors import PanoLessError
from .job import Step
from .places import EXTENSION, ROOT, absolute, user_folder

PYTHON = "3.14"
# Lists the extras. It is written last, so a cancelled set-up does not count, and nor does one for another Python.
COMPLETE = f"panoless-complete-{PYTHON}"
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


def install_steps(extras: list[str]) -> list[Step]:
    if not bpy.app.online_access:
        raise PanoLessError("Set-up downloads packages: allow online access in Preferences > System > Network.")
    script = ["-I", "-X", "utf8", str(Path(__file__).with_name("install.py"))]
    # Only the dependencies are installed, since the trainer runs from this extension's files.
    requirements = ["--requirements", str(ROOT / "pyproject.toml"), *(f"--extra={extra}" for extra in extras)]
    command: list[str | Path] = [sys.executable, *script, _runnable_uv(), _environment(), PYTHON, *requirements]
    (_environment() / COMPLETE).unlink(missing_ok=True)
    return [Step("Starting the set-up", command, 1 - DOCTOR_SHARE), doctor_step(_command(_own_python()))]


def finish_install(extras: list[str]) -> str:
    (_environment() / COMPLETE).write_text(" ".join(extras), "utf-8")
    return "The trainer is ready."


def _environment() -> Path:
    return user_folder("trainer")


def _own_python() -> Path:
    return interpreter(_environment())


def _runnable_uv() -> Path:
    """A copy, since Blender unpacks an extension without its files' permissions, and its folder may be read-only."""
    bundled = next((ROOT / "programs" / sys.platform).glob("uv*"), None)
    if not bundled:
        raise PanoLessError("This copy of the add-on has no uv for this system; install the zip from `make zip`.")
    copy = shutil.copyfile(bundled, user_folder("programs") / bundled.name)
    copy.chmod(0o755)
    return copy


def _command(python: str | Path) -> list[str | Path]:
    return [python, "-P", ROOT / "__main__.py"]
