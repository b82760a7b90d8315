"""The two routes from frames to a map: our four stages, and the paper's recipe."""

from dataclasses import dataclass, field, replace

import numpy as np

from ...formats.errors import PanoLessError
from ..align import schedule
from ..align.iteration import Estimate
from ..backdrop.tint import match_backdrop
from ..backdrop.view import DirectView, completed, view_backdrop
from ..capture.frame import Frame
from ..capture.loading import KEPT_PIXELS
from ..capture.overlay import show_masks, tiles_of
from ..fuse.fill import filled_smoothly, softened
from ..fuse.radiance import resolved_size, solve_map
from ..fuse.reflections import Reflections, measure_frames
from ..model.material import Material
from ..model.reflector import Reflector
from ..model.surfels import seed_surfels
from ..output.progress import Progress
from ..paper.checkpoint import Checkpoint
from ..paper.recipe import Recipe
from ..paper.training import train
from ..settings import Settings
from ..splat.rounds import train_surfels
from ..trust.verdict import Verdict, examine
from ..trust.visibility import judge

RIM = 2.5  # times the masks' error: pixels this close to the outline may be background
ROUGH_SPACING = 0.05  # object radii between surfels that only serve for a first look
DISPUTED = 0.1  # share of the seen directions above which their disagreement is worth a warning


@dataclass(frozen=True)
class Outcome:
    """In the working frame. The three maps are atlases of one size."""

    frames: list[Frame]
    reflector: Reflector
    atlas: np.ndarray
    visibility: np.ndarray
    clipped: np.ndarray
    residuals: dict[str, float] = field(default_factory=dict)
    material: Material = field(default_factory=lambda: Material.named(None))
    has_backdrop: bool = False


@dataclass(frozen=True)
class Preset:
    align: schedule.Effort
    surfel_spacing: float  # object radii
    steps: int
    fused_pixels: int  # at most; a larger capture is thinned evenly
    sharpening_passes: int


BLURRED, SHARP = ((4, 30_000), (8, 30_000), (16, 50_000)), ((32, 80_000), (64, 120_000))
PRESETS = {
    "draft": Preset(schedule.Effort(BLURRED, SHARP[:1], 5, False), 0.04, 0, 1_200_000, 2),
    "standard": Preset(schedule.Effort(BLURRED, SHARP, 6, True), 0.015, 90, KEPT_PIXELS, 5),
}


def ours(frames: list[Frame], settings: Settings, device: str, progress: Progress) -> Outcome:
    preset, rng = PRESETS[settings.preset], np.random.default_rng(settings.seed)

    with progress.stage("start"):
        estimate = schedule.start(frames, Material.named(settings.reflectance), preset.align, rng)
    with progress.stage("align"):
        looks_matte = _verdict(frames, estimate, rng).is_matte
        estimate = schedule.align(frames, estimate, looks_matte, preset.align, rng, progress.advance)
        verdict, rim = _verdict(frames, estimate, rng), RIM * estimate.mask_error
        surface, walls, frames = schedule.outcome(frames, estimate)
        backdrop, material = view_backdrop(frames, walls) if verdict.belief else None, estimate.material
        if backdrop:
            backdrop, material = match_backdrop(backdrop, material, frames, surface, walls, rim, rng)
    with progress.stage("splat"):
        steps = preset.steps if settings.steps is None else settings.steps
        reflector = Reflector(seed_surfels(surface, preset.surfel_spacing, material, rng).to(device), surface, walls)
        reflector = train_surfels(reflector, frames, rim, steps if verdict.belief else 0, progress.advance)
    with progress.stage("fuse"):
        views = measure_frames(reflector, frames, rim, preset.fused_pixels)
        outcome = fuse(frames, reflector, views, backdrop, preset.sharpening_passes, settings, progress)
    if complaint := verdict.complaint(frames) or dispute(outcome.residuals["disputed_share"]):
        progress.warn(complaint)
    residuals = _corrections(estimate) | {"mirroring_share": verdict.mirroring} | outcome.residuals
    reflector, visibility = replace(reflector, surfels=reflector.surfels.to("cpu")), outcome.visibility * verdict.belief
    return replace(
        outcome,
        reflector=reflector,
        visibility=visibility,
        residuals=residuals,
        material=material,
        has_backdrop=bool(backdrop),
    )


def _verdict(frames: list[Frame], estimate: Estimate, rng: np.random.Generator) -> Verdict:
    surface, walls, frames = schedule.outcome(frames, estimate)
    reflector = Reflector(seed_surfels(surface, ROUGH_SPACING, estimate.material, rng), surface, walls)
    return examine(reflector, frames, RIM * estimate.mask_error, estimate.mask_error, estimate.material.is_diffuse)


def fuse(
    frames: list[Frame],
    reflector: Reflector,
    views: list[Reflections],
    backdrop: DirectView | None,
    passes: int,
    settings: Settings,
    progress: Progress,
    size: int | None = None,
) -> Outcome:
    """On cube faces of that `size`, or else of what the views resolve."""
    if sum(len(view.trust) for view in views) < 1000:
        raise PanoLessError(
            "Hardly any pixel reflects the surroundings; check that the masks and poses fit the frames. "
            + show_masks(tiles_of(frames))
        )
    solution = solve_map(
        views,
        size or resolved_size(views),
        passes,
        lambda done, atlas: progress.advance(0.4 + 0.5 * done, atlas),
    )
    atlas, trust = solution.atlas, judge(views, solution)
    if backdrop:
        atlas, trust = completed(atlas, trust, backdrop)
    if settings.fill in (None, "smooth"):
        atlas = filled_smoothly(softened(atlas, trust.dense), trust.reached)
    return Outcome(frames, reflector, atlas, trust.visibility, trust.clipped, {"disputed_share": trust.disputed})


def dispute(share: float) -> str | None:
    advice = "Something may have moved, or be near the object, or the lens may be distorted."
    return (
        f"The views disagree about {share:.0%} of what they show, which is not trusted. {advice}"
        if share > DISPUTED
        else None
    )


def _corrections(estimate: Estimate) -> dict[str, float]:
    turns, shifts = np.linalg.norm(estimate.poses.corrections.reshape(-1, 2, 3), axis=2).mean(0)
    return {
        "outline_pixels": estimate.mask_error,
        "camera_turn_degrees": round(float(np.degrees(turns)), 4),
        "camera_shift_radii": round(float(shifts), 5),
        "focal_length_factor": round(float(np.exp(estimate.poses.zoom)), 4),
        "exposure_spread_stops": round(float(estimate.drift.mean(1).std() / np.log(2)), 3),
    }


def published(
    frames: list[Frame], settings: Settings, device: str, progress: Progress, checkpoint: Checkpoint
) -> Outcome:
    with progress.stage("splat"):
        surfels, atlas, visibility = train(frames, Recipe.of(settings), device, settings.seed, progress, checkpoint)
    clipped = np.float32(atlas[..., :3].max(-1, keepdims=True) >= 0.95).repeat(4, -1)
    atlas = filled_smoothly(atlas, (visibility > 0.5).astype(np.float32)) if settings.fill == "smooth" else atlas
    return Outcome(frames, Reflector(surfels, None), atlas, visibility, clipped)
