"""Stages 1 and 2: the order in which Align's iterations run, and when each level has done enough."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..capture.frame import Frame
from ..capture.overlay import showing_masks, tiles_of
from ..model.material import Material, measure_material
from ..model.poses import Poses
from ..model.surface import Surface
from ..start.hull import carve
from ..start.plate_start import PlateStart, better_plate
from .iteration import Estimate, Task, fit_outline, iterate
from .observations import Outline, Samples, draw_outline, draw_samples
from .refinement import is_too_coarse, lands_in, refined_region
from .rows import Rows

CELLS_ACROSS = 14  # of the first grid: few enough to solve quickly, and to carry a narrow arc's guess a long way
OUTLINE_POINTS = 15_000
SETTLING = 2  # iterations before the cameras may be blamed for what the rough hull does not fit
RELAXED = np.radians(0.5)  # the start is done once a step turns the typical normal by less
CONVERGED = 0.03  # texels; so is a level
ZOOM_FROM = 16  # the map's size at which reflections can tell the focal length; outlines alone get it wrong
FACE_BEND = 0.005  # as `smoothness.BEND`; made mirrors are very nearly planes or spheres
MATERIAL_SAMPLES = 80_000
FINE_ITERATIONS = 3  # at most, for a level on finer cells, where each takes four times as long
POOL = 4  # times as many pixels as a level uses are drawn, so that a small region has enough

Levels = tuple[tuple[int, int], ...]  # each the map's size, and how many pixels to fit to it


@dataclass(frozen=True)
class Effort:
    blurred: Levels
    sharp: Levels
    iterations: int  # at most, for each level
    refines: bool  # whether cells are halved where the shape needs it


def _converge(task: Task, estimate: Estimate, iterations: int, enough: float) -> Estimate:
    for _ in range(iterations):
        with showing_masks(lambda: tiles_of(task.frames)):
            estimate = iterate(task, estimate)
        if estimate.turn < enough:
            break
    return estimate


def start(frames: list[Frame], material: Material, effort: Effort, rng: np.random.Generator) -> Estimate:
    """The smoothest surface that touches every outline, from the visual hull, and a first look at the material."""
    poses = Poses.as_listed([frame.camera for frame in frames])
    with showing_masks(lambda: tiles_of(frames)):
        hull = carve(frames, CELLS_ACROSS)
    estimate = Estimate(hull, poses, np.zeros((len(frames), 3)), material)
    task = Task(frames, draw_outline(frames, OUTLINE_POINTS, rng))
    estimate = _converge(replace(task, moves_cameras=False), estimate, SETTLING, 0)
    estimate = _converge(task, estimate, effort.iterations, RELAXED)
    return _with_material(frames, draw_samples(frames, MATERIAL_SAMPLES, rng), estimate)


def fit_outlines(frames: list[Frame], surface: Surface, bend: float, iterations: int) -> Surface:
    """The surface relaxed until it grazes the masks' outlines, with the cameras held."""
    poses = Poses.as_listed([frame.camera for frame in frames])
    estimate = Estimate(surface, poses, np.zeros((len(frames), 3)), Material.named(None))
    task = Task(frames, draw_outline(frames, OUTLINE_POINTS, np.random.default_rng(0)), bend=bend, moves_cameras=False)
    for _ in range(iterations):
        estimate = iterate(task, estimate)
    return estimate.surface


@dataclass(frozen=True)
class _Run:
    """What all the levels share. A level uses the pool's samples whose lot is below its count."""

    frames: list[Frame]
    effort: Effort
    pool: Samples
    lots: np.ndarray
    outline: Outline
    advance: Callable[[float, np.ndarray | None], None]

    def samples(self, count: float, extra: np.ndarray | bool = False) -> Samples:
        return self.pool[np.flatnonzero((self.lots < count) | extra)]

    def through(
        self, levels: Levels, task: Task, estimate: Estimate, iterations: int, extra: np.ndarray | bool = False
    ) -> Estimate:
        """`extra` marks samples of the pool that every level uses."""
        for size, count in levels:
            zooms = task.outline is not None and size >= ZOOM_FROM and not self.frames[0].is_calibrated
            level = replace(task, samples=self.samples(count, extra), map_size=size, zooms=zooms)
            estimate = _converge(level, estimate, min(iterations, self.effort.iterations), CONVERGED * 1.6 / size)
            self.advance(min(0.9, (np.log2(size) / 7) ** 2), estimate.atlas)
        return estimate


def align(
    frames: list[Frame],
    first: Estimate,
    looks_matte: bool,
    effort: Effort,
    rng: np.random.Generator,
    advance: Callable[[float, np.ndarray | None], None],
) -> Estimate:
    """Make the views agree about a blurred map; then about a sharp one, from whichever start agrees better.

    A body that `looks_matte` is left alone, or the cameras would bend until its shading passed for a map."""
    pool = draw_samples(frames, effort.sharp[-1][1] * (POOL if effort.refines else 1), rng)
    outline = draw_outline(frames, OUTLINE_POINTS, rng)
    run = _Run(frames, effort, pool, rng.random(len(pool)) * len(pool), outline, advance)
    some = run.samples(MATERIAL_SAMPLES)
    estimate = None if looks_matte else run.through(effort.blurred, Task(frames, outline), first, effort.iterations)
    if plate := better_plate(frames, outline, some, first, estimate):
        return _with_material(frames, some, _sharpen_plate(run, plate))
    return _with_material(frames, some, _sharpen_body(run, estimate, rng)) if estimate else first


def _sharpen_body(run: _Run, estimate: Estimate, rng: np.random.Generator) -> Estimate:
    """On finer cells if much of the shape needs them, and last on finer ones still around its tight bends.

    What the coarser cells could not follow is far off, so the map is blurred again each time."""
    effort, eyes = run.effort, np.array([frame.camera.position for frame in run.frames])
    finer = effort.refines and is_too_coarse(estimate.surface, eyes)
    estimate = replace(estimate, surface=estimate.surface.subdivided()) if finer else estimate
    task, levels = Task(run.frames, run.outline, doubts_hollows=False), effort.blurred[1:] + effort.sharp
    estimate = run.through(
        levels if finer else effort.sharp, task, estimate, FINE_ITERATIONS if finer else effort.iterations
    )
    if not effort.refines or not (refined := refined_region(estimate.surface, eyes)):
        return estimate
    surface, region = refined
    inside = lands_in(region, surface, estimate.poses.rig, run.pool)
    task = replace(task, outline=draw_outline(run.frames, 2 * OUTLINE_POINTS, rng), region=region)
    return run.through(levels, task, replace(estimate, surface=surface), FINE_ITERATIONS, inside)


def _sharpen_plate(run: _Run, found: PlateStart) -> Estimate:
    """The open face, pinned to the rim. The edge is not fitted to the outlines, which would only round it off."""
    (size, count), plate, estimate = run.effort.sharp[-1], found.plate, found.estimate
    if not found.is_matte:
        pins, doubt = plate.rim_points(), plate.rim_doubt(estimate.surface)
        task = Task(run.frames, None, pins=pins, pin_doubt=doubt, bend=FACE_BEND, doubts_hollows=False)
        estimate = run.through(tuple((size * factor, count) for factor in (1, 2, 4)), task, estimate, FINE_ITERATIONS)
    surface, rows = plate.closed(estimate.surface), Rows.blank(len(run.outline.views))
    with showing_masks(lambda: tiles_of(run.frames)):
        mask_error = fit_outline(run.outline, surface, estimate.poses.rig, rows)
    return replace(estimate, surface=surface, mask_error=mask_error)


def _with_material(frames: list[Frame], samples: Samples, estimate: Estimate) -> Estimate:
    samples, colours = estimate.clean(frames, samples)
    return replace(estimate, material=measure_material(estimate.material, colours, estimate.sight(samples)))


def outcome(frames: list[Frame], estimate: Estimate) -> tuple[Surface, np.ndarray, list[Frame]]:
    """The surface, the walls, and the frames with their corrected cameras and exposures, in the listed frame."""
    corrected = zip(frames, estimate.poses.cameras(dollied=False), np.exp(estimate.drift), strict=True)
    frames = [replace(frame, camera=camera, exposure=frame.exposure * gain) for frame, camera, gain in corrected]
    scale = float(np.exp(-estimate.poses.zoom))
    return estimate.surface.transformed(scale, np.zeros(3)), estimate.nearness.settled().atlas / scale, frames
