"""One iteration of Align: trace, compare, linearise, solve, move."""

import itertools
from dataclasses import dataclass, field, replace

import numpy as np
import scipy.sparse
from scipy import ndimage

from ...parallel import together
from ..capture.frame import Frame
from ..capture.overlay import MaskError
from ..compute.lanes import WIDTH
from ..compute.threads import accumulate, spread
from ..model.hits import Sight, look
from ..model.material import Material
from ..model.poses import FIRST_DOUBT, LEAST_SHARED_DOUBT, Poses
from ..model.surface import Surface
from ..solver.gauss_newton import Evidence, Prior, solve
from ..solver.products import camera_blocks
from ..solver.skyline import Skyline
from .agreement import Tone, compare, map_eliminator
from .exposure import exposure_step
from .nearness import Nearness, wall_jacobian
from .observations import Outline, Samples, clean_samples
from .rows import NEARNESS, Rows, anchor_rows, outline_rows, pin_rows, reflection_rows
from .smoothness import BEND, shape_prior

LEAST_MASK_ERROR = 0.03  # pixels
WORST_MASK_ERROR = 1.0  # pixels; were a worse fit to count for less, the prior would worsen it further
INDEPENDENT_ERRORS = 24  # along one outline, however many points are drawn from it
OUTLINE_OUTLIER = 3.0  # deviations at which an outline point's weight is halved
ANCHOR_DOUBT = 0.1  # how far the spline's gradient may be from length 1, in one cell
STEP_DOUBT = 0.7  # cells; damps the coefficients that nothing else holds
OUTLINE_STEP_DOUBT = 10.0  # without reflections; more damping would keep the hull's pointed front
LONGEST_STEP = 0.8  # cells
MISPLACED_OUTLINES = 0.6  # share of the residuals; six parameters explain about a quarter of a rough mask's
MISPLACED_REFLECTIONS = 0.1
STILL = np.radians(0.3)  # while the surface turns by more, its reflections say nothing against the poses
FAR_WALLS = 0.02  # nearness; with nearer ones, a wrong lens and a wrong distance explain the same reflections
FEWEST_REFLECTIONS = 500
NO_SHAPE = "No one shape fits the outlines; check that each mask and pose belongs to its frame, and the lens."


@dataclass(frozen=True)
class Estimate:
    surface: Surface
    poses: Poses
    drift: np.ndarray  # (V, 3), logarithm of each frame's gain over its recorded exposure
    material: Material
    nearness: Nearness = field(default_factory=Nearness)
    mask_error: float = np.inf  # pixels
    turn: float = np.inf  # how far the last step turned the typical normal, radians
    atlas: np.ndarray | None = None  # the map before that step, for show

    def exposures(self, frames: list[Frame]) -> np.ndarray:
        return (np.array([frame.exposure for frame in frames]) * np.exp(self.drift)).astype(np.float32)

    def clean(self, frames: list[Frame], samples: Samples) -> tuple[Samples, np.ndarray]:
        return clean_samples(frames, samples, self.exposures(frames), 2 * self.mask_error)

    def sight(self, samples: Samples) -> Sight:
        return look(self.surface, self.poses.rig, samples.views, samples.pixels, walls=self.nearness.atlas)


@dataclass(frozen=True)
class Task:
    """What an iteration fits, and what it may move."""

    frames: list[Frame]
    outline: Outline | None
    samples: Samples | None = None  # None fits the outlines alone
    map_size: int = 0
    pins: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))  # points that the surface passes through
    pin_doubt: float = np.inf  # object radii
    bend: float = BEND
    doubts_hollows: bool = True
    moves_cameras: bool = True
    zooms: bool = False
    region: np.ndarray | None = None  # like the grid: the coefficients that may move; by default all near the surface


def iterate(task: Task, estimate: Estimate) -> Estimate:
    surface = estimate.surface
    crossed = surface.crossed_cells()
    if not crossed.any():
        raise MaskError(NO_SHAPE)
    near = ndimage.maximum_filter(crossed, 4)
    free = near if task.region is None else near & task.region
    anchors, normals = surface.snapped(surface.origin + surface.cell * (np.argwhere(crossed & free) + 0.5))
    (estimate, evidence), prior = together(
        lambda: _linearised(task, estimate, anchors), lambda: _prior(task, surface, near, free)
    )
    change, poses, nearness = solve(evidence, prior, estimate.poses, estimate.nearness, LONGEST_STEP * surface.cell)
    if not np.isfinite(change).all():
        raise MaskError(NO_SHAPE)
    turns = replace(surface, coefficients=change).evaluate(anchors)[1]
    turn = float(np.median(np.linalg.norm(np.cross(turns, normals), axis=1)))
    turn = max(turn, abs(poses.zoom - estimate.poses.zoom))  # which turns them by about as much
    if task.region is None:
        surface = surface.moved(change, free)
    else:
        surface = replace(surface, coefficients=surface.coefficients + change)
    if surface.node_values().min() >= 0:
        raise MaskError(NO_SHAPE)
    return replace(estimate, surface=surface, poses=poses, nearness=nearness, turn=turn)


def _prior(task: Task, surface: Surface, near: np.ndarray, free: np.ndarray) -> Prior:
    skyline = Skyline.narrowest(free)
    bending, bent = shape_prior(surface, near, skyline.unknown, task.bend, task.doubts_hollows)
    damping = ((STEP_DOUBT if task.samples else OUTLINE_STEP_DOUBT) * surface.cell) ** -2
    stiffness = bending.T.tocsr() @ bending + damping * scipy.sparse.eye_array(skyline.count)
    return Prior(skyline, stiffness, bending.T @ bent)


def _linearised(task: Task, estimate: Estimate, anchors: np.ndarray) -> tuple[Estimate, Evidence]:
    """All the rows, and the estimate with what was measured on the way."""
    surface, rig = estimate.surface, estimate.poses.rig
    ends = np.cumsum([0, len(anchors), len(task.pins), len(task.outline.views) if task.outline else 0])
    rows = Rows.blank(ends[-1] + len(task.samples or ()))
    anchored, pinned, outlined = (rows[start:end] for start, end in itertools.pairwise(ends))
    spread(anchor_rows, len(anchors), surface.field, anchors, 1 / ANCHOR_DOUBT, anchored.jacobian, anchored.residual)
    if len(task.pins):
        spread(pin_rows, len(task.pins), surface.field, task.pins, 1 / task.pin_doubt, pinned.jacobian, pinned.residual)
    if task.outline:
        estimate = replace(estimate, mask_error=fit_outline(task.outline, surface, rig, outlined))
    evidence = Evidence(rows[: ends[-1]])
    if task.samples and (fitted := _fit_reflections(task, task.samples, estimate, rows)):
        estimate, evidence = fitted
    reflected = evidence.rows[ends[-1] : None if estimate.turn < STILL else 0]
    return replace(estimate, poses=_loosened(task, estimate, outlined, reflected)), evidence


def _loosened(task: Task, estimate: Estimate, outlined: Rows, reflected: Rows) -> Poses:
    """Listed poses are held until moving each view alone would explain much of what is wrong. Before that, what they
    would absorb is the surface's own error."""
    poses, tests = estimate.poses, [(outlined, MISPLACED_OUTLINES), (reflected, MISPLACED_REFLECTIONS)]
    if task.moves_cameras and poses.is_held and any(_explained_by_poses(r, len(task.frames)) > bar for r, bar in tests):
        poses = replace(poses, doubt=FIRST_DOUBT)
    zooms = task.zooms and estimate.nearness.values.mean() < FAR_WALLS
    return poses if zooms else replace(poses, zoom_doubt=LEAST_SHARED_DOUBT)


def _explained_by_poses(rows: Rows, views: int) -> float:
    """The share of the squared residuals that would go if each view were moved by itself."""
    rows = replace(rows, camera=np.column_stack([rows.camera[:, :-1], rows.residual]))
    blocks = accumulate(camera_blocks, len(rows.first), (views, WIDTH, WIDTH), rows.jacobian).astype(float)
    poses, pulls = blocks[:, :6, :6] * (1 + 1e-5 * np.eye(6)) + 1e-9 * np.eye(6), blocks[:, :6, -1:]
    explained = (pulls * np.linalg.solve(poses, pulls)).sum((1, 2))
    return float(explained.sum() / (blocks[:, -1, -1].sum() + 1e-9))


def fit_outline(outline: Outline, surface: Surface, rig: np.ndarray, rows: Rows) -> float:
    """Fill in the outline's rows, weighted by the masks' error, and return that error."""
    rows.view[:] = outline.views
    spread(outline_rows, len(outline.views), surface.field, rig, outline.pixels, rows.jacobian, rows.residual)
    error = max(1.48 * float(np.median(np.abs(rows.residual))), LEAST_MASK_ERROR)
    if not np.isfinite(error):  # most rays pass nowhere near the surface
        raise MaskError(NO_SHAPE)
    scales = 1 / np.hypot(1, rows.residual / np.float32(OUTLINE_OUTLIER * error)) / min(error, WORST_MASK_ERROR)
    scales *= np.sqrt(min(1, INDEPENDENT_ERRORS * len(rig) / len(scales)))
    rows.residual[np.isinf(rows.residual)] = 0
    rows.residual[:] *= scales
    rows.shape[:] *= scales[:, None]
    rows.camera[:] *= scales[:, None]
    return error


def _fit_reflections(task: Task, samples: Samples, estimate: Estimate, rows: Rows) -> tuple[Estimate, Evidence] | None:
    """Fill in the last rows, for the samples that reflect the map, and cut off the rest; unless too few do."""
    start = len(rows.first) - len(samples)
    sight = estimate.sight(samples)
    usable = np.flatnonzero(sight.escapes)
    samples, sight, rows = samples[usable], sight[usable], rows[: start + len(usable)]
    if len(usable) < FEWEST_REFLECTIONS:
        return None
    exposures = estimate.exposures(task.frames)
    gains = exposures.take(samples.views, 0)
    radiance = estimate.material.radiance(samples.colours / gains, sight)
    tone = Tone.fitted(task.frames, exposures, radiance, gains)
    agreement = compare(samples, sight, radiance, gains[:, 1], tone, task.map_size, 2 * estimate.mask_error)
    scales, own = np.sqrt(agreement.weights), rows[start:]
    own.view[:], own.residual[:] = samples.views, scales * agreement.residual
    slopes = np.empty((len(usable), 3), np.float32)
    arguments = estimate.poses.rig, samples.pixels, sight.distance.copy(), scales, agreement.atlas, own.jacobian, slopes
    spread(reflection_rows, len(usable), estimate.surface.field, estimate.nearness.atlas, *arguments)
    without_map, per_wall, drift = together(
        lambda: map_eliminator(sight.reflected, scales, slopes, task.map_size, start),
        lambda: wall_jacobian(sight.reflected, rows.camera[:, NEARNESS]),
        lambda: exposure_step(agreement, samples.views, tone, estimate.drift),
    )
    estimate = replace(estimate, drift=drift, atlas=tone.toe * np.expm1(agreement.atlas))
    return estimate, Evidence(rows, without_map, per_wall)
