"""Where the add-on finds and keeps files."""

import itertools
from pathlib import Path

import bpy

from ..formats.errors import PanoLessError

ROOT = Path(__file__).parents[1]
EXTENSION = __package__.rpartition(".")[0]
MAX_NAME_LENGTH = 40  # of a run's folder; Windows allows 260 characters for a whole path


def user_folder(name: str) -> Path:
    """A folder that survives an update of the extension."""
    return Path(bpy.utils.extension_path_user(EXTENSION, path=name, create=True))


def absolute(path: str) -> Path:
    """A path as typed into Blender, where // is the .blend file's folder."""
    if path.startswith("//") and not bpy.data.filepath:
        raise PanoLessError(f"{path} is relative to a .blend file that is not saved; save it, or give a full path.")
    return Path(bpy.path.abspath(path)).expanduser().absolute()


def output_folder(output: str) -> Path:
    """Where the runs go. An unsaved file's // is PanoLess in the home."""
    output = output or "//"
    return Path.home() / "PanoLess" if output.startswith("//") and not bpy.data.filepath else absolute(output)


def safe_name(name: str) -> str:
    return bpy.path.clean_name(name)[:MAX_NAME_LENGTH]


def new_run_folder(output: str, name: str) -> Path:
    """A new, empty, numbered folder, so that no run replaces another."""
    parent = output_folder(output)
    stem = safe_name(name)
    try:
        parent.mkdir(parents=True, exist_ok=True)
        numbered = (parent / f"{stem}_{number:03d}" for number in itertools.count(1))
        folder = next(path for path in numbered if not path.exists())
        folder.mkdir()
    except OSError as error:
        raise PanoLessError(f"Cannot write to {parent}: {error.strerror}. Choose another output folder.") from error
    return folder
