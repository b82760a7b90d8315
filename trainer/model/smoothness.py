"""The priors on the surface, which fill in what no view shows.

The spline's third differences are small, except at a few creases. Planes and quadrics cost nothing, so this neither
shrinks nor flattens the shape. But it carries a rim's curve on into a hollow, which no outline can ever contradict,
so hollows cost extra until reflections are sharp enough to decide.
"""

import itertools
import math
from functools import reduce

import numpy as np
import scipy.sparse

from ...formats.sphere import unit
from ..model.surface import Surface

BEND = 0.8  # cells of third difference that cost as much as one deviation of an observation; more costs only linearly
HOLLOW = 0.015  # the same for a hollow's curvature, in radians per cell
SHALLOW = 0.2  # radians per cell; a tighter hollow is one that the data insist on
FLAT = 0.08  # radians per cell of bulge
PAD = 2  # cells that a stencil reaches

Bending = tuple[scipy.sparse.csr_array, np.ndarray]  # weighted rows over the unknowns, and their residuals


def _stencils() -> list[tuple[np.ndarray, np.ndarray]]:
    """Offsets and factors of the ten third differences, scaled so that their squares' sum has no preferred axis."""
    stencils = []
    for orders in (orders for orders in itertools.product(range(4), repeat=3) if sum(orders) == 3):
        factors = reduce(np.multiply.outer, [np.diff(np.eye(order + 1), order, axis=0)[0] for order in orders])
        repeats = 6 / math.prod(map(math.factorial, orders))
        stencils.append((np.argwhere(factors) - np.array(orders) // 2, factors.ravel() * math.sqrt(repeats)))
    return stencils


def _centred(orders: np.ndarray) -> np.ndarray:
    """A derivative at a node, over its 27 neighbours."""
    return reduce(np.multiply.outer, np.array([[1 / 6, 4 / 6, 1 / 6], [-0.5, 0, 0.5], [1, -2, 1]])[orders]).ravel()


STENCILS = _stencils()
NEIGHBOURS = np.indices((3, 3, 3)).reshape(3, -1).T - 1
GRADIENT = np.array([_centred(axis) for axis in np.eye(3, dtype=int)])
HESSIAN = np.array([[_centred(one + other) for one in np.eye(3, dtype=int)] for other in np.eye(3, dtype=int)])


def smoothness_rows(surface: Surface, near: np.ndarray, unknown: np.ndarray, bend: float, hollows: bool) -> Bending:
    """Over the differences that lie wholly among the `near` coefficients. `hollows` adds their penalty."""
    near, unknown = np.pad(near, PAD), np.pad(unknown, PAD, constant_values=-1)
    coefficients = np.pad(surface.coefficients, PAD).ravel() / surface.cell
    strides = np.array([near.shape[1] * near.shape[2], near.shape[2], 1])
    centres = np.flatnonzero(near)
    centres = centres[(unknown.take(centres[:, None] + NEIGHBOURS[::2] @ strides) >= 0).any(1)]
    supports, factors, squares = [], [], 0
    for offsets, stencil in STENCILS:
        supports.append(nodes := centres[:, None] + offsets @ strides)
        factors.append(stencil * near.take(nodes).all(1, keepdims=True))
        squares += (coefficients[nodes] * factors[-1]).sum(1, keepdims=True) ** 2
    factors = [f / (bend * (1 + squares / bend**2) ** 0.25) for f in factors]
    if hollows:
        supports.append(centres[np.abs(coefficients[centres]) < 0.6][:, None] + NEIGHBOURS @ strides)
        factors.append(_hollowness(coefficients[supports[-1]]) / HOLLOW)
    residuals = np.concatenate([-(coefficients[nodes] * f).sum(1) for nodes, f in zip(supports, factors, strict=True)])
    if hollows:
        residuals[-len(supports[-1]) :].clip(0, out=residuals[-len(supports[-1]) :])  # a bulge gets no residual
    starts = np.cumsum(np.concatenate([[0], *(np.full(len(nodes), nodes.shape[1]) for nodes in supports)]))
    columns = unknown.take(np.concatenate([nodes.ravel() for nodes in supports]))
    values = np.concatenate([f.ravel() for f in factors]) / surface.cell * (columns >= 0)
    matrix = scipy.sparse.csr_array((values, columns.clip(0), starts), shape=(len(residuals), unknown.max() + 1))
    matrix.eliminate_zeros()
    return matrix, residuals


def _hollowness(neighbourhoods: np.ndarray) -> np.ndarray:
    """Factors that give the summed curvature along the surface, weighted to the nodes that are shallow hollows or
    are flat enough to become one. Creases and saddles are left to the outlines."""
    normals = unit(neighbourhoods @ GRADIENT.T)
    tangential = np.eye(3) - normals[:, :, None] * normals[:, None]
    curvature = tangential @ np.tensordot(neighbourhoods, HESSIAN, (1, 2)) @ tangential
    bulge = np.einsum("nii->n", curvature).clip(0)
    squares = np.square(curvature).sum((1, 2))
    return np.tensordot(tangential, HESSIAN) * (np.exp(-((bulge / FLAT) ** 2)) / (1 + squares / SHALLOW**2))[:, None]
