"""The two routes from frames to a map: our four stages, and the paper's recipe."""

from dataclasses import dataclass, field, replace

import numpy as np

from ..formats.errors import PanoLessError
from .align import schedule
from .capture import Frame
from .compute.threads import each
from .fuse.fill import filled_smoothly
from .fuse.radiance import resolved_size, solve_map
from .fuse.reflections import measure, thinning, usable_pixels
from .fuse.trust import judge
from .paper.recipe import Recipe
from .paper.training import train
from .progress import Progress
from .reflector import Reflector
from .settings import Settings
from .splat import train_surfels
from .surfels import seed_surfels


@dataclass(frozen=True)
class Outcome:
    """In the working frame. The three maps are atlases of one size."""

    frames: list[Frame]
    reflector: Reflector
    atlas: np.ndarray
    visibility: np.ndarray
    clipped: np.ndarray
    residuals: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Preset:
    align: schedule.Effort
    surfel_spacing: float  # object radii
    steps: int
    fused_pixels: int  # at most; a larger capture is thinned evenly
    sharpening_passes: int


LEVELS = ((4, 30_000), (8, 30_000), (16, 50_000), (32, 80_000), (64, 120_000))
PRESETS = {
    "draft": Preset(schedule.Effort(LEVELS[1:4], 2, False), 0.04, 0, 1_000_000, 2),
    "standard": Preset(schedule.Effort(LEVELS, 6, True), 0.02, 0, 16_000_000, 6),
}


def ours(frames: list[Frame], settings: Settings, device: str, progress: Progress) -> Outcome:
    preset, rng = PRESETS[settings.preset], np.random.default_rng(settings.seed)
    reflectance = np.float32(settings.reflectance or (1, 1, 1))
    with progress.stage("start"):
        estimate = schedule.start(frames, preset.align, rng)
    with progress.stage("align"):
        estimate = schedule.align(frames, estimate, reflectance, preset.align, rng, progress.advance)
        surface, frames = schedule.outcome(frames, estimate)
    with progress.stage("splat"):
        reflector = Reflector(seed_surfels(surface, preset.surfel_spacing, reflectance, rng).to(device), surface)
        rim, steps = 2.5 * estimate.mask_error, preset.steps if settings.steps is None else settings.steps
        reflector = train_surfels(reflector, frames, rim, steps, lambda done, atlas: progress.advance(done, lambda: atlas))
    with progress.stage("fuse"):
        outcome = fuse(frames, reflector, rim, preset, settings, progress)
    return replace(outcome, reflector=Reflector(reflector.surfels.to("cpu"), surface))


def fuse(
    frames: list[Frame], reflector: Reflector, rim: float, preset: Preset, settings: Settings, progress: Progress
) -> Outcome:
    stride = thinning(frames, preset.fused_pixels)
    views = each(lambda frame: measure(usable_pixels(reflector, frame, rim, stride), frame, rim), frames)
    if sum(len(view.trust) for view in views) < 1000:
        raise PanoLessError(
            "Hardly any pixel reflects the surroundings; check that the masks and poses fit the frames."
        )
    size = resolved_size(views)
    solution = solve_map(
        views, size, preset.sharpening_passes, lambda done, atlas: progress.advance(0.4 + 0.5 * done, lambda: atlas)
    )
    trust = judge(views, solution, stride)
    atlas = filled_smoothly(solution.atlas, trust.reached) if settings.fill in (None, "smooth") else solution.atlas
    return Outcome(frames, reflector, atlas, trust.visibility, trust.clipped, {"disputed": trust.disputed})


def published(frames: list[Frame], settings: Settings, device: str, progress: Progress) -> Outcome:
    recipe = Recipe() if settings.steps is None else Recipe().scaled(settings.steps)
    with progress.stage("splat"):
        surfels, atlas, visibility = train(frames, recipe, device, np.random.default_rng(settings.seed), progress)
    clipped = np.float32(atlas[..., :3].max(-1, keepdims=True) >= 0.95).repeat(4, -1)
    atlas = filled_smoothly(atlas, np.float32(visibility > 0.5)) if settings.fill == "smooth" else atlas
    return Outcome(frames, Reflector(surfels, None), atlas, visibility, clipped)
