"""A capture on disk to a result on disk."""

import importlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager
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
from ..formats.previews import check_preview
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
SHORT_READ = 0.3  # seconds


def reconstruct(
    capture: Path,
    output: Path,
    settings: Settings | None = None,
    listener: Listener = ignore,
    preview: Path | None = None,
) -> Result:
    """Recover the surroundings from a capture's folder or pose file, and write the result folder `output`.

    `listener` hears of progress, and `preview` names a PNG that is kept up to date with the map."""
    settings, capture = settings or Settings(), Path(capture)
    output = check_replaceable(output, "result", capture_files(capture))
    preview = check_preview(preview, output, capture_files(capture)) if preview else None
    paper = settings.preset == "paper"
    progress = Progress(PAPER_SHARES if paper else SHARES, listener, preview)
    with importing():
        with progress.stage("read"), _torch_loading():
            pixels = np.inf if paper else KEPT_PIXELS
            loaded = load_capture(capture, settings.colour_space, settings.up or USUAL, listener, pixels)
            placement, frames = place(loaded.frames, capture)
            _mention_skipped(loaded, progress)
        from .paper.checkpoint import Checkpoint
        from .routes import stages
    with _computing(settings, progress) as device:
        if paper:
            checkpoint = Checkpoint(output, frames, settings, progress.warn)
            outcome = stages.published(frames, settings, device, progress, checkpoint)
        else:
            outcome = stages.ours(frames, settings, device, progress)
        result = _written(output, outcome, loaded, placement, settings, device, progress)
        if paper:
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
    with _computing(settings, progress) as device:
        outcome = fuse_ball(capture, settings, device, progress)
        return _written(output, outcome, capture, Placement(np.zeros(3), 1.0), settings, device, progress)


@contextmanager
def _computing(settings: Settings, progress: Progress) -> Iterator[str]:
    """Gives the rasteriser's device."""
    from .raster.device import choose_device

    device = choose_device(settings.device, progress.note)
    compiling = on_first_compile(lambda: progress.note("Compiling kernels as they are needed. This happens once."))
    with compiling, threadpool_limits(1, "blas"):  # our own threads call BLAS, and its threads crawl on a busy machine
        yield device


def _written(
    output: Path,
    outcome: Outcome,
    capture: Capture | BallCapture,
    placement: Placement,
    settings: Settings,
    device: str,
    progress: Progress,
) -> Result:
    from .output.assembly import assemble
    from .output.report import report_page
    from .output.result import write_result

    with progress.stage("write"), filling(output, "result") as folder:
        result = assemble(outcome, capture, placement, settings, device, progress)
        _, page = together(lambda: write_result(folder, result), lambda: report_page(result, outcome))
        (folder / names.REPORT_PAGE).write_text(page, encoding="utf-8")
    return result


@contextmanager
def _torch_loading() -> Iterator[None]:
    """Torch takes a second of one core to load. A long read overlaps that, and a short one that fails is spared it.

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
