"""Which Blender renders. It is always a process of its own, since it brings its own version of Python."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from uv import find_uv_bin

from ..formats.environments import interpreter, make_environment
from ..formats.errors import PanoLessError
from ..formats.events import Event, Listener, ignore
from ..formats.locks import locked
from .arguments import script_command

VARIABLE = "PANOLESS_BLENDER"
OLDEST = (4, 5)
BPY = "bpy>=5.3"  # the newest wheel
BPY_PYTHON = "3.13"  # the only Python that it is built for
ANSWER_SECONDS = 60  # for a program to tell its version; a first start can wait for a virus scanner
BPY_VERSION = "import importlib.metadata; print('Blender', importlib.metadata.version('bpy'))"
INSTALLED = {  # where Blender's installers put it, which is not on the PATH
    "/Applications": "Blender*.app/Contents/MacOS/Blender",
    "C:/Program Files/Blender Foundation": "Blender*/blender.exe",
}


@dataclass(frozen=True)
class Blender:
    program: Path
    is_wheel: bool  # the program is a Python that has bpy

    def command(self, script: Path, *arguments: str | Path) -> list[str | Path]:
        return [*script_command(self.program, self.is_wheel, script), *arguments]


def find_blender(named: str | None = None, listener: Listener = ignore) -> Blender:
    """The Blender that is named here or by the variable, else a supported one that is installed, else bpy."""
    if named := named or os.environ.get(VARIABLE):
        return _named(named)
    installed = [path for folder, pattern in INSTALLED.items() for path in Path(folder).glob(pattern)]
    for program in filter(None, (shutil.which("blender"), *sorted(installed, reverse=True))):
        if _version(_answer(program, "--version")) >= OLDEST:
            return Blender(Path(program).absolute(), is_wheel=False)
    return _own_wheel(listener)


def _named(name: str) -> Blender:
    path = Path(name).expanduser()
    program = shutil.which(path / "Contents/MacOS/Blender" if path.suffix == ".app" else os.path.expanduser(name))
    if not program:
        raise PanoLessError(f"{name} is not a program; name Blender's executable, or a Python that has bpy.")
    answer = _answer(program, "--version")
    is_wheel = answer.startswith("Python")
    version = _version(_answer(program, "-I", "-c", BPY_VERSION) if is_wheel else answer)
    if not version:
        raise PanoLessError(f"{name} answers neither as Blender nor as a Python that has bpy.")
    if version < OLDEST:
        raise PanoLessError(f"{name} is Blender {version[0]}.{version[1]}; name {OLDEST[0]}.{OLDEST[1]} or newer.")
    return Blender(Path(program).absolute(), is_wheel)


def _answer(*command: str | Path) -> str:
    """What the command prints, or nothing if it does not run."""
    try:
        run = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=ANSWER_SECONDS)
    except OSError, subprocess.TimeoutExpired:
        return ""
    return run.stdout.decode(errors="replace")


def _version(answer: str) -> tuple[int, ...]:
    found = re.search(r"^Blender (\d+)\.(\d+)", answer, re.MULTILINE)
    return tuple(map(int, found.groups())) if found else ()


def _own_wheel(listener: Listener) -> Blender:
    folder = platformdirs.user_cache_path("panoless") / "bpy"
    complete = folder / "panoless-complete"  # holds the requirement, and is written last
    with locked(folder.with_suffix(".lock")):
        if not (interpreter(folder).exists() and complete.exists() and complete.read_text("utf-8") == BPY):
            listener(Event("note", f"No supported Blender is installed, so bpy goes into {folder} (1 GB, once)."))
            try:
                make_environment(Path(find_uv_bin()), folder, BPY_PYTHON, [BPY], _at_the_start(listener))
            except PanoLessError as error:
                advice = f"Install Blender {OLDEST[0]}.{OLDEST[1]} or newer, or name it in {VARIABLE}."
                raise PanoLessError(f"{str(error).rstrip('.')}. {advice}") from error
            complete.write_text(BPY, "utf-8")
    return Blender(interpreter(folder), is_wheel=True)


def _at_the_start(listener: Listener) -> Listener:
    """Shows stages without moving the job's own progress."""
    return lambda event: listener(Event(event.kind, event.text, 0.0))
