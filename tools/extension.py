"""Builds the extension's zip: `python tools/extension.py [--for-this-machine] [FOLDER]`."""

import argparse
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from importlib.metadata import version
from pathlib import Path

from panoless.benchmark_gen.blenders import Blender, find_blender
from panoless.console import console
from panoless.formats.errors import PanoLessError
from uv import find_uv_bin

ROOT = Path(__file__).parents[1]
# The platforms that have both Blender and the trainer's packages, by Python's name and by uv's.
PLATFORMS = {"linux": "x86_64-manylinux_2_28", "darwin": "aarch64-apple-darwin", "win32": "x86_64-pc-windows-msvc"}
WHEELS_TOOL = """import importlib.util, pathlib, runpy
wheel = pathlib.Path(importlib.util.find_spec("bpy").origin).parent
runpy.run_path(str(next(wheel.glob("*/scripts/addons_core/bl_pkg/cli/blender_ext.py"))), run_name="__main__")"""


def chosen_blender() -> Blender:
    """Exits with one line if there is none."""
    try:
        with console("bar") as listener:
            return find_blender(listener=listener)
    except PanoLessError as error:
        sys.exit(f"Error: {error}")


def build(blender: Blender, folder: Path, *platforms: str) -> Path:
    """Returns the zip, with uv for those `platforms`, once Blender has validated it."""
    manifest = tomllib.loads((ROOT / "blender_manifest.toml").read_text(encoding="utf-8"))
    archive = folder / f"panoless-{manifest['version']}.zip"
    folder.mkdir(parents=True, exist_ok=True)
    options = ["-I", "-c", WHEELS_TOOL] if blender.is_wheel else ["--factory-startup", "--command", "extension"]
    tool: list[str | Path] = [blender.program, *options]
    subprocess.run([*tool, "build", "--source-dir", ROOT, "--output-filepath", archive], check=True)
    for platform in platforms:
        _add_uv(archive, platform)
    subprocess.run([*tool, "validate", archive], check=True)
    return archive


def _add_uv(archive: Path, platform: str) -> None:
    """As plain files, since Blender does not install the programs in an extension's wheels."""
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(archive, "a", zipfile.ZIP_DEFLATED) as files:
        target = ["--python", sys.executable, "--python-platform", PLATFORMS[platform], "--target", folder]
        subprocess.run([find_uv_bin(), "pip", "install", "--quiet", *target, f"uv=={version('uv')}"], check=True)
        program = Path(folder, "bin", "uv.exe" if platform == "win32" else "uv")
        for path in (program, *Path(folder).glob("*.dist-info/licenses/*")):
            files.write(path, f"programs/{platform}/{path.name}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Build the extension's zip.")
    parser.add_argument("folder", nargs="?", type=Path, default=ROOT / "dist")
    parser.add_argument("--for-this-machine", action="store_true", help="leave out the other platforms' uv")
    arguments = parser.parse_args()
    build(chosen_blender(), arguments.folder, *([sys.platform] if arguments.for_this_machine else PLATFORMS))
