"""The files that any source consists of. No output may take their place."""

from collections.abc import Iterator
from pathlib import Path

from ..formats.inputs import capture_files
from ..formats.poses import find_poses
from .sources import list_photos


def source_files(source: Path) -> Iterator[Path]:
    """Of a video, a photo, a folder of photos or a capture, with the frames that a run would leave out."""
    yield from capture_files(source)
    if not find_poses(source):
        yield from list_photos(source)
