"""Whatever the user brought, to a result: footage is made into a capture first. Heavy imports wait until needed."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from .footage.inputs import source_files
from .footage.sources import Box, Footage, check_box, find_footage, has_masks, read_listing
from .footage.steps import Work, claimed
from .formats.axes import USUAL
from .formats.errors import PanoLessError
from .formats.events import Event, Listener, ignore, within
from .formats.extras import require
from .formats.folders import check_replaceable
from .formats.places import first_held, holds, resolved
from .formats.previews import check_preview
from .formats.spaces import check_space
from .formats.transforms import ListedFrame
from .trainer.settings import Settings

if TYPE_CHECKING:
    from .trainer.capture.loading import BallCapture
    from .trainer.output.result import Result

SHARES = {"prepare": 0.7, "train": 0.3}  # usual parts of the time from footage to a result
BALL_SHARES = {"prepare": 0.6, "train": 0.4}
WORK_ENDING = ".capture"


def reconstruct(
    source: Path,
    output: Path,
    settings: Settings | None = None,
    listener: Listener = ignore,
    preview: Path | None = None,
    box: Box | None = None,
    work: Path | None = None,
) -> Result:
    """Recover the surroundings from a video, photos or a capture, and write the result folder `output`.

    `box` says where the object is, if masks must be found. `work` keeps what is prepared; by default it is
    `output` with ".capture" added."""
    source = Path(source)
    settings = settings or Settings()
    named = Path(output)
    output = check_replaceable(named, "result", [source])  # the files that it lists are checked once they are known
    if box:
        check_box(box)
    if settings.colour_space:
        check_space(settings.colour_space)
    listed = read_listing(source, settings.up or USUAL, listener)
    if listed and has_masks(listed):
        if box:
            listener(Event("warning", "The box is not used, since the frames have masks."))
        from .trainer.reconstruction import reconstruct_listed

        return reconstruct_listed(source, listed, output, settings, listener, preview)

    footage = find_footage(source, box, listed, listener)
    folder = resolved(work or _usual_work_folder(named))
    _check_places(footage, listed, output, folder, preview)
    if not footage.photos:
        require("footage")
    with claimed(folder, within(listener, SHARES, "prepare")) as steps:
        if not listed and (ball := _ball(footage, settings, steps, within(listener, BALL_SHARES, "prepare"))):
            from .trainer.reconstruction import reconstruct_ball

            rest = within(listener, BALL_SHARES, "train")
            return reconstruct_ball(ball, output, settings, rest, resolved(preview) if preview else None)
        require("colmap" if footage.masks else "footage")
        from .footage.preparation import make_capture
        from .trainer.reconstruction import reconstruct_listed

        shots = make_capture(footage, settings.colour_space, steps, settings.device)
        settings = replace(settings, colour_space=None, up="+Z")  # as the prepared capture is
        rest = within(listener, SHARES, "train")
        return reconstruct_listed(shots[0].source, shots, output, settings, rest, preview, bool(footage.poses))


def _ball(footage: Footage, settings: Settings, work: Work, listener: Listener) -> BallCapture | None:
    """None if the camera moves."""
    from threadpoolctl import threadpool_limits

    from .footage.ball.search import find_detections

    listener(Event("progress", "frames", 0))
    with threadpool_limits(1, "blas"):  # our own threads call BLAS
        if not (detections := find_detections(footage, settings.colour_space)):
            return None
        if settings.preset == "paper":
            raise PanoLessError("The paper preset needs views from along an arc; a still ball takes the standard one.")
        from .footage.ball.preparation import make_ball_capture

        return make_ball_capture(detections, footage, Work(work.folder, ignore), listener)


def _usual_work_folder(output: Path) -> Path:
    """Beside the name that the user gave, even if that is a link."""
    output = resolved(output) if output.name in ("", "..") else output
    return output.with_name(output.name + WORK_ENDING)


def _check_places(footage: Footage, listed: list[ListedFrame], output: Path, work: Path, preview: Path | None) -> None:
    """Raise if what a run on footage writes would overwrite an input or another of its outputs."""
    inputs = [*source_files(footage.source, listed), *footage.photos, *footage.masks]
    check_replaceable(output, "result", inputs)
    if holds(output, work):
        raise PanoLessError(f"The work folder {work} cannot be inside the result, which each run replaces.")
    if held := first_held(work, inputs):
        raise PanoLessError(f"{held} is inside the work folder, whose files are replaced; name another with --work.")
    if not preview:
        return
    place = check_preview(preview, output, inputs)
    if holds(place, work) or (holds(work, place) and place.parent != work):
        raise PanoLessError(f"The preview {preview} is in the way of the work folder {work}; name a file outside it.")
    is_listed = footage.source.is_file() or footage.poses
    if not is_listed and place.parent in {resolved(photo.parent) for photo in footage.photos}:
        raise PanoLessError(f"The next run would take the preview {preview} for a photo; name a file elsewhere.")
