"""Whatever the user brought, to a result: footage is made into a capture first. Heavy imports wait until needed."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from .footage.sources import Box, check_box, find_footage
from .formats.axes import USUAL
from .formats.errors import PanoLessError
from .formats.events import Event, Listener, ignore
from .formats.extras import require
from .formats.folders import check_replaceable
from .formats.spaces import check_space
from .trainer.settings import Settings

if TYPE_CHECKING:
    from .trainer.result import Result

PREPARING_SHARE = 0.7  # of the time from footage to a result
WORK_ENDING = ".capture"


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
    source, output, settings = Path(source), Path(output), settings or Settings()
    check_replaceable(output, "result")
    if box:
        check_box(box)
    if settings.colour_space:
        check_space(settings.colour_space)
    footage = find_footage(source, box, settings.up or USUAL, listener)
    if footage is None:
        if box:
            listener(Event("warning", "The box is not used, since the frames have masks."))
        return _train(source, output, settings, listener, preview)

    folder = _work_folder(source, output, work)
    require("colmap" if footage.masks else "footage")
    from .footage.preparation import make_capture
    from .footage.steps import claimed

    with claimed(folder, _part(listener, 0, PREPARING_SHARE)) as steps:
        capture = make_capture(footage, settings.colour_space, steps)
        settings = replace(settings, colour_space=None, up="+Z")  # as the prepared capture is
        return _train(capture, output, settings, _part(listener, PREPARING_SHARE, 1), preview)


def _train(capture: Path, output: Path, settings: Settings, listener: Listener, preview: Path | None) -> "Result":
    from .trainer import reconstruction

    return reconstruction.reconstruct(capture, output, settings, listener, preview)


def _work_folder(source: Path, output: Path, named: Path | None) -> Path:
    folder = Path(named or output.absolute().with_name(output.absolute().name + WORK_ENDING))
    if folder.resolve().is_relative_to(output.resolve()):
        raise PanoLessError(f"The work folder {folder} cannot be inside the result, which each run replaces.")
    if source.resolve().is_relative_to(folder.resolve()):
        raise PanoLessError(f"{source} is inside the work folder, whose files are replaced; name another with --work.")
    return folder


def _part(listener: Listener, start: float, end: float) -> Listener:
    """Hears of one part's progress, and tells of the whole job's."""

    def hear(event: Event) -> None:
        done = event.fraction
        listener(event if done is None else replace(event, fraction=round(start + done * (end - start), 4)))

    return hear
