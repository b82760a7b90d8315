"""`panoless frames`: chosen frames of any source as files, to measure a box on or to stand for a movie's plates."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ..formats.errors import PanoLessError
from ..formats.events import Event, Listener, ignore
from ..formats.extras import require
from ..formats.folders import staged_folder
from ..formats.photos import Photo, read_photo
from ..formats.transforms import ListedFrame
from .frames import frame_stem, write_photo
from .inputs import source_files
from .sources import is_video, list_photos, posed_photos, read_listing


def write_frames(
    source: Path, output: Path, numbers: Sequence[int] = (0,), as_coded: bool = False, listener: Listener = ignore
) -> None:
    """Save upright frames as `frame_000000` and so on, counted from 0: sRGB PNG, or EXR if brighter.

    `as_coded` keeps a video's own values, for a colour space that its tags cannot name."""
    wanted = sorted(set(numbers))
    if any(number < 0 for number in wanted):
        raise PanoLessError("Frames are counted from 0.")
    listed = read_listing(source)
    with staged_folder(output, "set of frames", source_files(source, listed)) as folder:
        listener(Event("progress", "decode", 0))
        missing = set(wanted)
        frames = _of_clip(source, wanted, as_coded) if is_video(source) else _of_photos(source, listed, wanted)
        for number, photo in frames:
            write_photo(photo, folder, frame_stem(number))
            missing.discard(number)
            listener(Event("progress", "decode", 1 - len(missing) / len(wanted)))
        if missing:
            raise PanoLessError(f"{source} has no frame {min(missing)}.")


def _of_photos(source: Path, listed: list[ListedFrame], wanted: list[int]) -> Iterator[tuple[int, Photo]]:
    files = [photo for _, photo in posed_photos(listed)] if listed else list_photos(source)
    return ((number, read_photo(files[number])) for number in wanted if number < len(files))


def _of_clip(clip: Path, wanted: list[int], as_coded: bool) -> Iterator[tuple[int, Photo]]:
    """In the pixels' stored shape, which is the one that a tracked camera's lens refers to."""
    require("footage")
    from .video import numbered_frames
    from .video_colour import to_photo, upright_codes

    for still in numbered_frames(clip, wanted):
        yield still.index, Photo(upright_codes(still.frame), None) if as_coded else to_photo(still.frame)
