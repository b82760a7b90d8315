"""Python environments for the trainer and for bpy. uv finds or fetches the Python, and installs the packages."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from .children import follow
from .errors import PanoLessError
from .events import Event, Listener

MEBIBYTES = {"KiB": 2**-10, "MiB": 1, "GiB": 2**10}
DOWNLOAD_SHARE = 0.9  # of the progress; linking the files into the environment takes the rest


def interpreter(folder: Path) -> Path:
    return folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def make_environment(uv: Path, folder: Path, python: str, requirements: Sequence[str], listener: Listener) -> None:
    """Replace `folder` with an environment of that version of `python`. `requirements` are words for `uv pip`."""
    listener(Event("progress", f"Finding Python {python}", 0.0))
    # pyenv shows only the versions that are selected.
    _run([uv, "venv", "--no-project", "--clear", "--python", python, folder], listener, PYENV_VERSION=python)
    listener(Event("progress", "Finding packages", 0.0))
    _run([uv, "pip", "install", "--python", folder, "--only-binary", ":all:", *requirements], listener)


class Downloads:
    """Reports progress from the lines that uv prints before and after each large download."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._pending: dict[str, float] = {}  # sizes by name
        self._done = 0.0

    def take(self, line: str) -> None:
        if started := re.fullmatch(r"Downloading (\S+).* \(([\d.]+)([KMG]iB)\)", line):
            self._pending[started[1]] = float(started[2]) * MEBIBYTES[started[3]]
        elif ended := re.match(r"Downloaded (\S+)", line):
            self._done += self._pending.pop(ended[1], 0.0)
        else:
            return
        largest = max(self._pending, key=self._pending.__getitem__, default=None)
        share = self._done / (self._done + sum(self._pending.values())) if largest else 1.0
        self._listener(Event("progress", f"Downloading {largest}" if largest else "Unpacking", DOWNLOAD_SHARE * share))


def _run(command: Sequence[str | Path], listener: Listener, **variables: str) -> None:
    downloads = Downloads(listener)
    complaint: list[str] = []

    def take(line: str) -> None:
        downloads.take(line)
        if line.startswith("error:"):  # what came before it was progress and warnings
            complaint.clear()
        complaint.append(line.removeprefix("error:"))

    if follow([*command, "--color", "never"], take, variables):
        raise PanoLessError(f"Cannot make a Python environment: {' '.join(' '.join(complaint).split())}")
