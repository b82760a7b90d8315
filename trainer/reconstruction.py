"""A capture on disk to a result on disk."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from ..formats import result as names
from ..formats.axes import USUAL
from ..formats.events import Listener, ignore
from ..formats.folders import check_replaceable, staged_folder
from ..formats.sphere import solid_angles
from . import cubemap, stages
from .capture import KEPT_PIXELS, Capture, load_capture
from .compute.jit import on_first_compile
from .compute.threads import together
from .device import choose_device
from .fuse.fill import filled_by_blur
from .paper.checkpoint import Checkpoint
from .placement import Placement, place
from .progress import Progress
from .report import report_page
from .result import Result, cube_image, head_on_colours, write_result
from .settings import MAP_HEIGHTS, Settings

SHARES = {"read": 1.0, "start": 2, "align": 10, "splat": 5, "fuse": 7, "write": 1.5}  # usual parts of the time
PAPER_SHARES = {"read": 1.0, "splat": 500, "write": 1}


def reconstruct(
    capture: Path,
    output: Path,
    settings: Settings | None = None,
    listener: Listener = ignore,
    preview: Path | None = None,
) -> Result:
    """Recover the surroundings from a capture's folder or pose file, and write the result folder `output`.

    `listener` hears of progress, and `preview` names a PNG that is kept up to date with the map."""
    settings, capture, output = settings or Settings(), Path(capture), Path(output)
    paper = settings.preset == "paper"
    progress = Progress(PAPER_SHARES if paper else SHARES, listener, preview)
    check_replaceable(output, "result")
    compiling = on_first_compile(lambda: progress.note("Compiling kernels as they are needed. This happens once."))
    with compiling, threadpool_limits(1, "blas"):  # our own threads call BLAS, and its threads crawl on a busy machine
        with progress.stage("read"):
            pixels = np.inf if paper else KEPT_PIXELS
            loaded = load_capture(capture, settings.colour_space, settings.up or USUAL, listener, pixels)
            placement, frames = place(loaded.frames, capture)
            _mention_skipped(loaded, progress)
            device = choose_device(settings.device, progress.note)
        if paper:
            checkpoint = Checkpoint(output, frames, settings, progress.warn)
            outcome = stages.published(frames, settings, device, progress, checkpoint)
        else:
            outcome = stages.ours(frames, settings, device, progress)
        with progress.stage("write"), staged_folder(output, "result") as folder:
            result = _assemble(outcome, loaded, placement, settings, device, progress)
            _, page = together(lambda: write_result(folder, result), lambda: report_page(result, outcome))
            (folder / names.REPORT_PAGE).write_text(page, encoding="utf-8")
        if paper:
            checkpoint.remove()
    return result


def _mention_skipped(capture: Capture, progress: Progress) -> None:
    for skipped, reason in ((capture.missing, "are listed but missing"), (capture.empty, "have an empty mask")):
        if skipped:
            progress.warn(f"Skipped {len(skipped)} frames that {reason}, such as {skipped[0]!r}.")


def _assemble(
    outcome: stages.Outcome, capture: Capture, placement: Placement, settings: Settings, device: str, progress: Progress
) -> Result:
    atlas = filled_by_blur(outcome.atlas, outcome.visibility) if settings.fill == "blur" else outcome.atlas
    height = settings.map_height or max(2 * (atlas.shape[1] - 1), MAP_HEIGHTS[0])
    masks = np.stack([outcome.visibility[..., 0], outcome.clipped[..., 0]] * 2, -1)
    visibility, clipped = np.moveaxis(cubemap.to_equirect(masks, height)[..., :2].clip(0, 1), -1, 0)
    trusted = solid_angles(height) * (visibility > 0.5) / (4 * np.pi)
    nearness = float(np.median(outcome.reflector.walls))
    report = {
        "format_version": names.FORMAT_VERSION,
        "settings": asdict(settings) | {"device": device, "map_height": height},
        "frames": {"used": len(capture.frames), "missing": capture.missing, "empty": capture.empty},
        "object": {"centre": placement.centre.tolist(), "radius": placement.radius},
        "surroundings": {
            "distance": placement.radius / nearness if nearness > 0 else None,
            "backdrop": outcome.has_backdrop,
        },
        "coverage": float(trusted.sum()),
        "clipped": float((trusted * clipped).sum()),
        "material": {
            "reflectance": outcome.material.reflectance.astype(float).round(3).tolist(),
            "source": outcome.material.source,
            "diffuse": outcome.material.is_diffuse,
        },
        "residuals": outcome.residuals,
        "timings": dict(progress.timings),
        "warnings": progress.warnings,
    }
    return Result(
        environment=np.ascontiguousarray(cubemap.to_equirect(atlas, height)[..., :3]),
        visibility=visibility,
        clipped=clipped,
        cube=cube_image(atlas, height // 2),
        cameras=[(frame.name, placement.to_world(frame.whole_camera)) for frame in outcome.frames],
        reflector=outcome.reflector.transformed(placement.radius, placement.centre),
        surfel_colours=head_on_colours(outcome.reflector, atlas),
        report=report,
    )
