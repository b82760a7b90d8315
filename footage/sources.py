"""What the user brought, and whether it is a capture yet. Nothing heavy is imported, so mistakes answer at once."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from natsort import natsorted

from ..formats.axes import USUAL
from ..formats.errors import PanoLessError
from ..formats.events import Event, Listener, ignore
from ..formats.paths import SUFFIXES, find_mask
from ..formats.photos import read_photo
from ..formats.poses import MAX_VIEWS, MIN_VIEWS, find_images, find_poses, read_poses
from ..formats.transforms import ListedFrame

VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".mkv", ".webm", ".avi", ".mts", ".m2ts", ".mxf", ".3gp", ".mpg")
UNREAD_SUFFIXES = (".heic", ".heif", ".avif", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2")
MOST_PHOTOS = 150  # more hardly improve the map, and every step takes time for each

Box = tuple[float, float, float, float]  # left, top, right, bottom, as shares of the first frame from its top left


@dataclass(frozen=True)
class Footage:
    """A source that lacks masks, poses or both. Each list is empty, or has one entry for each photo."""

    source: Path
    box: Box | None = None
    photos: list[Path] = field(default_factory=list)  # none for a video
    poses: list[ListedFrame] = field(default_factory=list)
    masks: list[Path] = field(default_factory=list)  # a photo stands for its own alpha


def read_listing(source: Path, up: str = USUAL, listener: Listener = ignore) -> list[ListedFrame]:
    """The frames of a source that has poses. Empty for a video or bare photos."""
    has_poses = not is_video(source) and not is_photo(source) and find_poses(source)
    return read_poses(source, up, listener) if has_poses else []


def has_masks(listed: list[ListedFrame]) -> bool:
    """Whether the frames are a capture as they stand."""
    frames = posed_photos(listed)
    return any(entry.mask_path or find_mask(entry, photo) for entry, photo in frames) or _has_cutout(frames[0][1])


def find_footage(
    source: Path, box: Box | None = None, listed: list[ListedFrame] | None = None, listener: Listener = ignore
) -> Footage:
    """`listed` are the frames of a source that has poses but no masks. A `box` sets aside the masks of bare photos."""
    if is_video(source):
        return Footage(source, box)
    if listed:
        return _posed_footage(source, box, listed, listener)
    if not (photos := list_photos(source)):
        raise PanoLessError(f"{source} is not a video, and holds no photos, transforms.json or COLMAP model.")
    if len(photos) > MAX_VIEWS:
        raise PanoLessError(f"{source} has {len(photos)} photos; the limit is {MAX_VIEWS}.")
    photos = _thinned(photos, listener)
    masks = [] if box else _own_masks(source if source.is_dir() else source.parent, photos)
    return Footage(source, box, photos, masks=masks)


def check_box(box: Box) -> None:
    left, top, right, bottom = box
    if not (0 <= left < right <= 1 and 0 <= top < bottom <= 1):
        raise PanoLessError("The box is left, top, right and bottom, as shares of the frame from 0 to 1, not pixels.")


def is_video(source: Path) -> bool:
    return source.suffix.lower() in VIDEO_SUFFIXES and source.is_file()


def is_photo(source: Path) -> bool:
    return source.suffix.lower() in (*SUFFIXES, *UNREAD_SUFFIXES) and source.is_file()


def list_photos(folder: Path) -> list[Path]:
    """The photos in a folder's images/, or else in the folder itself, in the order that a file browser shows.

    A photo stands for itself."""
    if folder.is_dir():
        files = _visible_files(folder / "images" if (folder / "images").is_dir() else folder)
    else:
        files = [folder] if is_photo(folder) else []
    photos = [path for path in files if path.suffix.lower() in SUFFIXES]
    if not photos and (unread := [path for path in files if path.suffix.lower() in UNREAD_SUFFIXES]):
        raise PanoLessError(f"{unread[0]} is in a format that is not read; export the photos as JPEG, TIFF or EXR.")
    return photos


def posed_photos(listed: list[ListedFrame]) -> list[tuple[ListedFrame, Path]]:
    """The listed frames that have a file, each with that file."""
    return [(entry, photo) for entry, photo in zip(listed, find_images(listed), strict=True) if photo]


def check_enough(count: int, source: Path, what: str) -> None:
    if count < MIN_VIEWS:
        raise PanoLessError(f"{source} has only {count} {what}; at least {MIN_VIEWS} are needed, and 40 are better.")


def _posed_footage(source: Path, box: Box | None, listed: list[ListedFrame], listener: Listener) -> Footage:
    frames = posed_photos(listed)
    if not np.ptp([entry.to_world[:3, 3] for entry, _ in frames], axis=0).any():
        raise PanoLessError(f"The camera of {source} never moves; it must go around the object.")
    frames = _thinned(frames, listener)
    return Footage(source, box, [photo for _, photo in frames], [entry for entry, _ in frames])


def _thinned[T](frames: list[T], listener: Listener) -> list[T]:
    """At most `MOST_PHOTOS`, evenly spread. The first is always kept, since a box refers to it."""
    if len(frames) <= MOST_PHOTOS:
        return frames
    listener(Event("note", f"Using {MOST_PHOTOS} of the {len(frames)} frames, evenly spread."))
    rng = np.random.default_rng(0)  # a fixed stride could miss every dark bracket
    stretches = np.array_split(np.arange(1, len(frames)), MOST_PHOTOS - 1)
    return [frames[0], *(frames[rng.choice(stretch)] for stretch in stretches)]


def _own_masks(folder: Path, photos: list[Path]) -> list[Path]:
    names = (photo.relative_to(folder).as_posix() for photo in photos)
    entries = (ListedFrame(folder / "transforms.json", name, None, np.eye(4), {}) for name in names)
    files = list(map(find_mask, entries, photos, strict=True))
    if not any(files) and not _has_cutout(photos[0]):
        return []
    return [file or photo for file, photo in zip(files, photos, strict=True)]


def _has_cutout(photo: Path) -> bool:
    """Whether a photo's alpha is a mask. Plates are often saved with one that is opaque."""
    alpha = None if photo.suffix.lower() in (".jpg", ".jpeg") else read_photo(photo).alpha
    return alpha is not None and bool(alpha.min() <= 0.5)


def _visible_files(folder: Path) -> list[Path]:
    """In natural order, without hidden ones, such as the ._ file that macOS leaves beside each photo."""
    files = [path for path in folder.iterdir() if path.is_file() and not path.name.startswith(".")]
    return natsorted(sorted(files), key=lambda path: path.name.lower())
