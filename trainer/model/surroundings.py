"""How far away the surroundings are, and so where in the map a ray that starts off centre ends.

The map is the view from the working frame's origin. `walls` is a coarse atlas of nearness: one over the distance from
there, in object radii. Zero is infinitely far.
"""

import math

import numpy as np

from ..compute.jit import inlined, kernel
from ..compute.threads import spread
from ..compute.vectors import Vector, along, dot, put_vector, scaled, vector_at
from . import cubemap

SIZE = 8  # cells along a cube face
FAR = np.zeros(cubemap.shape(SIZE), np.float32)
LEAST_COSINE = 0.3  # between a ray and its direction in the map; a wall any nearer than that would cut the object


@inlined
def map_direction(point: Vector, ray: Vector, nearness: float) -> Vector:
    """Where a unit ray leaves the sphere of that nearness, as a unit vector."""
    aside = scaled(along(point, ray, -dot(point, ray)), nearness)
    squared = dot(aside, aside)
    kept = min(squared, 1 - LEAST_COSINE**2)
    return along(scaled(ray, math.sqrt(1 - kept)), aside, math.sqrt(kept / (squared + 1e-30)))


@inlined
def nearness_along(walls: np.ndarray, point: Vector, ray: Vector) -> float:
    """Of the wall that a unit ray meets."""
    nearness = cubemap.channel(cubemap.look_up(walls, ray), 0)
    for _ in range(2 if nearness else 0):
        nearness = cubemap.channel(cubemap.look_up(walls, map_direction(point, ray, nearness)), 0)
    return nearness


@kernel
def _redirect(start: int, stop: int, walls: np.ndarray, rays: np.ndarray, directions: np.ndarray) -> None:
    for row in range(start, stop):
        point, ray = vector_at(rays, row, 0), vector_at(rays, row, 3)
        put_vector(directions, row, 0, map_direction(point, ray, nearness_along(walls, point, ray)))


def redirected(walls: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """The direction in the map of each of (N, 6) origins and unit directions."""
    directions = np.empty((len(rays), 3), np.float32)
    spread(_redirect, len(rays), walls, np.ascontiguousarray(rays, np.float32), directions)
    return directions
