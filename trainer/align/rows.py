"""Linearising the observations: one row of the Jacobian for each pixel, outline point and surface anchor."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..compute.jit import inlined, kernel
from ..compute.lanes import WIDTH
from ..compute.vectors import Vector, along, cross, dot, length, normalised, put_vector, scaled, times, vector_at
from ..model import cubemap
from ..model.hits import camera_ray
from ..model.optics import per_normal, reflect
from ..model.spline import SUPPORT, Field, clearance, grid_span, hessian, snap, value_and_gradient, write_row
from ..model.surroundings import map_direction, nearness_along

CAMERA_TERMS = 7  # turn about the world's axes, position, and `Poses.zoom`
NEARNESS = CAMERA_TERMS  # the lane after them


@dataclass(frozen=True)
class Rows:
    """How predictions depend on the unknowns. `residual` is observed less predicted. All are already weighted."""

    first: np.ndarray  # (N,), the first coefficient of each row's support
    shape: np.ndarray  # (N, SUPPORT)
    view: np.ndarray  # (N,)
    camera: np.ndarray  # (N, WIDTH): CAMERA_TERMS, and the nearness of the wall that is reflected
    residual: np.ndarray  # (N,)

    @classmethod
    def blank(cls, count: int) -> Rows:
        first, view = np.zeros((2, count), np.int32)
        shape, camera = np.empty((count, SUPPORT), np.float32), np.zeros((count, WIDTH), np.float32)
        return cls(first, shape, view, camera, np.zeros(count, np.float32))

    def __getitem__(self, part: slice) -> Rows:
        return Rows(self.first[part], self.shape[part], self.view[part], self.camera[part], self.residual[part])

    @property
    def jacobian(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        return self.first, self.shape, self.view, self.camera


@inlined
def _write_camera(jacobian: Any, row: int, rig: np.ndarray, ray: Vector, per_origin: Vector, per_ray: Vector) -> None:
    forward, origin = vector_at(rig, jacobian[2][row], 6), vector_at(rig, jacobian[2][row], 9)
    put_vector(jacobian[3], row, 0, cross(ray, per_ray))
    put_vector(jacobian[3], row, 3, per_origin)
    narrowing = scaled(along(forward, ray, -dot(ray, forward)), dot(ray, forward))
    jacobian[3][row, 6] = dot(narrowing, per_ray) + dot(origin, per_origin)


@inlined
def map_gradient(atlas: np.ndarray, direction: Vector) -> Vector:
    """Of channel 3, by differences over one texel, which vary more smoothly than the bilinear slope."""
    reach = 0.8 / (atlas.shape[1] - 1)
    first = normalised(cross(direction, (0.0, 0.0, 1.0) if abs(direction[2]) < 0.9 else (1.0, 0.0, 0.0)))
    gradient = (0.0, 0.0, 0.0)
    for tangent in (first, cross(direction, first)):
        ahead = cubemap.look_up(atlas, along(direction, tangent, reach))
        behind = cubemap.look_up(atlas, along(direction, tangent, -reach))
        gradient = along(gradient, tangent, cubemap.channel(ahead - behind, 3) / (2 * reach))
    return gradient


@kernel
def reflection_rows(
    start: int,
    stop: int,
    field: Field,
    walls: np.ndarray,
    rig: np.ndarray,
    pixels: np.ndarray,  # (N, 2)
    distances: np.ndarray,  # (N,), to the hit
    scales: np.ndarray,  # (N,), the square roots of the weights
    atlas: np.ndarray,
    jacobian: Any,  # out, but for the views
    slopes: np.ndarray,  # out, (N, 3): the map's gradient, weighted
) -> None:
    for row in range(start, stop):
        origin, ray = camera_ray(rig, jacobian[2][row], pixels[row, 0] * 1.0, pixels[row, 1] * 1.0)
        point = along(origin, ray, distances[row] * 1.0)
        gradient = value_and_gradient(field, point)[1]
        normal = normalised(gradient)
        reflected = reflect(ray, normal)
        nearness = nearness_along(walls, point, reflected)
        direction = map_direction(point, reflected, nearness)
        slope, cosine = scaled(map_gradient(atlas, direction), scales[row] * 1.0), dot(direction, reflected)
        put_vector(slopes, row, 0, slope)
        per_shift = along(slope, direction, -dot(slope, reflected) / cosine)  # of the ray's end, along the wall
        jacobian[3][row, NEARNESS] = dot(per_shift, point)
        slope = scaled(per_shift, cosine - nearness * dot(point, reflected))
        per_gradient = scaled(per_normal(ray, normal, slope), 1 / length(gradient))
        per_point = along(times(hessian(field, point), per_gradient), per_shift, nearness)
        per_value = -dot(per_point, ray) / min(dot(gradient, ray), -1e-3)  # the hit slides along the ray
        jacobian[0][row] = write_row(field, point, per_value, per_gradient, jacobian[1], row)
        per_origin = along(per_point, gradient, per_value)
        per_ray = along(reflect(slope, normal), per_origin, distances[row] * 1.0)
        _write_camera(jacobian, row, rig, ray, per_origin, per_ray)


@inlined
def _closest_approach(field: Field, origin: Vector, ray: Vector) -> float:
    """Where along a ray the spline is lowest."""
    cell, (distance, far) = field[2], grid_span(field, origin, ray)
    lowest, best = math.inf, 0.5 * (distance + far)
    while distance < far:
        point = along(origin, ray, distance)
        free = clearance(field, point) - 2 * cell
        if free < cell:
            free = value_and_gradient(field, point)[0]
            lowest, best = (free, distance) if free < lowest else (lowest, best)
            free -= lowest
        distance += max(free, 0.7 * cell)
    low, high = best - 0.7 * cell, best + 0.7 * cell
    for _ in range(11):
        middle = 0.5 * (low + high)
        falling = dot(value_and_gradient(field, along(origin, ray, middle))[1], ray) < 0
        low, high = (middle, high) if falling else (low, middle)
    return 0.5 * (low + high) if lowest < math.inf else -1.0


@kernel
def outline_rows(
    start: int, stop: int, field: Field, rig: np.ndarray, pixels: np.ndarray, jacobian: Any, residuals: np.ndarray
) -> None:
    """Rays through the outline graze the surface. Unweighted, in pixels; a ray that is far off gets a row of zeros."""
    for row in range(start, stop):
        view = jacobian[2][row]
        origin, ray = camera_ray(rig, view, pixels[row, 0] * 1.0, pixels[row, 1] * 1.0)
        distance = _closest_approach(field, origin, ray)
        passing = along(origin, ray, max(distance, 0.0))
        point, value, gradient = snap(field, passing)  # linearised there, a steeper or flatter spline gains nothing
        normal, found = normalised(gradient), distance > 0 and abs(value) < 0.05 * field[2] * length(gradient)
        per_gap = rig[view, 12] / distance if found else 0.0
        gap = dot(along(passing, point, -1.0), normal) * per_gap
        residuals[row] = -gap if found else math.inf
        per_value = per_gap / max(length(gradient), 0.1)
        jacobian[0][row] = write_row(field, point, per_value, (0.0, 0.0, 0.0), jacobian[1], row)
        sideways = scaled(along(normal, ray, -dot(normal, ray)), per_gap)
        _write_camera(jacobian, row, rig, ray, along(sideways, ray, gap / distance), scaled(sideways, distance))
        jacobian[3][row, 6] += gap  # the gap is in pixels, and a longer lens has more of them


@kernel
def anchor_rows(
    start: int, stop: int, field: Field, points: np.ndarray, scale: float, jacobian: Any, residuals: np.ndarray
) -> None:
    """The spline's gradient has length 1 near the surface. Any multiple has the same zero set, and a smaller one
    would cheat the smoothness prior."""
    for row in range(start, stop):
        point = vector_at(points, row, 0)
        gradient = value_and_gradient(field, point)[1]
        residuals[row] = scale * (1 - length(gradient))
        jacobian[0][row] = write_row(field, point, 0.0, scaled(normalised(gradient), scale), jacobian[1], row)


@kernel
def pin_rows(
    start: int, stop: int, field: Field, points: np.ndarray, scale: float, jacobian: Any, residuals: np.ndarray
) -> None:
    """The surface passes through these points."""
    for row in range(start, stop):
        point = vector_at(points, row, 0)
        residuals[row] = -scale * value_and_gradient(field, point)[0]
        jacobian[0][row] = write_row(field, point, scale, (0.0, 0.0, 0.0), jacobian[1], row)
