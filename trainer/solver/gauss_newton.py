"""One Gauss-Newton step for a spline and any blocks of parameters, with one linear block eliminated."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import LinearOperator, cg

from .blocks import Block, Blocks
from .jacobian import Columns, FusedRows, Jacobian
from .preconditioner import Preconditioner
from .skyline import Skyline

CG_STEPS = 12
ROUNDINGS = 3e-6 * 10.0 ** np.arange(9)  # relative boosts of the diagonal, tried until Cholesky succeeds
LONGEST_STEP = 0.8  # cells, which all but 2 % of the coefficients keep to
CHANCE = 4.0  # times the error that a block would explain by fitting noise, which is discounted


@dataclass(frozen=True)
class System:
    """Weighted residuals, observed less predicted, and the predictions' Jacobian."""

    residual: np.ndarray  # (N,)
    rows: FusedRows
    columns: Columns  # a block that has none stays as it is
    eliminated: scipy.sparse.csr_array  # (N, any): orthonormal columns of the block that is refitted after each step
    observed: slice  # the rows that are not priors
    independent: int  # how many independent errors those hold

    def projected(self, values: np.ndarray) -> np.ndarray:
        """Without what the eliminated block explains: variable projection."""
        return values - self.eliminated @ (self.eliminated.T @ values)


@dataclass(frozen=True)
class SplinePrior:
    """The free coefficients, and the normal equations of their smoothness and damping."""

    skyline: Skyline
    stiffness: scipy.sparse.csr_array
    gradient: np.ndarray
    cell: float


def solve(system: System, prior: SplinePrior, blocks: Blocks, group: np.ndarray) -> tuple[np.ndarray, Blocks]:
    """The change to the spline's grid, and the new blocks. Views with the same `group` are near one another."""
    moving = {name: blocks[name] for name in system.columns}
    jacobian = Jacobian(system.rows, system.columns, moving, prior.skyline, len(group))
    is_coupled = any(block.value.ndim == 2 and not block.is_held for block in moving.values())
    for rounding in ROUNDINGS:
        with suppress(np.linalg.LinAlgError):
            preconditioner = Preconditioner(jacobian, prior.stiffness, moving, group * is_coupled, rounding)
            break
    precisions = {name: block.precision for name, block in moving.items()}
    count = prior.skyline.count

    def prior_product(x: np.ndarray) -> np.ndarray:
        product = np.append(prior.stiffness @ x[:count], x[count:])
        for name, places in jacobian.places.items():
            product[places] = x[places] @ precisions[name]
        return product

    def normal_product(x: np.ndarray) -> np.ndarray:
        return jacobian.transposed(system.projected(jacobian.times(x))) + prior_product(x)

    values = np.zeros(jacobian.size)
    is_held = np.zeros(jacobian.size, bool)
    for name, places in jacobian.places.items():
        values[places] = moving[name].value
        is_held[places] = moving[name].is_held
    residual = system.residual + jacobian.times(values * is_held)  # held blocks return to zero
    gradient = jacobian.transposed(system.projected(residual)) - prior_product(values * ~is_held)
    gradient[:count] += prior.gradient
    matrix, inverse = (LinearOperator((jacobian.size,) * 2, f, dtype=float) for f in (normal_product, preconditioner))
    step = np.where(is_held, -values, cg(matrix, gradient, M=inverse, maxiter=CG_STEPS, rtol=0)[0])
    left = system.projected(system.residual - jacobian.times(step))
    gradient = jacobian.transposed(left)
    share = min(1, LONGEST_STEP * prior.cell / (np.quantile(np.abs(step[:count]), 0.98) + 1e-12))
    squares = float(np.square(left[system.observed]).sum())
    for name, places in jacobian.places.items():
        block = replace(moving[name], value=values[places] + step[places])
        if name not in jacobian.sparse:
            block = _judged(block, preconditioner.information(name), gradient[places], squares, system.independent)
        moving[name] = replace(block, value=values[places] + share * step[places])
    return prior.skyline.on_grid(share * step), blocks | moving


def _judged(block: Block, information: np.ndarray, gradient: np.ndarray, squares: float, independent: int) -> Block:
    """Free or held, by how much of the squared error it explains once everything else has had its step."""
    explained, to_gain = block.explained(information, gradient)
    unexplained = max(squares - to_gain, 0)
    by_chance = unexplained * block.value.size / max(independent - block.value.size, 1)
    if block.prior.support(explained - CHANCE * by_chance, unexplained) > 0:
        return block.freed(information)
    return replace(block, sigma=None)
