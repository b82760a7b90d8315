"""Blender's side of `in_blender.py`: installs the zip, names the trainer's Python, and runs the script."""

import importlib
import runpy
import sys
from pathlib import Path
from typing import Any

import bpy

MODULE = "bl_ext.user_default.panoless"


def module(name: str) -> Any:
    """One of the installed extension's."""
    return importlib.import_module(f"{MODULE}.{name}")


if __name__ == "__main__":
    archive, python, *sys.argv = sys.argv[sys.argv.index("--") + 1 :]
    bpy.ops.extensions.package_install_files(filepath=archive, repo="user_default", enable_on_install=True)
    bpy.context.preferences.addons[MODULE].preferences.python = python
    runpy.run_path(str(Path(__file__).parents[1] / "__main__.py"))  # makes this tree importable as `panoless`
    runpy.run_path(sys.argv[0], run_name="__main__")
