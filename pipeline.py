"""Whatever the user brought, to a result: footage is made into a capture first. Heavy imports wait until needed."""

from contextlib import ExitStack
from dataclasses import dataclass, field, replace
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


@dataclass(frozen=True)
class Training:
    """The trainer's arguments, once its capture is ready."""

    capture: Path
    output: Path
    settings: Settings
    listener: Listener
    claim: ExitStack = field(default_factory=ExitStack)  # keeps other runs from changing a prepared capture

    def run(self, preview: Path | None = None) -> "Result":
        with self.claim:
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
    if box:
        check_box(box)
    if settings.colour_space:
        check_space(settings.colour_space)
    footage = find_footage(source, box, settings.up or USUAL, listener)
    if footage is None:
        if box:
            listener(Event("warning", "The box is not used, since the frames have masks."))
        return Training(source, output, settings, listener)

    folder = _work_folder(source, output, work)
    require("colmap" if footage.masks else "footage")
    from .footage.preparation import make_capture
    from .footage.steps import claimed

    with ExitStack() as claim:
        steps = claim.enter_context(claimed(folder, _part(listener, 0, PREPARING_SHARE)))
        capture = make_capture(footage, settings.colour_space, steps)
        settings = replace(settings, colour_space=None, up="+Z")  # as the prepared capture is
        if settings.close_poses is None:  # the backdrop places cameras better than a found mask's outline can
            settings = replace(settings, close_poses=not footage.poses)
        return Training(capture, output, settings, _part(listener, PREPARING_SHARE, 1), claim.pop_all())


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
