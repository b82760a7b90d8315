"""Whatever the user brought, to a result: footage is made into a capture first. Heavy imports wait until needed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from .footage.sources import is_video, list_photos, needs_preparing, posed_photos
from .formats.axes import USUAL
from .formats.colour import CLIPPED_CODE
from .formats.errors import PanoLessError
from .formats.events import Event, Listener, ignore
from .formats.extras import require
from .formats.folders import check_replaceable, staged_folder
from .formats.images import write_exr, write_image
from .formats.photos import DISPLAY_WHITE, SUFFIXES, Photo, read_photo
from .formats.poses import find_poses
from .formats.profiles import srgb_codes
from .formats.spaces import check_space
from .trainer.settings import Settings

if TYPE_CHECKING:
    from .trainer.result import Result

PREPARING_SHARE = 0.7  # of the time from footage to a result
WORK_ENDING = ".capture"

Box = tuple[float, float, float, float]  # left, top, right, bottom, as shares of the first frame from its top left


@dataclass(frozen=True)
class Training:
    """The trainer's arguments, once its capture is ready."""

    capture: Path
    output: Path
    settings: Settings
    listener: Listener

    def run(self, preview: Path | None = None) -> "Result":
        from .trainer.reconstruction import reconstruct

        return reconstruct(self.capture, self.output, self.settings, self.listener, preview)


def reconstruct(
    source: Path,
    output: Path,
    settings: Settings | None = None,
    listener: Listener = ignore,
    preview: Path | None = None,
    box: Box | None = None,
    work: Path | None = None,
) -> "Result":
    """Recover the surroundings from a video, a folder of photos or a capture, and write the result folder `output`.

    `box` says where the object is, if masks must be found. `work` keeps what is prepared; by default it is
    `output` with ".capture" added."""
    return prepare(Path(source), Path(output), settings or Settings(), listener, box, work).run(preview)


def prepare(
    source: Path, output: Path, settings: Settings, listener: Listener, box: Box | None, work: Path | None
) -> Training:
    """Everything before the trainer loads, with the commonest mistakes found first."""
    check_replaceable(output, "result")
    if box and not (0 <= box[0] < box[2] <= 1 and 0 <= box[1] < box[3] <= 1):
        raise PanoLessError("The box is left, top, right and bottom, as shares of the frame from 0 to 1, not pixels.")
    if settings.colour_space:
        check_space(settings.colour_space)
    if not needs_preparing(source):  # which reads any poses, and refuses those that are broken or too few
        if not find_poses(source):
            raise PanoLessError(f"{source} is not a video, and holds no photos, transforms.json or COLMAP model.")
        if box:
            listener(Event("warning", "The box is not used, since the frames have masks."))
        return Training(source, output, settings, listener)

    work = Path(work or output.absolute().with_name(output.absolute().name + WORK_ENDING))
    if work.resolve().is_relative_to(output.resolve()):
        raise PanoLessError(f"The work folder {work} cannot be inside the result, which each run replaces.")
    require("footage")
    from .footage import preparation

    hear = _part(listener, 0, PREPARING_SHARE)
    poses = preparation.prepare(source, work, box, settings.colour_space, settings.up or USUAL, hear)
    return Training(poses, output, replace(settings, colour_space=None, up="+Z"), _part(listener, PREPARING_SHARE, 1))


def _part(listener: Listener, start: float, end: float) -> Listener:
    """Hears of one part's progress, and tells of the whole job's."""

    def hear(event: Event) -> None:
        done = event.fraction
        listener(event if done is None else replace(event, fraction=round(start + done * (end - start), 4)))

    return hear


def write_frames(
    source: Path, output: Path, numbers: Sequence[int] = (0,), as_coded: bool = False, listener: Listener = ignore
) -> None:
    """Save upright frames of any source as `frame_000000` and so on, counted from 0: sRGB PNG, or EXR if brighter.

    `as_coded` keeps a video's own values, for a colour space that its tags cannot name."""
    wanted = sorted(set(numbers))
    if wanted[0] < 0:
        raise PanoLessError("Frames are counted from 0.")
    with staged_folder(output, "set of frames") as folder:
        photos = _video_frames(source, wanted, as_coded) if is_video(source) else _photos(source, wanted)
        for done, number in enumerate(wanted):
            listener(Event("progress", "decode", done / len(wanted)))
            if (photo := next(photos, None)) is None:
                raise PanoLessError(f"{source} has no frame {number}.")
            if photo.colour.dtype.kind == "u":
                write_image(folder / f"frame_{number:06d}.png", photo.colour)
            else:
                write_exr(folder / f"frame_{number:06d}.exr", photo.colour, photo.clip_level)


def _photos(source: Path, wanted: list[int]) -> Iterator[Photo]:
    if source.suffix.lower() in SUFFIXES:
        files = [source]
    else:
        files = [photo for _, photo in posed_photos(source)] if find_poses(source) else list_photos(source)
    return (read_photo(files[number]) for number in wanted if number < len(files))


def _video_frames(source: Path, wanted: list[int], as_coded: bool) -> Iterator[Photo]:
    require("footage")
    import av

    from .footage.video_colour import to_light, upright_codes

    def photo(frame: av.VideoFrame) -> Photo:
        codes = upright_codes(frame)
        if as_coded:
            return Photo(codes, None)
        light, level = to_light(codes, frame), to_light(np.full(3, round(255 * CLIPPED_CODE), np.uint8), frame).min()
        return Photo(srgb_codes(light), None) if level < DISPLAY_WHITE else Photo(light, None, clip_level=float(level))

    try:
        with av.open(str(source.absolute())) as container:
            if container.streams.video:
                yield from (photo(frame) for number, frame in enumerate(container.decode(video=0)) if number in wanted)
    except av.FFmpegError as error:
        raise PanoLessError(f"{source} is truncated, damaged or not a video: {error.strerror}.") from error
