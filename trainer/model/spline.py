"""The reflector's surface inside kernels: evaluating the spline, tracing rays, and the derivatives of a hit."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..compute.jit import called, inlined
from ..compute.lanes import WIDTH, Lanes, lane, load, load_halves, pack, store, total
from ..compute.vectors import Vector, along, dot, length, rejected, scaled, times

SUPPORT = 64  # coefficients that reach a point
MISS = -1.0  # the distance of a ray that hits nothing
HIT_TOLERANCE = 2e-4  # cells
EDGE_ON = -1e-3  # cap on gradient . ray, so that a grazing hit never divides by zero

# The four basis functions of a cell, by rising power of the position in it; then their two derivatives.
_CUBICS = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6
_DERIVE = np.diag([1, 2, 3], 1)
_BASIS = np.tile(np.array([_CUBICS, _DERIVE @ _CUBICS, _DERIVE @ _DERIVE @ _CUBICS], np.float32), 2)


class Field(NamedTuple):
    """A `Surface` for kernels. The spline is negative inside the object, and roughly a distance."""

    grid: np.ndarray  # float32 coefficients
    origin: Vector  # where the first one is
    cell: float


@inlined
def _basis(fraction: float, order: int) -> Lanes:
    at = 4 * WIDTH * order
    high = load(_BASIS, at + 3 * WIDTH) * fraction + load(_BASIS, at + 2 * WIDTH)
    return (high * fraction + load(_BASIS, at + WIDTH)) * fraction + load(_BASIS, at)


@inlined
def locate(field: Field, point: Vector) -> tuple[int, Vector]:
    """The flat index of the first of the point's 4 x 4 x 4 coefficients, and its position within its cell."""
    grid, origin, cell = field
    x, y, z = scaled(along(point, origin, -1.0), 1 / cell)
    i = max(1, min(int(x), grid.shape[0] - 3))
    j = max(1, min(int(y), grid.shape[1] - 3))
    k = max(1, min(int(z), grid.shape[2] - 3))
    return ((i - 1) * grid.shape[1] + j - 1) * grid.shape[2] + k - 1, (x - i, y - j, z - k)


@inlined
def support_offsets(grid: np.ndarray, first: int, part: int) -> tuple[int, int]:
    """Where the two runs of four coefficients start that are the support's `part`-th eight."""
    offset = first + ((part >> 1) * grid.shape[1] + 2 * (part & 1)) * grid.shape[2]
    return offset, offset + grid.shape[2]


@inlined
def support_part(grid: np.ndarray, first: int, part: int) -> Lanes:
    one, other = support_offsets(grid, first, part)
    return load_halves(grid, one, other)


@inlined
def _sum_over_x(grid: np.ndarray, first: int, weights: Lanes) -> tuple[Lanes, Lanes]:
    low, high = support_part(grid, first, 0) * lane(weights, 0), support_part(grid, first, 1) * lane(weights, 0)
    for i in range(1, 4):
        low += support_part(grid, first, 2 * i) * lane(weights, i)
        high += support_part(grid, first, 2 * i + 1) * lane(weights, i)
    return low, high


@inlined
def _by_row(weights: Lanes) -> tuple[Lanes, Lanes]:
    return pack((lane(weights, 0), lane(weights, 1))), pack((lane(weights, 2), lane(weights, 3)))


@inlined
def _derivative(grid: np.ndarray, first: int, fraction: Vector, x_order: int, y_order: int, z_order: int) -> float:
    low, high = _sum_over_x(grid, first, _basis(fraction[0], x_order))
    low_weights, high_weights = _by_row(_basis(fraction[1], y_order))
    return total((low * low_weights + high * high_weights) * _basis(fraction[2], z_order))


@inlined
def value_and_gradient(field: Field, point: Vector) -> tuple[float, Vector]:
    grid = field.grid
    first, at = locate(field, point)
    x, y = _derivative(grid, first, at, 1, 0, 0), _derivative(grid, first, at, 0, 1, 0)
    return _derivative(grid, first, at, 0, 0, 0), scaled((x, y, _derivative(grid, first, at, 0, 0, 1)), 1 / field.cell)


@inlined
def hessian(field: Field, point: Vector) -> tuple[Vector, Vector, Vector]:
    grid = field.grid
    first, at = locate(field, point)
    scale = 1 / field.cell**2
    xx, xy = _derivative(grid, first, at, 2, 0, 0), _derivative(grid, first, at, 1, 1, 0)
    yy, yz = _derivative(grid, first, at, 0, 2, 0), _derivative(grid, first, at, 0, 1, 1)
    zz, xz = _derivative(grid, first, at, 0, 0, 2), _derivative(grid, first, at, 1, 0, 1)
    return scaled((xx, xy, xz), scale), scaled((xy, yy, yz), scale), scaled((xz, yz, zz), scale)


@inlined
def write_row(field: Field, point: Vector, per_value: float, per_gradient: Vector, rows: np.ndarray, row: int) -> int:
    """Store how `per_value * f + per_gradient . grad f` depends on each coefficient; return the first one's index."""
    first, (x, y, z) = locate(field, point)
    per_x, per_y, per_z = scaled(per_gradient, 1 / field.cell)
    plain_x, mixed_x = _basis(x, 0), _basis(x, 0) * per_value + _basis(x, 1) * per_x
    plain_y, slope_y = _by_row(_basis(y, 0)), _by_row(_basis(y, 1) * per_y)
    for half in range(2):
        plain = plain_y[half] * _basis(z, 0)
        mixed = slope_y[half] * _basis(z, 0) + plain_y[half] * _basis(z, 1) * per_z
        for i in range(4):
            store(rows, row * SUPPORT + (2 * i + half) * WIDTH, plain * lane(mixed_x, i) + mixed * lane(plain_x, i))
    return first


@called
def snap(field: Field, point: Vector) -> tuple[Vector, float, Vector]:
    """A nearby point on the surface, if a few Newton steps find one, and the value and gradient where they end."""
    for step in range(8):
        value, gradient = value_and_gradient(field, point)
        move = max(-0.7 * field.cell, min(value / length(gradient), 0.7 * field.cell))
        if abs(move) < HIT_TOLERANCE * field.cell or step == 7:
            break
        point = along(point, gradient, -move / length(gradient))
    return point, value, gradient


@inlined
def grid_span(field: Field, origin: Vector, ray: Vector) -> tuple[float, float]:
    """Where a ray enters and leaves the part of the grid that the spline covers."""
    near, far = 0.0, math.inf
    for axis in range(3):
        inverse = 1 / (ray[axis] + 1e-30)
        low = (field.origin[axis] + field.cell - origin[axis]) * inverse
        high = low + (field.grid.shape[axis] - 3) * field.cell * inverse
        near, far = max(near, min(low, high)), min(far, max(low, high))
    return near, far


@inlined
def clearance(field: Field, point: Vector) -> float:
    """A cheap distance within which there is no surface; not positive when it is near."""
    grid = field.grid
    return 0.9 * grid.flat[locate(field, point)[0] + (grid.shape[1] + 1) * grid.shape[2] + 1] - 1.5 * field.cell


@called
def trace(field: Field, origin: Vector, ray: Vector, start: float) -> float:
    """The distance to the first hit beyond `start`, or MISS: sphere tracing, finished by bracketed Newton steps."""
    cell = field.cell
    near, far = grid_span(field, origin, ray)
    distance = max(near, start)
    outside, inside = distance - 2 * cell, math.inf
    for _ in range(400):
        if not distance < far:
            break
        point = along(origin, ray, distance)
        free = clearance(field, point)
        if free > cell and inside == math.inf:
            outside = distance
            distance += free
            continue
        value, gradient = value_and_gradient(field, point)
        slope = dot(gradient, ray)
        newton = -value / slope if slope < 0 else math.inf
        if abs(newton) < 20 * HIT_TOLERANCE * cell:  # the error left after this step is quadratically smaller
            return distance + newton
        outside, inside = (distance, inside) if value > 0 else (outside, distance)
        if inside == math.inf:
            distance += min(newton, max(0.9 * value, 0.6 * cell))
        elif inside - outside < HIT_TOLERANCE * cell:
            return distance
        else:
            distance = distance + newton if outside < distance + newton < inside else 0.5 * (outside + inside)
    return MISS


@inlined
def trace_reflection(field: Field, point: Vector, normal: Vector, reflected: Vector) -> float:
    """The distance at which a reflected ray meets the object again, or MISS."""
    return trace(field, along(point, normal, 0.02 * field.cell), reflected, 0.5 * field.cell)


@inlined
def hit_step(curvature: Any, gradient: Vector, ray: Vector, distance: float, ray_step: Vector) -> tuple[Vector, Vector]:
    """How a hit and its normal change when the ray does by `ray_step`, given the `hessian` there."""
    slide = scaled(along(ray_step, ray, -dot(gradient, ray_step) / min(dot(gradient, ray), EDGE_ON)), distance)
    inverse_length = 1 / length(gradient)
    return slide, scaled(rejected(times(curvature, slide), scaled(gradient, inverse_length)), inverse_length)


@inlined
def trace_adjoint(field: Field, point: Vector, ray: Vector, per_point: Vector, per_normal: Vector) -> Any:
    """From gradients by a hit and its normal, those by the spline's value and gradient, and by the ray's origin."""
    gradient = value_and_gradient(field, point)[1]
    per_gradient = scaled(per_normal, 1 / length(gradient))
    per_point = along(per_point, times(hessian(field, point), per_gradient), 1.0)
    per_value = -dot(per_point, ray) / min(dot(gradient, ray), EDGE_ON)  # the hit slides along the ray
    return per_value, per_gradient, along(per_point, gradient, per_value)
