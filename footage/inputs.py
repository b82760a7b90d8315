"""The files that any source consists of. No output may take their place."""

from collections.abc import Iterator
from pathlib import Path

from ..formats.inputs import capture_files
from ..formats.transforms import ListedFrame
from .sources import list_photos


def source_files(source: Path, listed: list[ListedFrame]) -> Iterator[Path]:
    """Of a video, photos or a capture with its `listed` frames, including the frames that a run would leave out."""
    yield from capture_files(source, listed)
    if not listed:
        yield from list_photos(source)
