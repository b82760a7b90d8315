"""Every test runs against the built zip, installed into a clean profile."""

import runpy
import sys
from pathlib import Path

import pytest

extension = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "extension.py"))
ARCHIVE = extension["start_blender"]("tests")
MODULE = extension["MODULE"]

import bpy  # noqa: E402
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
