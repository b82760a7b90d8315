"""The two routes from frames to a map: our four stages, and the paper's recipe."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...formats.camera import Camera
from ...formats.contact_sheet import MaskError, showing_masks
from ...parallel import together
from ..align import schedule
from ..backdrop.ground import ground_of
from ..backdrop.tint import match_backdrop
from ..backdrop.view import DirectView, completed, view_backdrop
from ..capture.blur import weighted_by_blur
from ..capture.frame import Frame
from ..capture.loading import KEPT_PIXELS
from ..capture.overlay import tiles_of
from ..fuse.fill import filled_smoothly, softened
from ..fuse.radiance import resolved_size, solve_map
from ..fuse.reflections import Reflections, measure_frames
from ..lights.sun import Sun, infer_sun
from ..model import sensor
from ..model.material import Material
from ..model.reflector import Reflector
from ..model.surfels import seed_surfels
from ..output.progress import Progress, Show
from ..paper.checkpoint import Checkpoint
from ..paper.recipe import Recipe
from ..paper.training import train
from ..settings import Settings
from ..splat.rounds import train_surfels
from ..survey.levelling import levelled_frames
from ..trust.verdict import examine
from ..trust.visibility import Trust, assess, clear_of_edges

RIM = 2.5  # times the masks' error: pixels this close to the outline may be background
FEWEST_PIXELS = 1_000  # that make a map


@dataclass(frozen=True)
class Outcome:
    """In the working frame. The three maps are atlases of one size."""

    frames: list[Frame]
    reflector: Reflector
    atlas: np.ndarray
    visibility: np.ndarray
    clipped: np.ndarray
    material: Material
    has_backdrop: bool
    residuals: dict[str, float]
    sun: Sun | None = None  # light that the atlas lacks
    stills: list[tuple[str, Camera]] | None = None  # the cameras of a ball's photos, which its frames merge


@dataclass(frozen=True)
class Preset:
    align: schedule.Effort
    surfel_spacing: float  # object radii
    steps: int
    fused_pixels: int  # at most; a larger capture is thinned evenly
    sharpening_passes: int


PRESETS = {
    "draft": Preset(schedule.Effort((32,), 80_000, 5, False), 0.04, 0, 1_200_000, 2),
    "standard": Preset(schedule.Effort((32, 64), 120_000, 6, True), 0.015, 90, KEPT_PIXELS, 5),
}


def ours(frames: list[Frame], has_own_world: bool, settings: Settings, progress: Progress) -> Outcome:
    preset = PRESETS[settings.preset]
    rng = np.random.default_rng(settings.seed)
    with progress.stage("start"):
        frames, ground = together(partial(weighted_by_blur, frames), partial(ground_of, frames))
        if ground and not has_own_world:
            frames, ground = levelled_frames(frames, ground)
        estimate = schedule.start(frames, Material.named(settings.reflectance), ground, preset.align, rng)
        estimate = estimate if has_own_world else estimate.with_solved_poses()
    with progress.stage("align"):
        looks_matte = examine(estimate, rng.spawn(1)[0]).is_matte
        estimate = schedule.align(estimate, looks_matte, preset.align, rng, progress.advance)
        verdict = examine(estimate, rng)
        scene = estimate.finished()
        material = scene.material
        rim = RIM * estimate.mask_error
        if backdrop := view_backdrop(scene.frames, scene.surroundings) if verdict.belief else None:
            backdrop, material = match_backdrop(backdrop, scene, rim, rng)
    with progress.stage("splat"):
        steps = preset.steps if settings.steps is None else settings.steps
        surfels = seed_surfels(scene.surface, preset.surfel_spacing, material, rng)
        reflector = Reflector(surfels.to(settings.device), scene.surface, scene.surroundings, material.dip)
        reflector = train_surfels(reflector, scene.frames, rim, steps if verdict.belief else 0, progress.advance)
    with progress.stage("fuse"):
        views = measure_frames(reflector, scene.frames, rim, preset.fused_pixels)
        with showing_masks(lambda: tiles_of(frames)):
            atlas, trust = fuse(views, None, preset.sharpening_passes, backdrop, settings.fill, progress.advance)
        visibility = trust.visibility * verdict.belief * clear_of_edges(scene.surroundings, atlas.shape[1] - 1)
        sun = infer_sun(replace(scene, material=material), atlas, visibility, trust.clipped)
    if complaint := verdict.complaint(scene.frames) or trust.complaint:
        progress.warn(complaint)
    residuals = {"outline_pixels": estimate.mask_error} | sensor.summary(estimate.blocks)
    residuals |= {"mirroring_share": verdict.mirroring, "disputed_share": trust.disputed}
    reflector = replace(reflector, surfels=reflector.surfels.to("cpu"))
    return Outcome(scene.frames, reflector, atlas, visibility, trust.clipped, material, bool(backdrop), residuals, sun)


def fuse(
    views: list[Reflections], size: int | None, passes: int, backdrop: DirectView | None, fill: str | None, show: Show
) -> tuple[np.ndarray, Trust]:
    """On cube faces of that `size`, or else of what the views resolve."""
    if sum(len(view.weight) for view in views) < FEWEST_PIXELS:
        raise MaskError("Hardly any pixel reflects the surroundings; check that the masks and poses fit the frames.")
    solution = solve_map(views, size or resolved_size(views), passes, lambda done, one: show(0.4 + 0.5 * done, one))
    atlas = solution.atlas
    trust = assess(views, solution)
    if backdrop:
        atlas, trust = completed(atlas, trust, backdrop)
    if fill in (None, "smooth"):
        atlas = filled_smoothly(softened(atlas, trust.dense), trust.reached)
    return atlas, trust


def published(frames: list[Frame], settings: Settings, progress: Progress, checkpoint: Checkpoint) -> Outcome:
    with progress.stage("splat"):
        recipe = Recipe.of(settings)
        surfels, atlas, visibility = train(frames, recipe, settings.device, settings.seed, progress, checkpoint)
    clipped = np.float32(atlas[..., :3].max(-1, keepdims=True) >= 0.95).repeat(4, -1)
    atlas = filled_smoothly(atlas, (visibility > 0.5).astype(np.float32)) if settings.fill == "smooth" else atlas
    return Outcome(frames, Reflector(surfels, None), atlas, visibility, clipped, Material.named(None), False, {})
