"""What the user brought, and whether it is a capture yet. Nothing heavy is imported, so mistakes answer at once."""

import re
from pathlib import Path

import numpy as np

from ..formats.axes import USUAL
from ..formats.errors import PanoLessError
from ..formats.events import Listener, ignore
from ..formats.photos import SUFFIXES, find_mask, read_photo
from ..formats.poses import MIN_VIEWS, find_images, find_poses, read_poses
from ..formats.transforms import ListedFrame

VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".mkv", ".webm", ".avi", ".mts", ".m2ts", ".mxf", ".3gp", ".mpg")
UNREAD_SUFFIXES = (".heic", ".heif", ".avif", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2")


def needs_preparing(source: Path) -> bool:
    """True for a video, for photos without poses, and for poses whose frames have no masks."""
    if is_video(source):
        return True
    if find_poses(source) is None:
        return bool(list_photos(source))
    frames = posed_photos(source)
    if any(entry.mask_path or find_mask(entry, photo) for entry, photo in frames):
        return False
    return not has_cutout(frames[0][1])


def is_video(source: Path) -> bool:
    return source.suffix.lower() in VIDEO_SUFFIXES and source.is_file()


def list_photos(folder: Path) -> list[Path]:
    """The photos in a folder's images/, or else in the folder itself, in the order that a file browser shows."""
    if not folder.is_dir():
        return []
    files = _visible_files(folder / "images" if (folder / "images").is_dir() else folder)
    photos = [path for path in files if path.suffix.lower() in SUFFIXES]
    if not photos and (unread := [path for path in files if path.suffix.lower() in UNREAD_SUFFIXES]):
        raise PanoLessError(f"{unread[0]} is in a format that is not read; export the photos as JPEG, TIFF or EXR.")
    return photos


def posed_photos(source: Path, up: str = USUAL, listener: Listener = ignore) -> list[tuple[ListedFrame, Path]]:
    """The listed frames that have a file, each with that file."""
    listed = read_poses(source, up, listener)
    return [(entry, photo) for entry, photo in zip(listed, find_images(listed), strict=True) if photo]


def own_mask(folder: Path, photo: Path) -> Path | None:
    """The file that masks one of a folder's bare photos."""
    entry = ListedFrame(folder / "transforms.json", photo.relative_to(folder).as_posix(), None, np.eye(4), {})
    return find_mask(entry, photo)


def has_cutout(photo: Path) -> bool:
    """Whether a photo's alpha is a mask. Plates are often saved with one that is opaque."""
    alpha = None if photo.suffix.lower() in (".jpg", ".jpeg") else read_photo(photo).alpha
    return alpha is not None and bool(alpha.min() <= 0.5)


def check_enough(count: int, source: Path, what: str) -> None:
    if count < MIN_VIEWS:
        raise PanoLessError(f"{source} has only {count} {what}; at least {MIN_VIEWS} are needed, and 40 are better.")


def _visible_files(folder: Path) -> list[Path]:
    """Without hidden ones, such as the ._ twin that macOS leaves beside each photo on a memory card."""
    files = [path for path in folder.iterdir() if path.is_file() and not path.name.startswith(".")]
    return sorted(files, key=lambda path: (re.sub(r"\d+", lambda run: run[0].zfill(20), path.name.lower()), path.name))
