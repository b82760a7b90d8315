"""The files that a pose file's paths mean, though it was written on another system or before a rename."""

import os
import re
import unicodedata
from functools import lru_cache
from pathlib import Path, PurePosixPath, PureWindowsPath

from .transforms import ListedFrame

SUFFIXES = (".exr", ".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp")  # in order of preference
SCALES = ("", "_2", "_4", "_8")  # endings of the folders of shrunken copies, such as images_2
MASK_FOLDERS = ("masks", "mask")


def bare(path: Path) -> Path:
    """A frame's path without its image extension, if it is listed with one."""
    return path.with_suffix("") if path.suffix.lower() in SUFFIXES else path


def find_image(listed: Path) -> Path | None:
    """The file that a listed path means. Its extension may be missing or another, and its case and accents too."""
    folder = _respelled(listed.parent)
    names = [listed.name, *(stem + suffix for stem in (listed.name, bare(listed).name) for suffix in SUFFIXES)]
    found = (_entry(folder, name) for name in names) if folder else ()
    return next((path for path in found if path and os.path.isfile(path)), None)


def relocated(root: Path, listed: str) -> str:
    """A listed path that leads nowhere from `root`, as one that does, if there is one.

    An absolute path may be another machine's, and only the shrunken copies of a folder may have been kept."""
    parts = PurePosixPath(listed).parts
    is_absolute = PureWindowsPath(listed).root != ""
    tails = [parts[start:] for start in range(1, len(parts))] if is_absolute else [parts]
    shrunken = ("/".join([tail[0] + scale, *tail[1:]]) for tail in tails if tail for scale in SCALES)
    return next((path for path in (listed, *shrunken) if find_image(root / path)), listed)


def find_mask(frame: ListedFrame, image: Path) -> Path | None:
    """A frame's separate mask: its listed mask_path, or else a file of its image's name in masks/."""
    root = frame.source.parent
    if frame.mask_path:
        return find_image(root / frame.mask_path)
    folders = tuple(part for part in frame.file_path.split("/")[:-1] if part.strip(".") and ":" not in part)
    scale = "".join(re.findall(r"_\d+$", folders[0])) if folders else ""
    homes = [root / (name + ending) for name in MASK_FOLDERS for ending in dict.fromkeys((scale, ""))]
    # The same subfolders come first, since two cameras' frames may share their names.
    places = [home.joinpath(*inner) for inner in dict.fromkeys((folders, folders[1:], ())) for home in homes]
    places += [image.parent.parent / name for name in MASK_FOLDERS if len(folders) > 1]
    found = (find_image(place / name) for place in places for name in (image.stem, image.name))
    return next((mask for mask in found if mask and mask != image), None)


def _respelled(folder: Path) -> Path | None:
    if os.path.isdir(folder):
        return folder
    parent = _respelled(folder.parent) if folder.parent != folder and len(folder.parts) < 100 else None
    return parent and _entry(parent, folder.name)


def _entry(folder: Path, name: str) -> Path | None:
    """What Windows or macOS would open by that name."""
    if os.path.exists(folder / name):
        return folder / name
    try:
        spelling = _spellings(folder.absolute(), folder.stat().st_mtime_ns).get(_folded(name))
    except OSError:
        return None
    return folder / spelling if spelling else None


@lru_cache(16)
def _spellings(folder: Path, changed: int) -> dict[str, str]:
    """`changed` is the folder's time, which keeps the cache fresh."""
    return {_folded(name): name for name in sorted(os.listdir(folder))}


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
