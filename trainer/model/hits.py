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
from .surroundings import CREW, FAR, End, Surroundings, direction_adjoint, direction_step, ray_end


class Hits(NamedTuple):
    """A row for each pixel; all zeros where its ray misses. A ray that sees the backdrop has no normal, and its
    point is the camera."""

    distance: np.ndarray  # (N,), from the camera
    cosine: np.ndarray  # (N,), between the normal and the way to the camera
    bounce: np.ndarray  # (N,), how far the reflected ray goes before it meets the object again; or `MISS`
    footprint: np.ndarray  # (N,), radians: the longer of `across` and `down`
    inverse_depth: np.ndarray  # (N,); this, `layer`, `direction` and `facing` are the ray's `End`
    layer: np.ndarray  # (N,)
    ray: np.ndarray  # (N, 3), from the camera
    point: np.ndarray  # (N, 3)
    normal: np.ndarray  # (N, 3)
    direction: np.ndarray  # (N, 3), in which the reflected ray ends in the map
    facing: np.ndarray  # (N, 3)
    across: np.ndarray  # (N, 3), the direction's change over the pixel's width
    down: np.ndarray  # (N, 3), and over its height

    @classmethod
    def blank(cls, count: int) -> Hits:
        return cls(*np.zeros((6, count), np.float32), *np.zeros((7, count, 3), np.float32))

    def take(self, rows: np.ndarray) -> Hits:
        return Hits(*(array.take(rows, 0) for array in self))

    @property
    def is_direct(self) -> np.ndarray:
        return (self.distance == 0) & (self.bounce < 0)

    @property
    def leaving(self) -> np.ndarray:
        """(N, 3), the reflected rays."""
        return np.stack(reflect(self.ray.T, self.normal.T), 1)

    @property
    def escapes(self) -> np.ndarray:
        """Whether the ray ends on something that is in the map."""
        return (self.bounce < 0) & (self.layer < CREW)


@inlined
def _store_end(hits: Hits, row: int, end: End) -> None:
    hits.inverse_depth[row], hits.layer[row] = end.inverse_depth, end.layer
    set_row(hits.direction, row, end.direction)
    set_row(hits.facing, row, end.facing)


@kernel
def _cast(start: int, stop: int, field: Field, surroundings: Surroundings, rays: Rays, hits: Hits) -> None:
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
        end = ray_end(surroundings, point, reflected)
        hits.distance[row] = distance
        hits.cosine[row] = max(0.0, -dot(ray, normal))
        hits.bounce[row] = trace_reflection(field, point, normal, reflected)
        set_row(hits.ray, row, ray)
        set_row(hits.point, row, point)
        set_row(hits.normal, row, normal)
        _store_end(hits, row, end)
        for over_pixel, out in ((rays.across, hits.across), (rays.down, hits.down)):
            ray_step = scaled(rejected(row_of(over_pixel, row), ray), 1 / ray_length)
            point_step, normal_step = hit_step(curvature, gradient, ray, distance, ray_step)
            step = direction_step(point, reflected, end, point_step, reflect_step(ray, normal, ray_step, normal_step))
            hits.footprint[row] = max(hits.footprint[row], length(step))
            set_row(out, row, step)


def cast(surface: Surface, rays: Rays, surroundings: Surroundings = FAR, depths: Any = 0.0, tilts: Any = 0.0) -> Hits:
    """The search starts at the (N,) `depths`, and the (N, 3) `tilts` are added to the normals."""
    hits = Hits.blank(len(rays.origin))
    hits.distance[:] = depths
    hits.normal[:] = tilts
    spread(_cast, len(rays.origin), surface.field, surroundings, rays, hits)
    return hits


@kernel
def _cast_past(start: int, stop: int, surroundings: Surroundings, rays: Rays, hits: Hits) -> None:
    for row in range(start, stop):
        origin, ray = row_of(rays.origin, row), normalised(row_of(rays.direction, row))
        end = ray_end(surroundings, origin, ray)
        hits.bounce[row], hits.cosine[row] = MISS, 1
        set_row(hits.ray, row, ray)
        set_row(hits.point, row, origin)
        _store_end(hits, row, end)
        for over_pixel, out in ((rays.across, hits.across), (rays.down, hits.down)):
            ray_step = scaled(rejected(row_of(over_pixel, row), ray), 1 / length(row_of(rays.direction, row)))
            step = direction_step(origin, ray, end, (0.0, 0.0, 0.0), ray_step)
            hits.footprint[row] = max(hits.footprint[row], length(step))
            set_row(out, row, step)


def cast_past(rays: Rays, surroundings: Surroundings) -> Hits:
    """For rays that pass the object by."""
    hits = Hits.blank(len(rays.origin))
    spread(_cast_past, len(rays.origin), surroundings, rays, hits)
    return hits


@inlined
def hit_adjoint(hits: Hits, row: int, slope: Vector) -> Any:
    """From a gradient by the direction in the map, those by the hit's ray, normal and point, and the inverse depth."""
    ray, point, normal = row_of(hits.ray, row), row_of(hits.point, row), row_of(hits.normal, row)
    reflected = reflect(ray, normal)
    end = End(row_of(hits.direction, row), row_of(hits.facing, row), hits.inverse_depth[row] * 1.0, 0)
    per_point, per_reflected, per_inverse_depth = direction_adjoint(point, reflected, end, slope)
    per_ray, per_normal = reflect_adjoint(ray, normal, per_reflected)
    return per_ray, per_normal, per_point, per_inverse_depth
