"""The files that a capture consists of, wherever they lie. No output may take their place."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from .paths import find_image, find_mask
from .poses import find_poses
from .transforms import ListedFrame


def capture_files(source: Path, listed: Iterable[ListedFrame]) -> Iterator[Path]:
    """`source` itself and, if it has poses, their file and all the files of its `listed` frames."""
    yield source
    if poses := find_poses(source):
        yield poses
        yield from listed_files(listed)


def listed_files(frames: Iterable[ListedFrame]) -> Iterator[Path]:
    """Each frame's pose file, image and mask, as far as they exist."""
    for frame in frames:
        listed = frame.source.parent / frame.file_path
        image = find_image(listed)
        yield from filter(None, (frame.source, image, find_mask(frame, image or listed)))
