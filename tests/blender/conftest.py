"""Every test runs against the built zip, installed into a clean profile."""

import os
import py_compile
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MODULE = "bl_ext.user_default.panoless"
PROFILE = ROOT / "build/profile-tests"  # the same for each Blender and run, so the trainer's kernels compile once

shutil.rmtree(PROFILE, ignore_errors=True)
os.environ.setdefault("PANOLESS_TEST_PYTHON", str(ROOT / ".venv/bin/python"))
os.environ |= {"BLENDER_USER_RESOURCES": str(PROFILE), "PANOLESS_BLENDER": sys.executable}
BUILD = [os.environ["PANOLESS_TEST_PYTHON"], ROOT / "tools/extension.py", "--for-this-machine", PROFILE]
py_compile.compile(ROOT / "formats/__init__.py")  # leaves a cache, as any use of a checkout may
subprocess.run(BUILD, check=True)
(ARCHIVE,) = PROFILE.glob("*.zip")

import bpy  # noqa: E402

bpy.ops.extensions.package_install_files(filepath=str(ARCHIVE), repo="user_default", enable_on_install=True)

import studio  # noqa: E402


@pytest.fixture(scope="session")
def archive():
    return ARCHIVE


@pytest.fixture(autouse=True)
def preferences():
    """An empty, unsaved file, and the trainer of this checkout."""
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    preferences = bpy.context.preferences.addons[MODULE].preferences
    preferences.python = studio.TRAINER_PYTHON
    return preferences


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setattr(Path, "home", lambda: tmp_path / "home")
    return tmp_path / "home"


@pytest.fixture
def windowed(monkeypatch):
    """Jobs return at once, as they do in a window. The wheel fires no timers, so the test calls `tick`."""
    running = sys.modules[f"{MODULE}.panoless_addon.running"]
    monkeypatch.setattr(running, "blocks", lambda: False)
    yield running
    running.forget()
