"""One iteration of Align: trace, compare, linearise, solve, move."""

from dataclasses import dataclass, field, replace

import numpy as np
import scipy.sparse
from scipy import ndimage

from ...formats.contact_sheet import MaskError
from ...parallel import together
from ..capture.frame import well_lit
from ..model import cubemap, depths, sensor
from ..model.footprints import CHANNEL_MIX
from ..model.hits import Hits
from ..model.smoothness import BEND, smoothness_rows
from ..model.surface import Surface
from ..model.surroundings import PROP
from ..solver.gauss_newton import SplinePrior, System, solve
from ..solver.skyline import Skyline
from ..trust.consistency import voxels_of
from .agreement import Agreement, Tone, fit_map, map_columns
from .estimate import Estimate, Observed, Scene
from .exposure import exposure_step
from .observations import Outline, Samples, rays_of
from .rows import Rows, eikonal_rows, outline_rows, point_rows, reflection_rows

MASK_ERRORS = (0.03, 1.0)  # pixels; the cap stops smoothness from overruling badly fitted outlines
INDEPENDENT_ERRORS = 24  # along one outline, however many points are drawn from it
OUTLINE_OUTLIER = 3.0  # deviations at which an outline point's weight is halved
EIKONAL_SIGMA = 0.1  # of the length of the spline's gradient, in one cell
STEP_SIGMA = 0.7  # cells; damps the coefficients that nothing else holds
OUTLINE_STEP_SIGMA = 10.0  # without reflections; more damping would keep the hull's pointed front
GRAZING = 0.3  # cosine at which a pixel's weight is halved
CODE_STEP = 1 / 255 / 12.92  # linear size of the darkest 8-bit step
ROUNDING = 0.1  # compressed size of that step at which a pixel's weight is halved
RADIOMETRIC = {"vignetting", "reflectance"}
PROP_MARGIN, EDGE_MARGIN = np.radians([5, 3])  # around props, and along the ground's edge
FEWEST_REFLECTIONS = 500
NO_SHAPE = "No one shape fits the outlines; check that each mask and pose belongs to its frame, and the lens."


@dataclass(frozen=True)
class Task:
    """What an iteration fits, and what it may move."""

    outline: Outline | None
    samples: Samples | None = None  # None fits the outlines alone
    backdrop: Samples | None = None  # texels that show the surroundings directly
    map_size: int = 0
    points: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))  # a plate's rim; its offset is solved
    point_sigma: float = np.inf  # object radii
    bend: float = BEND
    detail: int = 1  # factor on the sizes of the sharp maps
    penalises_hollows: bool = True
    moves_blocks: bool = True
    region: np.ndarray | None = None  # like the grid: the coefficients that may move; by default all near the surface


def iterate(task: Task, estimate: Estimate) -> Estimate:
    surface = estimate.surface
    crossed = surface.crossed_cells()
    if not crossed.any():
        raise MaskError(NO_SHAPE)
    near = ndimage.maximum_filter(crossed, 4)
    free = near if task.region is None else near & task.region
    probes, normals = surface.snapped(surface.cell_centres(crossed & free))
    (estimate, system), prior = together(
        lambda: _linearised(task, estimate, probes), lambda: _prior(task, surface, near, free)
    )
    change, blocks = solve(system, prior, estimate.blocks, estimate.group)
    if not np.isfinite(change).all():
        raise MaskError(NO_SHAPE)
    turns = np.cross(replace(surface, coefficients=change).evaluate(probes)[1], normals)
    turn = float(np.median(np.linalg.norm(turns, axis=1)))
    turn = max(turn, abs(np.log(sensor.growth(blocks) / sensor.growth(estimate.blocks))))  # a zoom turns them as much
    if any(block.is_held != estimate.blocks[name].is_held for name, block in blocks.items()):
        turn = np.inf
    moved = replace(surface, coefficients=surface.coefficients + change)
    moved = surface.moved(change, free) if task.region is None else moved
    if moved.node_values().min() >= 0:
        raise MaskError(NO_SHAPE)
    return replace(estimate, surface=moved, blocks=depths.tied(blocks), turn=turn)


def _prior(task: Task, surface: Surface, near: np.ndarray, free: np.ndarray) -> SplinePrior:
    skyline = Skyline.narrowest(free)
    rows, residuals = smoothness_rows(surface, near, skyline.unknown, task.bend, task.penalises_hollows)
    damping = ((STEP_SIGMA if task.samples else OUTLINE_STEP_SIGMA) * surface.cell) ** -2
    stiffness = rows.T.tocsr() @ rows + damping * scipy.sparse.eye_array(skyline.count)
    return SplinePrior(skyline, stiffness, rows.T @ residuals, surface.cell)


def _linearised(task: Task, estimate: Estimate, probes: np.ndarray) -> tuple[Estimate, System]:
    """The rows of the rim's points, the eikonal term, the outlines and the reflections, in that order; and the
    estimate with what was measured on the way."""
    scene = estimate.scene
    parts = [point_rows(scene.surface, task.points).weighted(1 / task.point_sigma)]
    parts.append(eikonal_rows(scene.surface, probes).weighted(1 / EIKONAL_SIGMA))
    independent = 0
    if task.outline:
        outlined, mask_error = fit_outline(task.outline, estimate)
        estimate = replace(estimate, mask_error=mask_error)
        parts.append(outlined)
        independent += INDEPENDENT_ERRORS * len(scene.frames)
    offset = np.arange(sum(len(part.views) for part in parts))[:, None] < len(task.points)
    eliminated = scipy.sparse.csr_array(offset / np.sqrt(offset.sum() or 1), dtype=np.float32)
    hits = Hits.blank(0)
    seen = task.samples and _observed(task.samples, task.backdrop if estimate.has_backdrop else None, scene)
    if seen and len(usable := np.flatnonzero(seen.hits.escapes & (seen.hits.layer != PROP))) >= FEWEST_REFLECTIONS:
        samples = seen.take(usable)
        hits = samples.hits
        agreement, tone = _compared(samples, scene, task.map_size, 2 * estimate.mask_error)
        reflected, by_map, exposure = together(
            lambda: reflection_rows(scene.surface, hits, agreement.slopes),
            lambda: map_columns(hits.direction, agreement),
            lambda: exposure_step(estimate.blocks["exposure"], agreement, samples.views, tone),
        )
        is_unclipped = samples.radiance < tone.ceiling
        reflected.per_log_gain[:] = agreement.scales * ((agreement.per_log_gain * is_unclipped) @ CHANNEL_MIX)
        parts.append(reflected._replace(views=samples.views, residual=agreement.residual))
        independent += len(usable)
        eliminated = scipy.sparse.block_diag([eliminated, by_map], "csr")
        blocks = estimate.blocks | {"exposure": exposure}
        estimate = replace(estimate, blocks=blocks, atlas=tone.toe * np.expm1(agreement.atlas))
    rows = Rows(*map(np.concatenate, zip(*parts, strict=True)))
    columns = sensor.columns(scene.frames, rows.views, rows.ray, (rows.per_origin, rows.per_ray, rows.per_log_gain))
    columns |= depths.columns(estimate.blocks, hits, rows.per_inverse_depth)
    if hits.is_direct.any():
        is_reflected = np.pad(~hits.is_direct, (len(rows.views) - len(hits.distance), 0))
        columns["reflectance"] = (rows.per_log_gain * is_reflected)[:, None]
    size = task.map_size if task.moves_blocks else -1
    columns = {name: one for name, one in columns.items() if size >= estimate.blocks[name].prior.coarsest_map}
    for name in columns.keys() & RADIOMETRIC:  # the same least squares, but the solver sees how little they are known
        columns[name] = columns[name] - eliminated @ (eliminated.T @ columns[name])
    observed = slice(len(task.points) + len(probes), None)
    return estimate, System(rows.residual, rows.fused(scene.surface), columns, eliminated, observed, independent)


def _observed(reflected: Samples, direct: Samples | None, scene: Scene) -> Observed:
    """Depth edges are too rough to fit a shape to, so rays that pass near one count as ending on a prop."""
    around = scene.surroundings.widened(PROP_MARGIN).fenced(EDGE_MARGIN)
    return replace(scene, surroundings=around).observe(reflected, direct)


def fit_outline(outline: Outline, estimate: Estimate) -> tuple[Rows, float]:
    """The outline's rows, weighted by the masks' error, and that error."""
    rows = outline_rows(estimate.surface, rays_of(outline, estimate.scene.frames))._replace(views=outline.views)
    error = max(1.48 * float(np.median(np.abs(rows.residual))), MASK_ERRORS[0])  # a Gaussian's sigma, robustly
    if not np.isfinite(error):  # most rays pass nowhere near the surface
        raise MaskError(NO_SHAPE)
    scales = 1 / np.hypot(1, rows.residual / np.float32(OUTLINE_OUTLIER * error)) / min(error, MASK_ERRORS[1])
    scales *= np.sqrt(min(1, INDEPENDENT_ERRORS * len(estimate.listed) / len(scales)))
    rows.residual[np.isinf(rows.residual)] = 0
    return rows.weighted(scales), error


def _compared(samples: Observed, scene: Scene, size: int, rim: float) -> tuple[Agreement, Tone]:
    """Pixels within about `rim` pixels of the outline may be background."""
    hits, radiance = samples.hits, samples.radiance
    gains = np.array([frame.exposure[1] for frame in scene.frames], np.float32)[samples.views]
    some = slice(None, None, 1 + len(gains) // 20_000)
    tone = Tone.fitted(radiance[some][well_lit(gains[some])], float(samples.ceiling.min()))
    weights = hits.cosine**2 / (hits.cosine**2 + GRAZING**2)
    weights /= 1 + (hits.footprint * size / cubemap.TEXEL) ** 2
    weights *= ((samples.insets - rim) / (rim + 1)).clip(1e-3, 1)
    weights /= 1 + (CODE_STEP / ROUNDING / tone.toe / gains) ** 2
    return fit_map(hits.direction, tone.compress(radiance), weights, size, voxels_of(hits.point)), tone
