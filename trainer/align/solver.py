"""One Gauss-Newton step for the surface, the poses, the focal length and the walls, with the map eliminated."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import LinearOperator, cg

from ..compute.threads import accumulate, spread, together
from .nearness import NODES, Nearness
from .poses import Poses
from .preconditioner import Preconditioner
from .products import times_jacobian, times_transpose
from .rows import CAMERA_TERMS, Rows
from .skyline import Skyline

CG_STEPS = 12
ROUNDING = 3e-6  # about 30 times single precision's


@dataclass(frozen=True)
class Problem:
    rows: Rows
    skyline: Skyline
    bending: tuple[scipy.sparse.csr_array, np.ndarray]  # the prior's rows and residuals
    damping: float  # weight on each coefficient's change
    without_map: Callable[[np.ndarray], np.ndarray]  # removes from the rows' values what a change of map explains
    poses: Poses
    nearness: Nearness
    per_wall: scipy.sparse.csr_array  # the rows' Jacobian for the nearness


def solve(problem: Problem, views: int, longest: float) -> tuple[np.ndarray, Poses, Nearness]:
    """The change to the spline's coefficients, hardly any by more than `longest`, and the new poses and walls."""
    rows, unknown, count, poses = problem.rows, problem.skyline.unknown, problem.skyline.count, problem.poses
    (bending, bent), grid, nodes = problem.bending, np.zeros(unknown.shape, np.float32), np.empty(count, int)
    nodes[unknown[unknown >= 0]] = np.flatnonzero(unknown >= 0)
    per_wall, wall_prior, ends = problem.per_wall, problem.nearness.precision, [count, -len(NODES) - 1, -len(NODES)]
    stiffness, wall_inverse = together(
        lambda: bending.T.tocsr() @ bending + problem.damping * scipy.sparse.eye_array(count),
        lambda: _uneven_inverse(per_wall, wall_prior),
    )
    preconditioner = _preconditioner(problem, stiffness, ROUNDING)
    priors = np.append(np.tile(poses.precisions, views), poses.zoom_doubt**-2)
    offsets = np.append(poses.corrections, poses.zoom)

    def transposed(values: np.ndarray) -> np.ndarray:
        size, values = (grid.size + views * CAMERA_TERMS,), problem.without_map(values)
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
        held = stiffness @ shape, priors * np.append(moves, zoom), wall_prior @ walls
        return transposed(values + per_wall @ walls.astype(np.float32)) + np.concatenate(held)

    def preconditioned(pull: np.ndarray) -> np.ndarray:
        others, walls = np.split(pull, ends[-1:])
        step = preconditioner(np.append(others, walls.sum()))
        return np.append(step[:-1], step[-1] + wall_inverse @ walls)

    pull = np.concatenate([bending.T @ bent, -priors * offsets, -wall_prior @ problem.nearness.values])
    pull += transposed(rows.residual)
    system, inverse = (LinearOperator((len(pull),) * 2, f, dtype=float) for f in (normal_product, preconditioned))
    x, _ = cg(system, pull, M=inverse, maxiter=CG_STEPS, rtol=0)
    x *= min(1, longest / (np.quantile(np.abs(x[:count]), 0.98) + 1e-12))
    grid.flat[nodes], moves, zoom, walls = np.split(x, ends)
    variances, zoom_variance, wall_variance = preconditioner.variances
    poses = poses.updated(moves.reshape(views, 6), zoom.item(), variances, zoom_variance)
    return grid, poses, problem.nearness.updated(walls, wall_variance)


def _uneven_inverse(per_wall: scipy.sparse.csr_array, prior: np.ndarray) -> np.ndarray:
    """The inverse of the walls' own block, but for their mean, which is solved together with the surface."""
    inverse = np.linalg.inv((per_wall.T @ per_wall).toarray() + prior)
    return inverse - inverse.mean(0) - inverse.mean(1, keepdims=True) + inverse.mean()


def _preconditioner(problem: Problem, stiffness: scipy.sparse.csr_array, rounding: float) -> Preconditioner:
    try:
        return Preconditioner(problem.rows, problem.skyline, stiffness, problem.poses, problem.nearness.doubt, rounding)
    except np.linalg.LinAlgError:
        if rounding > 0.1:
            raise
        return _preconditioner(problem, stiffness, 10 * rounding)
