"""Linearising the observations: one row of the Jacobian for each pixel, outline point and point of the surface."""

import math
from typing import NamedTuple

import numpy as np

from ...formats.sphere import unit
from ..compute.jit import inlined, kernel
from ..compute.threads import spread
from ..compute.vectors import Vector, along, dot, length, normalised, rejected, row_of, scaled, set_row
from ..model.hits import Hits, hit_adjoint
from ..model.sensor import Rays
from ..model.spline import SUPPORT, Field, clearance, grid_span, snap, trace_adjoint, value_and_gradient, write_row
from ..model.surface import Surface
from ..solver.jacobian import FusedRows

ON_SURFACE = 0.05  # cells, within which a point must snap to it
BISECTIONS = 11  # find the closest approach to a thousandth of a cell


class Rows(NamedTuple):
    """Residuals, observed less predicted, and how each prediction changes with what the model's parts give."""

    views: np.ndarray  # (N,)
    point: np.ndarray  # (N, 3), where the spline is read
    ray: np.ndarray  # (N, 3)
    residual: np.ndarray  # (N,); this and all that follows is weighted
    per_value: np.ndarray  # (N,), of the spline
    per_inverse_depth: np.ndarray  # (N,)
    per_log_gain: np.ndarray  # (N,)
    per_gradient: np.ndarray  # (N, 3), of the spline
    per_origin: np.ndarray  # (N, 3)
    per_ray: np.ndarray  # (N, 3)

    @classmethod
    def blank(cls, count: int) -> Rows:
        point, ray, *vectors = np.zeros((5, count, 3), np.float32)
        return cls(np.zeros(count, np.int32), point, ray, *np.zeros((4, count), np.float32), *vectors)

    def weighted(self, scales: np.ndarray | float) -> Rows:
        return Rows(*self[:3], *((array.T * np.asarray(scales, np.float32)).T for array in self[3:]))

    def fused(self, surface: Surface) -> FusedRows:
        first, spline = np.empty(len(self.views), np.int32), np.empty((len(self.views), SUPPORT), np.float32)
        spread(_spline_rows, len(first), surface.field, self, first, spline)
        return FusedRows(first, spline, self.views, spline[:, :0])


@kernel
def _spline_rows(start: int, stop: int, field: Field, rows: Rows, first: np.ndarray, spline: np.ndarray) -> None:
    for row in range(start, stop):
        point, per_gradient = row_of(rows.point, row), row_of(rows.per_gradient, row)
        first[row] = write_row(field, point, rows.per_value[row] * 1.0, per_gradient, spline, row)


def eikonal_rows(surface: Surface, points: np.ndarray) -> Rows:
    """The spline's gradient has length 1 near the surface. Any multiple has the same zero set, and a smaller one
    would cheat the smoothness prior."""
    rows = Rows.blank(len(points))
    gradients = surface.evaluate(points)[1]
    rows.point[:] = points
    rows.residual[:] = 1 - np.linalg.norm(gradients, axis=1)
    rows.per_gradient[:] = unit(gradients)
    return rows


def point_rows(surface: Surface, points: np.ndarray) -> Rows:
    """The surface passes through these points."""
    rows = Rows.blank(len(points))
    rows.point[:] = points
    rows.residual[:] = -surface.evaluate(points)[0]
    rows.per_value[:] = 1
    return rows


def reflection_rows(surface: Surface, hits: Hits, slopes: np.ndarray) -> Rows:
    """The geometric derivatives, given the (N, 3) gradients of the predictions by their directions in the map."""
    rows = Rows.blank(len(slopes))._replace(point=hits.point, ray=hits.ray)
    spread(_reflection_rows, len(slopes), surface.field, hits, slopes, rows)
    return rows


@kernel
def _reflection_rows(start: int, stop: int, field: Field, hits: Hits, slopes: np.ndarray, rows: Rows) -> None:
    for row in range(start, stop):
        per_ray, per_normal, per_point, rows.per_inverse_depth[row] = hit_adjoint(hits, row, row_of(slopes, row))
        if not hits.distance[row]:  # it passed the object by
            set_row(rows.per_origin, row, per_point)
            set_row(rows.per_ray, row, per_ray)
            continue
        point, ray = row_of(hits.point, row), row_of(hits.ray, row)
        rows.per_value[row], per_gradient, per_origin = trace_adjoint(field, point, ray, per_point, per_normal)
        set_row(rows.per_gradient, row, per_gradient)
        set_row(rows.per_origin, row, per_origin)
        set_row(rows.per_ray, row, along(per_ray, per_origin, hits.distance[row] * 1.0))


def outline_rows(surface: Surface, rays: Rays) -> Rows:
    """Rays through the outline graze the surface. In pixels; a ray that is far off has an infinite residual."""
    rows = Rows.blank(len(rays.origin))
    spread(_outline_rows, len(rays.origin), surface.field, rays, rows)
    return rows


@kernel
def _outline_rows(start: int, stop: int, field: Field, rays: Rays, rows: Rows) -> None:
    for row in range(start, stop):
        origin, ray = row_of(rays.origin, row), normalised(row_of(rays.direction, row))
        distance = _closest_approach(field, origin, ray)
        passing = along(origin, ray, max(distance, 0.0))
        point, value, gradient = snap(field, passing)  # on the surface, so rescaling the spline has no effect
        if distance <= 0 or abs(value) >= ON_SURFACE * field.cell * length(gradient):
            rows.residual[row] = math.inf
            continue
        pixels_per_radius = 1 / (distance * length(row_of(rays.across, row)))
        per_origin = scaled(rejected(normalised(gradient), ray), pixels_per_radius)
        rows.residual[row] = dot(along(point, passing, -1.0), normalised(gradient)) * pixels_per_radius
        rows.per_value[row] = pixels_per_radius / max(length(gradient), 0.1)
        set_row(rows.point, row, point)
        set_row(rows.ray, row, ray)
        set_row(rows.per_origin, row, per_origin)
        set_row(rows.per_ray, row, scaled(per_origin, distance))


@inlined
def _closest_approach(field: Field, origin: Vector, ray: Vector) -> float:
    """Where along a ray the spline is lowest, or -1 if it comes nowhere near."""
    stride = 0.7 * field.cell
    distance, far = grid_span(field, origin, ray)
    lowest = math.inf
    best = 0.5 * (distance + far)
    while distance < far:
        point = along(origin, ray, distance)
        free = clearance(field, point) - 2 * field.cell
        if free < field.cell:
            free = value_and_gradient(field, point)[0]
            lowest, best = (free, distance) if free < lowest else (lowest, best)
            free -= lowest
        distance += max(free, stride)
    low, high = best - stride, best + stride
    for _ in range(BISECTIONS):
        middle = 0.5 * (low + high)
        is_falling = dot(value_and_gradient(field, along(origin, ray, middle))[1], ray) < 0
        low, high = (middle, high) if is_falling else (low, middle)
    return 0.5 * (low + high) if lowest < math.inf else -1.0
