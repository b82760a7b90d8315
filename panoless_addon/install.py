"""Builds the trainer's own Python environment, as a script outside Blender.

    BLENDER_PYTHON install.py create FOLDER
    ITS_PYTHON install.py fill REQUIREMENT...

Neither starts a process of its own, so nothing is left running when one is stopped.
"""

import ensurepip
import io
import os
import re
import runpy
import sys
import sysconfig
import venv
from pathlib import Path

if __name__ == "__main__":
    runpy.run_path(str(Path(__file__).parents[1] / "__main__.py"))  # makes this tree importable as `panoless`

from panoless.formats.events import Event
from panoless.formats.lifeline import exit_with_stdin

DOWNLOAD_SHARE = 0.7  # of the bar; unpacking takes the rest
PACKAGE_SHARE = 0.05  # of what remains of that, per package: pip does not know their number beforehand


class PipOutput(io.TextIOBase):
    """Passes pip's output on to the log, with an event after each line that marks progress."""

    def __init__(self) -> None:
        self._remaining = 1.0

    def write(self, text: str) -> int:
        lines = [text.rstrip("\n")]
        if package := re.match(r"Collecting ([\w.-]+)", text):
            self._remaining *= 1 - PACKAGE_SHARE
            lines.append(
                Event("progress", f"Downloading {package[1]}", DOWNLOAD_SHARE * (1 - self._remaining)).to_line()
            )
        elif text.startswith("Installing collected"):
            lines.append(Event("progress", "Unpacking", DOWNLOAD_SHARE).to_line())
        print(*lines, sep="\n", file=sys.__stdout__, flush=True)
        return len(text)


def create(folder: str) -> None:
    venv.create(folder, clear=True, symlinks=os.name != "nt")


def fill(*requirements: str) -> None:
    """Run pip from the wheel that comes with Python. It installs itself too, for the user's later extras."""
    wheels = Path(sysconfig.get_config_var("WHEEL_PKG_DIR") or Path(ensurepip.__file__).with_name("_bundled"))
    sys.path.insert(0, str(next(wheels.glob("pip-*.whl"))))
    options = ["--only-binary=:all:", "--no-compile", "--no-input", "--progress-bar=off", "--disable-pip-version-check"]
    sys.argv, sys.stdout = ["pip", "install", *options, "--ignore-installed", "pip", *requirements], PipOutput()
    runpy.run_module("pip", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    exit_with_stdin()
    if sys.argv[1] == "create":
        create(sys.argv[2])
    else:
        fill(*sys.argv[2:])
