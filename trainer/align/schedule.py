"""Stages 1 and 2: the order in which Align's iterations run, and when each level has done enough."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ...formats.contact_sheet import showing_masks
from ..backdrop.ground import Plane
from ..capture.frame import Frame
from ..capture.overlay import tiles_of
from ..model import cubemap
from ..model.material import Material
from ..model.surface import Surface
from ..output.progress import Show
from ..start.hull import carve
from ..start.plate_start import better_plate
from ..survey.rounds import finely_surveyed, on_ground, surveyed
from .estimate import Estimate
from .iteration import Task, fit_outline, iterate
from .material import measure_material
from .observations import Samples, draw_backdrop, draw_outline, draw_samples
from .refinement import is_too_coarse, refined_region

CELLS_ACROSS = 14  # of the first grid: few enough to solve quickly, and to carry a narrow arc's guess a long way
OUTLINE_POINTS = 15_000
SETTLING = 2  # iterations before the cameras may be blamed for what the rough hull does not fit
RELAXED = np.radians(0.5)  # the start is done once a step turns the typical normal by less
CONVERGED = 0.03  # texels of that turn at which a level of Align is done
BLURRED = (4, 8, 16)  # sizes of the map on which the starts are compared
SURVEYED = (16, 32, 64)  # sizes before which the searches are run again
SAMPLES = {4: 30_000, 8: 30_000, 16: 50_000, 32: 80_000}  # for each size; a larger one takes all of the effort's
MATERIAL_SAMPLES = 80_000
BACKDROP_SAMPLES = 60_000
FINE_ITERATIONS = 3  # at most, for a level on finer cells, where each takes four times as long
POOL = 4  # times as many pixels as a level uses are drawn, so that a small region has enough


@dataclass(frozen=True)
class Effort:
    sharp: tuple[int, ...]  # sizes of the map that follow the blurred ones
    samples: int
    iterations: int  # at most, for each level
    refines: bool  # whether cells are halved where the shape needs it


def _converge(task: Task, estimate: Estimate, iterations: int, enough: float) -> Estimate:
    for _ in range(iterations):
        if (estimate := iterate(task, estimate)).turn < enough:
            break
    return estimate


def fit_outlines(frames: list[Frame], surface: Surface, bend: float, iterations: int) -> Surface:
    """The surface relaxed until it grazes the masks' outlines, with the cameras held."""
    task = Task(draw_outline(frames, OUTLINE_POINTS, np.random.default_rng(0)), bend=bend, moves_blocks=False)
    return _converge(task, Estimate.first(frames, surface, Material.named(None)), iterations, 0).surface


def start(
    frames: list[Frame], material: Material, ground: Plane | None, effort: Effort, rng: np.random.Generator
) -> Estimate:
    """The smoothest surface that touches every outline, from the visual hull, and a first look at the material."""
    with showing_masks(lambda: tiles_of(frames)):
        estimate = Estimate.first(frames, carve(frames, CELLS_ACROSS), material)
        task = Task(draw_outline(frames, OUTLINE_POINTS, rng))
        estimate = _converge(replace(task, moves_blocks=False), estimate, SETTLING, 0)
        estimate = _converge(task, estimate, effort.iterations, RELAXED)
    samples = draw_samples(frames, MATERIAL_SAMPLES, rng)
    estimate = _with_material(samples, estimate)
    return on_ground(estimate, ground, samples, rng) if ground else estimate


@dataclass(frozen=True)
class _Levels:
    """What all the levels share. A level uses the pool's samples whose rank is below its count."""

    effort: Effort
    pool: Samples
    ranks: np.ndarray
    show: Show
    rng: np.random.Generator  # of the surveys

    def samples(self, count: float) -> Samples:
        return self.pool[np.flatnonzero(self.ranks < count)]

    def run(self, sizes: tuple[int, ...], task: Task, estimate: Estimate, iterations: int) -> Estimate:
        for size in sizes:
            if size in SURVEYED:
                estimate = surveyed(estimate, self.samples(MATERIAL_SAMPLES), self.rng)
            level = replace(task, samples=self.samples(SAMPLES.get(size, self.effort.samples)), map_size=size)
            estimate = _converge(level, estimate, iterations, CONVERGED * cubemap.TEXEL / size)
            self.show(min(0.9, (np.log2(size) / 7) ** 2), estimate.atlas)
        return estimate


def align(first: Estimate, looks_matte: bool, effort: Effort, rng: np.random.Generator, show: Show) -> Estimate:
    """Make the views agree about a blurred map; then about a sharp one, from whichever start agrees better.

    A body that `looks_matte` is left alone, or the cameras would bend until its shading passed for a map."""
    frames = first.listed
    pool = draw_samples(frames, effort.samples * (POOL if effort.refines else 1), rng)
    outline = draw_outline(frames, OUTLINE_POINTS, rng)
    levels = _Levels(effort, pool, rng.random(len(pool)) * len(pool), show, np.random.default_rng(0))
    some = levels.samples(MATERIAL_SAMPLES)
    with showing_masks(lambda: tiles_of(frames)):
        task = Task(outline, backdrop=draw_backdrop(frames, BACKDROP_SAMPLES, levels.rng))
        estimate = None if looks_matte else levels.run(BLURRED, task, first, effort.iterations)
        if plate := better_plate(outline, some, first, estimate):
            task, estimate = plate.task, plate.estimate
        if not estimate:
            return first
        if not (plate and plate.is_matte):
            estimate = _sharpened(levels, replace(task, penalises_hollows=False), estimate, rng)
        if plate:
            estimate = replace(estimate, surface=plate.plate.closed(estimate.surface))
            estimate = replace(estimate, mask_error=fit_outline(outline, estimate)[1])
    return _with_material(some, finely_surveyed(estimate, levels.rng))


def _sharpened(levels: _Levels, task: Task, estimate: Estimate, rng: np.random.Generator) -> Estimate:
    """On finer cells if much of the shape needs them, and last on finer ones still around its tight bends.

    What the coarser cells could not follow is far off, so the map is blurred again each time."""
    effort = levels.effort
    eyes = np.array([frame.camera.position for frame in estimate.listed])
    sharp = tuple(size * task.detail for size in effort.sharp)
    if effort.refines and is_too_coarse(estimate.surface, eyes):
        estimate = replace(estimate, surface=estimate.surface.subdivided())
        estimate = levels.run(BLURRED[1:] + sharp, task, estimate, FINE_ITERATIONS)
    else:
        estimate = levels.run(sharp, task, estimate, effort.iterations)
    if not effort.refines or not (refined := refined_region(estimate.surface, eyes)):
        return estimate
    surface, region = refined  # every level uses all the samples that land in it
    estimate = replace(estimate, surface=surface)
    nodes = (estimate.scene.cast(levels.pool).point - surface.origin) / surface.cell
    levels = replace(levels, ranks=levels.ranks * ~ndimage.map_coordinates(region, nodes.T, order=0))
    task = replace(task, outline=task.outline and draw_outline(estimate.listed, 2 * OUTLINE_POINTS, rng), region=region)
    return levels.run(BLURRED[1:] + sharp, task, estimate, FINE_ITERATIONS)


def _with_material(samples: Samples, estimate: Estimate) -> Estimate:
    samples, light = samples.clean(estimate.scene.frames, 2 * estimate.mask_error)
    return replace(estimate, material=measure_material(estimate.material, light, estimate.scene.cast(samples)))
