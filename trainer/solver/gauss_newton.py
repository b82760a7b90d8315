"""One Gauss-Newton step for the surface, the poses, the focal length and the walls, with the map eliminated."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import LinearOperator, cg

from ...parallel import together
from ..align.nearness import NODES, Nearness
from ..align.rows import CAMERA_TERMS, Rows
from ..compute.threads import accumulate, spread
from ..model.poses import Poses
from .preconditioner import Preconditioner
from .products import times_jacobian, times_transpose
from .skyline import Skyline

CG_STEPS = 12
ROUNDING = 3e-6  # about 30 times single precision's


@dataclass(frozen=True)
class Evidence:
    """The last two are for rows of reflections."""

    rows: Rows
    without_map: Callable[[np.ndarray], np.ndarray] = np.asarray  # removes from rows' values what a new map explains
    per_wall: scipy.sparse.csr_array | None = None  # the rows' Jacobian for the nearness


@dataclass(frozen=True)
class Prior:
    """The free coefficients, and the normal equations of their smoothness and damping."""

    skyline: Skyline
    stiffness: scipy.sparse.csr_array
    pull: np.ndarray


def solve(
    evidence: Evidence, prior: Prior, poses: Poses, nearness: Nearness, longest: float
) -> tuple[np.ndarray, Poses, Nearness]:
    """The change to the spline's coefficients, hardly any by more than `longest`, and the new poses and walls."""
    rows, unknown, count, views = evidence.rows, prior.skyline.unknown, prior.skyline.count, len(poses.listed)
    grid, nodes = np.zeros(unknown.shape, np.float32), np.empty(count, int)
    nodes[unknown[unknown >= 0]] = np.flatnonzero(unknown >= 0)
    has_walls = evidence.per_wall is not None
    per_wall: Any = evidence.per_wall if has_walls else scipy.sparse.csr_array((len(rows.first), len(NODES)), dtype="f")
    wall_prior, ends = nearness.precision, [count, -len(NODES) - 1, -len(NODES)]
    preconditioner, wall_inverse = together(
        lambda: _preconditioner(rows, prior, poses, nearness.doubt, ROUNDING),
        lambda: _uneven_inverse(per_wall, wall_prior) if has_walls else np.zeros_like(wall_prior),
    )
    priors = np.append(np.tile(poses.precisions, views), poses.zoom_doubt**-2)
    offsets = np.append(poses.corrections, poses.zoom)

    def transposed(values: np.ndarray) -> np.ndarray:
        size, values = (grid.size + views * CAMERA_TERMS,), evidence.without_map(values)
        sums = accumulate(times_transpose, len(values), size, rows.jacobian, grid, values)
        cameras = sums[grid.size :].reshape(views, CAMERA_TERMS)
        parts = sums[nodes], cameras[:, :6].ravel(), [cameras[:, 6].sum()], values @ per_wall
        return np.concatenate(parts, dtype=float)

    def normal_product(x: np.ndarray) -> np.ndarray:
        shape, moves, zoom, walls = np.split(x, ends)
        grid.flat[nodes] = shape
        cameras = np.column_stack([moves.reshape(views, 6), zoom.repeat(views)]).astype(np.float32)
        values = np.empty(len(rows.first), np.float32)
        spread(times_jacobian, len(values), rows.jacobian, grid, cameras, values)
        held = prior.stiffness @ shape, priors * np.append(moves, zoom), wall_prior @ walls
        return transposed(values + per_wall @ walls.astype(np.float32)) + np.concatenate(held)

    def preconditioned(pull: np.ndarray) -> np.ndarray:
        others, walls = np.split(pull, ends[-1:])
        step = preconditioner(np.append(others, walls.sum()))
        return np.append(step[:-1], step[-1] + wall_inverse @ walls)

    pull = np.concatenate([prior.pull, -priors * offsets, -wall_prior @ nearness.values])
    pull += transposed(rows.residual)
    system, inverse = (LinearOperator((len(pull),) * 2, f, dtype=float) for f in (normal_product, preconditioned))
    x, _ = cg(system, pull, M=inverse, maxiter=CG_STEPS, rtol=0)
    x *= min(1, longest / (np.quantile(np.abs(x[:count]), 0.98) + 1e-12))
    grid.flat[nodes], moves, zoom, walls = np.split(x, ends)
    variances, zoom_variance, wall_variance = preconditioner.variances
    poses = poses.updated(moves.reshape(views, 6), zoom.item(), variances, zoom_variance)
    return grid, poses, nearness.updated(walls, wall_variance) if has_walls else nearness


def _uneven_inverse(per_wall: scipy.sparse.csr_array, prior: np.ndarray) -> np.ndarray:
    """The inverse of the walls' own block, but for their mean, which is solved together with the surface."""
    inverse = np.linalg.inv((per_wall.T @ per_wall).toarray() + prior)
    return inverse - inverse.mean(0) - inverse.mean(1, keepdims=True) + inverse.mean()


def _preconditioner(rows: Rows, prior: Prior, poses: Poses, wall_doubt: float, rounding: float) -> Preconditioner:
    try:
        return Preconditioner(rows, prior.skyline, prior.stiffness, poses, wall_doubt, rounding)
    except np.linalg.LinAlgError:
        if rounding > 0.1:
            raise
        return _preconditioner(rows, prior, poses, wall_doubt, 10 * rounding)
