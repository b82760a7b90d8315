"""The model's geometry: from pixels, by way of the reflector, to patches of the map; and its adjoint."""

from typing import Any, NamedTuple

import numpy as np

from ..compute.jit import inlined, kernel
from ..compute.threads import spread
from ..compute.vectors import Vector, along, dot, length, normalised, rejected, row_of, scaled, set_row
from .optics import reflect, reflect_adjoint, reflect_step
from .sensor import Rays
from .spline import MISS, Field, hessian, hit_step, trace, trace_reflection, value_and_gradient
from .surface import Surface
from .surroundings import FAR, direction_adjoint, direction_step, map_direction


class Hits(NamedTuple):
    """A row for each pixel; all zeros where its ray misses."""

    distance: np.ndarray  # (N,), from the camera
    cosine: np.ndarray  # (N,), between the normal and the way to the camera
    bounce: np.ndarray  # (N,), how far the reflected ray goes before it meets the object again; or `MISS`
    footprint: np.ndarray  # (N,), radians: the longer of `across` and `down`
    ray: np.ndarray  # (N, 3), from the camera
    point: np.ndarray  # (N, 3)
    normal: np.ndarray  # (N, 3)
    direction: np.ndarray  # (N, 3), in which the reflected ray ends in the map
    across: np.ndarray  # (N, 3), the direction's change over the pixel's width
    down: np.ndarray  # (N, 3), and over its height

    @classmethod
    def blank(cls, count: int) -> Hits:
        return cls(*np.zeros((4, count), np.float32), *np.zeros((6, count, 3), np.float32))

    def take(self, rows: np.ndarray) -> Hits:
        return Hits(*(array.take(rows, 0) for array in self))

    @property
    def escapes(self) -> np.ndarray:
        return self.bounce < 0


@kernel
def _cast(start: int, stop: int, field: Field, inverse_depths: np.ndarray, rays: Rays, hits: Hits) -> None:
    """`hits` comes with a depth to search from in `distance`, and a tilt of the normal in `normal`."""
    for row in range(start, stop):
        origin, ray = row_of(rays.origin, row), normalised(row_of(rays.direction, row))
        ray_length = length(row_of(rays.direction, row))
        distance = trace(field, origin, ray, hits.distance[row] * ray_length)
        if distance == MISS:
            hits.distance[row] = 0
            set_row(hits.normal, row, (0.0, 0.0, 0.0))
            continue
        point = along(origin, ray, distance)
        gradient = value_and_gradient(field, point)[1]
        curvature = hessian(field, point)
        normal = normalised(along(normalised(gradient), row_of(hits.normal, row), 1.0))
        reflected = reflect(ray, normal)
        end = map_direction(inverse_depths, point, reflected)
        hits.distance[row] = distance
        hits.cosine[row] = max(0.0, -dot(ray, normal))
        hits.bounce[row] = trace_reflection(field, point, normal, reflected)
        set_row(hits.ray, row, ray)
        set_row(hits.point, row, point)
        set_row(hits.normal, row, normal)
        set_row(hits.direction, row, end[0])
        for over_pixel, out in ((rays.across, hits.across), (rays.down, hits.down)):
            ray_step = scaled(rejected(row_of(over_pixel, row), ray), 1 / ray_length)
            point_step, normal_step = hit_step(curvature, gradient, ray, distance, ray_step)
            step = direction_step(point, reflected, end, point_step, reflect_step(ray, normal, ray_step, normal_step))
            hits.footprint[row] = max(hits.footprint[row], length(step))
            set_row(out, row, step)


def cast(surface: Surface, rays: Rays, inverse_depths: np.ndarray = FAR, depths: Any = 0.0, tilts: Any = 0.0) -> Hits:
    """The search starts at the (N,) `depths`, and the (N, 3) `tilts` are added to the normals."""
    hits = Hits.blank(len(rays.origin))
    hits.distance[:] = depths
    hits.normal[:] = tilts
    spread(_cast, len(rays.origin), surface.field, inverse_depths, rays, hits)
    return hits


@inlined
def hit_adjoint(hits: Hits, row: int, inverse_depths: np.ndarray, slope: Vector) -> Any:
    """From a gradient by the direction in the map, those by the hit's ray, normal and point, and the inverse depth."""
    ray, point, normal = row_of(hits.ray, row), row_of(hits.point, row), row_of(hits.normal, row)
    reflected = reflect(ray, normal)
    end = map_direction(inverse_depths, point, reflected)
    per_point, per_reflected, per_inverse_depth = direction_adjoint(point, reflected, end, slope)
    per_ray, per_normal = reflect_adjoint(ray, normal, per_reflected)
    return per_ray, per_normal, per_point, per_inverse_depth
