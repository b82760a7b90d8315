"""Builds the extension's zip with the bpy wheel, and installs it into a clean Blender profile."""

import importlib.util
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
MODULE = "bl_ext.user_default.panoless"


def build(folder: Path) -> Path:
    """Returns the zip, once Blender has validated it."""
    wheel = importlib.util.find_spec("bpy")
    assert wheel and wheel.origin, "the bpy wheel is not installed"
    tool = next(Path(wheel.origin).parent.glob("*/scripts/addons_core/bl_pkg/cli/blender_ext.py"))
    version = tomllib.loads((ROOT / "blender_manifest.toml").read_text(encoding="utf-8"))["version"]
    archive = folder / f"panoless-{version}.zip"
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run([sys.executable, tool, "build", "--source-dir", ROOT, "--output-filepath", archive], check=True)
    subprocess.run([sys.executable, tool, "validate", archive], check=True)
    return archive


def start_blender(name: str) -> Path:
    """Import bpy with an empty profile, then install and enable a fresh zip, which is returned.

    Call this before anything else imports bpy. A name always has the same folder, so the trainer's kernels stay cached.
    """
    profile = ROOT / "build" / f"profile-{name}"
    shutil.rmtree(profile, ignore_errors=True)
    archive = build(profile)
    os.environ["BLENDER_USER_RESOURCES"] = str(profile)
    import bpy

    bpy.ops.extensions.package_install_files(filepath=str(archive), repo="user_default", enable_on_install=True)
    return archive


if __name__ == "__main__":
    build(ROOT / "dist")
