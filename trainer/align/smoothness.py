"""The prior on the surface: the spline's third differences are small, except at a few creases.

Planes and quadrics cost nothing, so the prior fills in what no view shows without shrinking or flattening it.
"""

import itertools
import math
from functools import reduce

import numpy as np
import scipy.sparse

from ..surface.grid import Surface


def _stencils() -> list[tuple[np.ndarray, np.ndarray]]:
    """Offsets and factors of the ten third differences, scaled so that their squares' sum has no preferred axis."""
    stencils = []
    for orders in (orders for orders in itertools.product(range(4), repeat=3) if sum(orders) == 3):
        factors = reduce(np.multiply.outer, [np.diff(np.eye(order + 1), order, axis=0)[0] for order in orders])
        repeats = 6 / math.prod(map(math.factorial, orders))
        stencils.append((np.argwhere(factors) - np.array(orders) // 2, factors.ravel() * math.sqrt(repeats)))
    return stencils


STENCILS = _stencils()


def roughness(surface: Surface) -> np.ndarray:
    """Like the grid: the size of the third differences, which is about the angle that a cell fails to follow."""
    padded, shape = np.pad(surface.coefficients / np.float32(surface.cell), 2, "edge"), surface.coefficients.shape
    squares = np.zeros(shape, np.float32)
    for offsets, factors in STENCILS:
        shifted = (padded[tuple(map(slice, 2 + offset, 2 + offset + shape))] for offset in offsets)
        squares += sum(np.float32(factor) * part for factor, part in zip(factors, shifted, strict=True)) ** 2
    return np.sqrt(squares)


def bending(
    surface: Surface, near: np.ndarray, unknown: np.ndarray, typical: float, crease: float
) -> tuple[scipy.sparse.csr_array, np.ndarray]:
    """Weighted rows over the unknowns, and their residuals, for the differences that lie wholly among the `near`
    coefficients. A difference of `typical` radians costs as much as one deviation of an observation; where they
    are larger than `crease`, the cost grows only linearly."""
    near, unknown = np.pad(near, 2), np.pad(unknown, 2, constant_values=-1)
    strides = np.array(unknown.strides) // unknown.itemsize
    centres, coefficients = np.flatnonzero(near), np.pad(surface.coefficients, 2).ravel() / surface.cell
    squares, parts = np.zeros(len(centres)), []
    for offsets, factors in STENCILS:
        nodes = centres[:, None] + offsets @ strides
        columns = unknown.ravel()[nodes]
        whole = near.ravel()[nodes].all(1)
        differences = coefficients[nodes] @ factors * whole
        squares += differences**2
        parts.append((np.flatnonzero(whole & (columns >= 0).any(1)), columns, factors, differences))
    scales = 1 / (typical * (1 + squares / crease**2) ** 0.25)
    blocks, residuals = [], []
    for rows, columns, factors, differences in parts:
        values = scales[rows, None] * factors / surface.cell * (columns[rows] >= 0)
        matrix = values.ravel(), columns[rows].clip(0).ravel(), np.arange(len(rows) + 1) * len(factors)
        blocks.append(scipy.sparse.csr_array(matrix, shape=(len(rows), unknown.max() + 1)))
        residuals.append(-scales[rows] * differences[rows])
    matrix = scipy.sparse.vstack(blocks, format="csr")
    matrix.eliminate_zeros()
    return matrix, np.concatenate(residuals)
