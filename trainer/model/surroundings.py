"""The surroundings: where in the map a ray that starts off centre ends.

The map is the view from the working frame's origin. A coarse atlas holds the inverse depth from there, in one over
object radii, so zero is infinitely far. Its blocks are its mean, and the relief about that mean.
"""

import math
from dataclasses import replace
from functools import cache

import numpy as np
import scipy.sparse

from ..compute.jit import inlined, kernel
from ..compute.threads import spread
from ..compute.vectors import Vector, along, dot, rejected, row_of, scaled, set_row
from ..solver.blocks import Block, Blocks, Prior
from . import cubemap

SIZE = 8  # cells along a cube face
FAR = np.zeros(cubemap.shape(SIZE), np.float32)
NODES, NODE_OF = np.unique(cubemap.owners(SIZE), return_inverse=True)  # a node that faces share counts once
INVERSE_DEPTH = Prior(sigma=(0.1,), evidence=0.002, coarsest_map=1, is_positive=True)
RELIEF = 0.15  # sigma between neighbouring nodes, as a share of the mean's sigma
LIMITS = (-0.05, 0.9)  # of a node; it may dip below 0, so that noise averages out
FARTHEST = 0.002  # surroundings beyond it shift no reflection by more than a texel
LEAST_COSINE = 0.3  # between a ray and its direction in the map; anything nearer than that would cut the object

End = tuple[Vector, float]  # a unit direction in the map, and the inverse depth there


@inlined
def _exit_direction(point: Vector, ray: Vector, inverse_depth: float) -> Vector:
    """Where a unit ray leaves the sphere of that inverse radius."""
    aside = scaled(rejected(point, ray), inverse_depth)
    squared = dot(aside, aside)
    kept = min(squared, 1 - LEAST_COSINE**2)
    return along(scaled(ray, math.sqrt(1 - kept)), aside, math.sqrt(kept / (squared + 1e-30)))


@inlined
def map_direction(inverse_depths: np.ndarray, point: Vector, ray: Vector) -> End:
    """Where a unit ray ends, by fixed-point iteration."""
    direction = ray
    for _ in range(3):
        inverse_depth = cubemap.channel(cubemap.look_up(inverse_depths, direction), 0)
        if not inverse_depth:
            return ray, 0.0
        direction = _exit_direction(point, ray, inverse_depth)
    return direction, inverse_depth


@inlined
def direction_step(point: Vector, ray: Vector, end: End, point_step: Vector, ray_step: Vector) -> Vector:
    """The differential of `map_direction`, which gave `end`, at a fixed inverse depth."""
    direction, inverse_depth = end
    step = along(scaled(ray_step, dot(along(direction, point, -inverse_depth), ray)), point_step, inverse_depth)
    return along(step, ray, -dot(step, direction) / dot(ray, direction))


@inlined
def direction_adjoint(point: Vector, ray: Vector, end: End, slope: Vector) -> tuple[Vector, Vector, float]:
    """Its transpose: from a gradient by the direction, those by the point, the ray and the inverse depth."""
    direction, inverse_depth = end
    per_end = along(slope, direction, -dot(slope, ray) / dot(direction, ray))
    per_ray = scaled(per_end, dot(along(direction, point, -inverse_depth), ray))
    return scaled(per_end, inverse_depth), per_ray, dot(per_end, point)


@kernel
def _redirect(start: int, stop: int, inverse_depths: np.ndarray, origins: np.ndarray, rays: np.ndarray) -> None:
    for row in range(start, stop):
        set_row(rays, row, map_direction(inverse_depths, row_of(origins, row), row_of(rays, row))[0])


def redirected(inverse_depths: np.ndarray, origins: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """`map_direction` for (N, 3) rays."""
    directions = np.array(rays, np.float32, order="C")
    spread(_redirect, len(rays), inverse_depths, origins, directions)
    return directions


@cache
def _relief_stiffness() -> np.ndarray:
    """The summed squares of the differences between neighbouring nodes, and of the nodes' sum, as a matrix."""
    grid = NODE_OF.reshape(FAR.shape[:3])
    eye = scipy.sparse.eye_array(len(NODES), format="csr")
    steps = (eye[nodes[:, 1:].ravel()] - eye[nodes[:, :-1].ravel()] for nodes in (grid, grid.swapaxes(1, 2)))
    return np.sum([(step.T @ step).toarray() for step in steps], 0) + 1e4


def blocks() -> Blocks:
    relief = Block(INVERSE_DEPTH, np.zeros(len(NODES)), stiffness=_relief_stiffness())
    return {"inverse depth": Block(INVERSE_DEPTH, np.zeros(1)), "relief": relief}


def tied(solved: Blocks) -> Blocks:
    """The relief is free as far as the mean is, and keeps every node within the limits."""
    mean, relief = solved["inverse depth"], solved["relief"]
    sigma = None if mean.sigma is None else RELIEF * mean.sigma.clip(max=INVERSE_DEPTH.sigma)
    value = (mean.value + relief.value).clip(*LIMITS) - mean.value
    return solved | {"relief": replace(relief, sigma=sigma, value=value)}


def atlas_of(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float32)[NODE_OF].repeat(4).reshape(FAR.shape)


def inverse_depths(solved: Blocks) -> np.ndarray:
    values = solved["inverse depth"].value + solved["relief"].value
    return atlas_of(values) if values.mean() > FARTHEST else FAR


def columns(solved: Blocks, directions: np.ndarray, per_inverse_depth: np.ndarray) -> dict:
    """The Jacobian of each block. The last rows end in these `directions`, and any before them nowhere."""
    found = {"inverse depth": per_inverse_depth[:, None]}
    if solved["relief"].is_held and not solved["relief"].value.any():
        return found
    shares = cubemap.interpolation_matrix(directions, SIZE)
    first = len(per_inverse_depth) - len(directions)
    entries = shares.data * per_inverse_depth[first:].repeat(4)
    parts = entries, NODE_OF[shares.indices], np.pad(shares.indptr, (first, 0))
    return found | {"relief": scipy.sparse.csr_array(parts, shape=(len(per_inverse_depth), len(NODES)))}
