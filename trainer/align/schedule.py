"""Stages 1 and 2: the order in which Align's iterations run, and when each level has done enough."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..capture import Frame
from ..hull import carve
from ..sight import rig_of
from ..surface.grid import Surface
from .exposure import settled
from .iteration import Estimate, Task, iterate
from .observations import draw_outline, draw_samples
from .poses import Poses
from .refinement import is_too_coarse, lands_in, refined_region

CELLS_ACROSS = 14  # of the first grid: few enough to solve quickly, and to carry a narrow arc's guess a long way
OUTLINE_POINTS = 15_000
SETTLING = 2  # iterations before the cameras may be blamed for what the rough hull does not fit
RELAXED = np.radians(0.5)  # the start is done once a step turns the typical normal by less
CONVERGED = 0.03  # texels; so is a level
REFINE_AT = 32  # the map's size from which the whole grid may be finer
FINE_ITERATIONS = 3  # at most, for a level on finer cells, where each takes four times as long
POOL = 4  # times as many pixels as a level uses are drawn, so that a small region has enough


@dataclass(frozen=True)
class Effort:
    levels: tuple[tuple[int, int], ...]  # the map's size, and how many pixels to fit to it
    iterations: int  # at most, for each level
    refines: bool  # whether cells are halved where the shape needs it


def _converge(task: Task, estimate: Estimate, iterations: int, enough: float) -> Estimate:
    for _ in range(iterations):
        estimate = iterate(task, estimate)
        if estimate.turn < enough:
            break
    return estimate


def start(frames: list[Frame], effort: Effort, rng: np.random.Generator) -> Estimate:
    """The smoothest surface that touches every outline, from the visual hull."""
    poses = Poses.as_listed([frame.camera for frame in frames])
    estimate = Estimate(carve(frames, CELLS_ACROSS), poses, np.zeros((len(frames), 3)))
    task = Task(frames, draw_outline(frames, OUTLINE_POINTS, rng))
    estimate = _converge(replace(task, moves_cameras=False), estimate, SETTLING, 0)
    return _converge(task, estimate, effort.iterations, RELAXED)


def align(
    frames: list[Frame],
    estimate: Estimate,
    reflectance: np.ndarray,
    effort: Effort,
    rng: np.random.Generator,
    advance: Callable[[float, np.ndarray | None], None],
) -> Estimate:
    """Make the views agree about the map, from blurred to sharp, and last on finer cells around tight bends."""
    most, iterations = effort.levels[-1][1], effort.iterations
    pool = draw_samples(frames, most * (POOL if effort.refines else 1), rng)
    lots, eyes = rng.random(len(pool)) * len(pool), np.array([frame.camera.position for frame in frames])
    task = Task(frames, draw_outline(frames, OUTLINE_POINTS, rng), reflectance=reflectance)
    for done, (size, count) in enumerate(effort.levels, 1):
        if size == REFINE_AT and effort.refines and is_too_coarse(estimate.surface, eyes):
            estimate, iterations = replace(estimate, surface=estimate.surface.subdivided()), FINE_ITERATIONS
        task = replace(task, samples=pool[np.flatnonzero(lots < count)], map_size=size)
        estimate = _converge(task, estimate, iterations, CONVERGED * 1.6 / size)
        advance((done / (len(effort.levels) + effort.refines)) ** 2, estimate.atlas)
    if effort.refines and (refined := refined_region(estimate.surface, eyes)):
        surface, region = refined
        chosen = (lots < 0.7 * most) | lands_in(region, surface, rig_of(estimate.poses.cameras()), pool)
        outline = draw_outline(frames, 2 * OUTLINE_POINTS, rng)
        task = replace(task, samples=pool[np.flatnonzero(chosen)], region=region, outline=outline)
        estimate = _converge(task, replace(estimate, surface=surface), FINE_ITERATIONS, CONVERGED * 1.6 / size)
    return replace(estimate, drift=settled(estimate.drift))


def outcome(frames: list[Frame], estimate: Estimate) -> tuple[Surface, list[Frame]]:
    """The surface, and the frames with their corrected cameras and exposures, in the listed cameras' frame."""
    corrected = zip(frames, estimate.poses.cameras(dollied=False), np.exp(estimate.drift), strict=True)
    frames = [replace(frame, camera=camera, exposure=frame.exposure * gain) for frame, camera, gain in corrected]
    return estimate.surface.transformed(float(np.exp(-estimate.poses.zoom)), np.zeros(3)), frames
