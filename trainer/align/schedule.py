"""Stages 1 and 2: the order in which Align's iterations run, and when each level has done enough."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ..capture import Frame
from ..hull import carve
from ..sight import look, rig_of
from ..surface.grid import Surface
from .exposure import settled
from .iteration import Estimate, Task, iterate
from .observations import Samples, draw_outline, draw_samples
from .poses import Poses
from .smoothness import roughness

CELLS_ACROSS = 14  # of the first grid
BEND = 0.1
OUTLINE_POINTS = 15_000
RELAXED = np.radians(0.3)  # the start is done once a step turns the typical normal by less
CONVERGED = 0.02  # texels; so is a level
ROUGH = 0.1  # radians of third difference above which the grid is too coarse
MOST_REFINED = 9_000  # coefficients
SUBDIVIDE_AT = 16
ROUGH_SHARE = 0.1
LOG = lambda *a: None


@dataclass(frozen=True)
class Effort:
    levels: tuple[tuple[int, int], ...]  # the map's size, and how many pixels to fit to it
    iterations: int  # at most, for each level
    refinements: int  # halvings of the cell, where the shape needs them


def _converge(task: Task, estimate: Estimate, iterations: int, enough: float) -> Estimate:
    for _ in range(iterations):
        estimate = iterate(task, estimate)
        LOG(task, estimate)
        if estimate.turn < enough:
            break
    return estimate


def start(frames: list[Frame], effort: Effort, rng: np.random.Generator) -> Estimate:
    """The smoothest surface that touches every outline, from the visual hull."""
    poses = Poses.as_listed([frame.camera for frame in frames])
    estimate = Estimate(carve(frames, CELLS_ACROSS), poses, np.zeros((len(frames), 3)))
    task = Task(frames, draw_outline(frames, OUTLINE_POINTS, rng), BEND)
    estimate = _converge(replace(task, moves_cameras=False), estimate, 2, 0)
    return _converge(task, estimate, effort.iterations, RELAXED)


def align(
    frames: list[Frame],
    estimate: Estimate,
    reflectance: np.ndarray,
    effort: Effort,
    rng: np.random.Generator,
    advance: Callable[[float], None],
) -> Estimate:
    """Make the views agree about the map, from blurred to sharp, and then on finer cells where the shape is rough."""
    most = effort.levels[-1][1]
    pool = draw_samples(frames, most * (4 if effort.refinements else 1), rng)
    outline, lots = draw_outline(frames, OUTLINE_POINTS, rng), rng.random(len(pool)) * len(pool)
    task, parts = Task(frames, outline, BEND, reflectance=reflectance), len(effort.levels) + 2 * effort.refinements
    for done, (size, count) in enumerate(effort.levels, 1):
        task = replace(task, samples=pool[np.flatnonzero(lots < count)], map_size=size)
        if size == SUBDIVIDE_AT and effort.refinements:
            share = np.mean(roughness(estimate.surface)[estimate.surface.crossed_cells()] > ROUGH)
            LOG("rough", share)
            if share > ROUGH_SHARE:
                estimate = replace(estimate, surface=estimate.surface.subdivided())
        estimate = _converge(task, estimate, effort.iterations, CONVERGED * 1.6 / size)
        advance(done / parts)
    for done in range(1, effort.refinements + 1):
        refinement = _refinement(estimate)
        if refinement is None:
            break
        estimate, region = refinement
        chosen = np.flatnonzero((lots < 0.7 * most) | _lands_in(region, estimate, pool))
        task = replace(task, samples=pool[chosen], region=region, outline=draw_outline(frames, 2 * OUTLINE_POINTS, rng))
        estimate = _converge(task, estimate, 3, CONVERGED * 1.6 / size)
        advance((len(effort.levels) + 2 * done) / parts)
    return replace(estimate, drift=settled(estimate.drift))


def outcome(frames: list[Frame], estimate: Estimate) -> tuple[Surface, list[Frame]]:
    """The surface, and the frames with their corrected cameras and exposures, in the listed cameras' frame."""
    corrected = zip(frames, estimate.poses.cameras(dollied=False), np.exp(estimate.drift), strict=True)
    frames = [replace(frame, camera=camera, exposure=frame.exposure * gain) for frame, camera, gain in corrected]
    return estimate.surface.transformed(float(np.exp(-estimate.poses.zoom)), np.zeros(3)), frames


def _refinement(estimate: Estimate) -> tuple[Estimate, np.ndarray] | None:
    """The estimate on cells half the size, and the coefficients around its roughest parts, if any are rough."""
    coarse, fine = estimate.surface, estimate.surface.subdivided()
    near = np.argwhere(ndimage.maximum_filter(fine.crossed_cells(), 4))
    points, normals = fine.snapped(fine.origin + fine.cell * near)
    scores = ndimage.map_coordinates(roughness(coarse), ((points - coarse.origin) / coarse.cell).T, order=1)
    eyes = np.array([camera.position for camera in estimate.poses.listed])[:: 1 + len(estimate.drift) // 30]
    scores *= (normals @ eyes.T).max(1) > (normals * points).sum(1) - 0.3
    LOG("rough", len(near), np.quantile(scores, [0.5, 0.9, 0.99]), (scores > ROUGH).sum())
    chosen = np.argsort(-scores)[: min(MOST_REFINED, np.count_nonzero(scores > ROUGH))]
    if len(chosen) < 100:
        return None
    region = np.zeros(fine.coefficients.shape, bool)
    region[tuple(near[chosen].T)] = True
    return replace(estimate, surface=fine), region | (ndimage.binary_dilation(region) & ~_marked(near, region.shape))


def _marked(nodes, shape):
    marks = np.zeros(shape, bool)
    marks[tuple(nodes.T)] = True
    return marks


def _lands_in(region: np.ndarray, estimate: Estimate, samples: Samples) -> np.ndarray:
    surface, rig = estimate.surface, rig_of(estimate.poses.cameras())
    sight = look(surface, rig, samples.views, samples.pixels)
    nodes = ((sight.points(rig[:, 9:12].take(samples.views, 0)) - surface.origin) / surface.cell + 0.5).astype(int)
    return region.take(np.ravel_multi_index(nodes.T, region.shape, mode="clip")) & sight.escapes
