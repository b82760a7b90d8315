"""One Gauss-Newton step for the surface, the poses and the focal length, with the map eliminated."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import LinearOperator, cg

from ..compute.threads import accumulate, spread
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


def solve(problem: Problem, views: int, longest: float) -> tuple[np.ndarray, Poses]:
    """The change to the spline's coefficients, hardly any by more than `longest`, and the new poses."""
    rows, unknown, count, poses = problem.rows, problem.skyline.unknown, problem.skyline.count, problem.poses
    (bending, bent), grid, nodes = problem.bending, np.zeros(unknown.shape, np.float32), np.empty(count, int)
    nodes[unknown[unknown >= 0]] = np.flatnonzero(unknown >= 0)
    stiffness = bending.T.tocsr() @ bending + problem.damping * scipy.sparse.eye_array(count)
    preconditioner = _preconditioner(problem, stiffness, ROUNDING)
    priors = np.append(np.tile(poses.precisions, views), poses.zoom_doubt**-2)
    offsets = np.append(poses.corrections, poses.zoom)

    def transposed(values: np.ndarray) -> np.ndarray:
        size = (grid.size + views * CAMERA_TERMS,)
        sums = accumulate(times_transpose, len(values), size, rows.jacobian, grid, problem.without_map(values))
        cameras = sums[grid.size :].reshape(views, CAMERA_TERMS)
        return np.concatenate([sums[nodes], cameras[:, :6].ravel(), [cameras[:, 6].sum()]], dtype=float)

    def normal_product(x: np.ndarray) -> np.ndarray:
        grid.flat[nodes] = x[:count]
        cameras = np.column_stack([x[count:-1].reshape(views, 6), np.full(views, x[-1])]).astype(np.float32)
        values = np.empty(len(rows.first), np.float32)
        spread(times_jacobian, len(values), rows.jacobian, grid, cameras, values)
        return transposed(values) + np.concatenate([stiffness @ x[:count], priors * x[count:]])

    pull = transposed(rows.residual) + np.concatenate([bending.T @ bent, -priors * offsets])
    system, inverse = (LinearOperator((len(pull),) * 2, f, dtype=float) for f in (normal_product, preconditioner))
    x, _ = cg(system, pull, M=inverse, maxiter=CG_STEPS, rtol=0)
    x *= min(1, longest / (np.quantile(np.abs(x[:count]), 0.98) + 1e-12))
    grid.flat[nodes] = x[:count]
    return grid, poses.updated(x[count:-1].reshape(views, 6), x[-1], *preconditioner.variances)


def _preconditioner(problem: Problem, stiffness: scipy.sparse.csr_array, rounding: float) -> Preconditioner:
    try:
        return Preconditioner(problem.rows, problem.skyline, stiffness, problem.poses, rounding)
    except np.linalg.LinAlgError:
        if rounding > 0.1:
            raise
        return _preconditioner(problem, stiffness, 10 * rounding)
