"""A capture on disk to a result on disk."""

import importlib
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from threadpoolctl import threadpool_limits

from ..formats import result as names
from ..formats.axes import USUAL
from ..formats.events import Listener, ignore
from ..formats.extras import importing
from ..formats.folders import check_replaceable, filling
from ..formats.inputs import capture_files
from ..formats.poses import read_poses
from ..formats.previews import check_preview
from ..formats.transforms import ListedFrame
from ..parallel import together
from .capture.loading import KEPT_PIXELS, BallCapture, Capture, load_capture
from .capture.placement import Placement, place
from .compute.jit import on_first_compile
from .output.progress import Progress
from .settings import Settings

if TYPE_CHECKING:
    from .output.result import Result
    from .routes.stages import Outcome

SHARES = {"read": 1.0, "start": 2, "align": 10, "splat": 5, "fuse": 7, "write": 1.5}  # usual parts of the time
PAPER_SHARES = {"read": 1.0, "splat": 500, "write": 1}
BALL_SHARES = {"align": 1.0, "fuse": 2, "write": 2}
SHORT_READ = 0.3  # seconds; a read that fails sooner does not wait for torch


def reconstruct(
    capture: Path,
    output: Path,
    settings: Settings | None = None,
    listener: Listener = ignore,
    preview: Path | None = None,
) -> Result:
    """Recover the surroundings from a capture's folder or pose file, and write the result folder `output`.

    `listener` hears of progress, and `preview` names a PNG that is kept up to date with the map."""
    settings = settings or Settings()
    listed = read_poses(Path(capture), settings.up or USUAL, listener)
    return reconstruct_listed(Path(capture), listed, output, settings, listener, preview)


def reconstruct_listed(
    source: Path,
    listed: list[ListedFrame],
    output: Path,
    settings: Settings,
    listener: Listener,
    preview: Path | None,
    has_own_world: bool = True,
) -> Result:
    """The same, for a caller who already has the frames that `source` lists.

    Poses that PanoLess solved have no world of their own, so theirs is turned until the ground is level."""
    output = check_replaceable(output, "result", capture_files(source, listed))
    preview = check_preview(preview, output, capture_files(source, listed)) if preview else None
    is_paper = settings.preset == "paper"
    progress = Progress(PAPER_SHARES if is_paper else SHARES, listener, preview)
    with importing():
        with progress.stage("read"), _torch_loading():
            capture = load_capture(listed, settings.colour_space, np.inf if is_paper else KEPT_PIXELS)
            placement, frames = place(capture.frames, source, keeps_origin=has_own_world and not is_paper)
            _mention_skipped(capture, progress)
        from .paper.checkpoint import Checkpoint
        from .routes import stages
    if not is_paper:
        route = partial(stages.ours, frames, has_own_world)
        return _run(route, capture, placement, output, settings, progress)
    checkpoint = Checkpoint(output, frames, settings, progress.warn)
    recipe = partial(stages.published, frames, checkpoint=checkpoint)
    result = _run(recipe, capture, placement, output, settings, progress)
    checkpoint.remove()
    return result


def reconstruct_ball(
    capture: BallCapture, output: Path, settings: Settings, listener: Listener, preview: Path | None
) -> Result:
    """The same for a chrome ball. The places `output` and `preview` have been checked."""
    progress = Progress(BALL_SHARES, listener, preview)
    for warning in capture.warnings:
        progress.warn(warning)
    with importing():
        from .routes.ball import fuse_ball
    return _run(partial(fuse_ball, capture), capture, Placement(np.zeros(3), 1.0), output, settings, progress)


def _run(
    route: Callable[[Settings, Progress], Outcome],
    capture: Capture | BallCapture,
    placement: Placement,
    output: Path,
    settings: Settings,
    progress: Progress,
) -> Result:
    """Run a route's stages on the chosen device, and write what they find."""
    from .output.assembly import assemble
    from .output.report import report_page
    from .output.result import write_result
    from .raster.device import choose_device

    settings = replace(settings, device=choose_device(settings.device, progress.note))
    compiling = on_first_compile(lambda: progress.note("Compiling kernels as they are needed. This happens once."))
    with compiling, threadpool_limits(1, "blas"):  # our threads call BLAS, whose own would oversubscribe the cores
        outcome = route(settings, progress)
        with progress.stage("write"), filling(output, "result") as folder:
            result = assemble(outcome, capture, placement, settings, progress)
            _, page = together(lambda: write_result(folder, result), lambda: report_page(result, outcome))
            (folder / names.REPORT_PAGE).write_text(page, encoding="utf-8")
    return result


@contextmanager
def _torch_loading() -> Iterator[None]:
    """Import torch, which takes a second, in the background once the block has run for `SHORT_READ`.

    The block must not call SciPy, which looks into a half-imported torch to tell the type of an array."""
    timer = threading.Timer(SHORT_READ, importlib.import_module, ["torch"])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
    timer.join()


def _mention_skipped(capture: Capture, progress: Progress) -> None:
    for skipped, reason in ((capture.missing, "are listed but missing"), (capture.empty, "have an empty mask")):
        if skipped:
            progress.warn(f"Skipped {len(skipped)} frames that {reason}, such as {skipped[0]!r}.")
