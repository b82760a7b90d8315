"""Surfels to screen space and gradients back, on the CPU. The `lens` is (focal x, focal y, centre x, centre y)."""

import math
from typing import Any

import numpy as np

from ..compute.jit import inlined, kernel
from ..compute.vectors import Vector, along, combined, cross, dot, row_of, scaled, set_row, times
from .layout import (
    AT_CENTRE,
    CENTRE,
    CHANNELS,
    CULLING_TILE,
    LEAST_VARIANCE,
    LOW_PASS,
    MIN_ALPHA,
    NEAR_PLANE,
    OPACITY,
    PER_X,
    PER_Y,
    REACH,
)

SLACK = 0.51  # pixels: half of one to reach its centre, and a little for rounding


@inlined
def quaternion_axes(w: Any, x: Any, y: Any, z: Any) -> tuple[Vector, Vector, Vector]:
    """Where a unit quaternion takes local X, Y and Z."""
    return (
        (1 - 2 * (y * y + z * z), 2 * (x * y + w * z), 2 * (x * z - w * y)),
        (2 * (x * y - w * z), 1 - 2 * (x * x + z * z), 2 * (y * z + w * x)),
        (2 * (x * z + w * y), 2 * (y * z - w * x), 1 - 2 * (x * x + y * y)),
    )


@inlined
def _placed(surfel: int, positions: Any, rotations: Any, scales: Any, view: Any, lens: Any) -> Any:
    """The surfel's unit quaternion and its inverse length, its world axes, the side that faces the camera, and the
    rows of the matrix that takes disc coordinates (u, v, 1) to homogeneous pixels."""
    w, imaginary = rotations[surfel, 0] * 1.0, row_of(rotations, surfel, 1)
    shrink = 1 / math.sqrt(w * w + dot(imaginary, imaginary) + 1e-30)
    w, imaginary = w * shrink, scaled(imaginary, shrink)
    axes = quaternion_axes(w, imaginary[0], imaginary[1], imaginary[2])
    offset = along(row_of(positions, surfel, 0), view[3], -1.0)
    spans = scaled(axes[0], scales[surfel, 0] * 1.0), scaled(axes[1], scales[surfel, 1] * 1.0), offset
    depth_row = times(spans, view[2])
    x_row = along(scaled(times(spans, view[0]), lens[0]), depth_row, lens[2])
    y_row = along(scaled(times(spans, view[1]), lens[1]), depth_row, lens[3])
    side = 1.0 if dot(axes[2], offset) < 0 else -1.0
    return (w, imaginary, shrink), axes, side, (x_row, y_row, depth_row)


@inlined
def _signed(row: Vector, radius_squared: float) -> Vector:
    return row[0] * radius_squared, row[1] * radius_squared, -row[2]


@inlined
def _extent(row: Vector, depth_row: Vector, radius_squared: float) -> tuple[float, float]:
    """Middle and half-width, along one screen axis, of the image of a circle on the disc."""
    inverse = 1 / dot(_signed(depth_row, radius_squared), depth_row)
    middle = dot(_signed(row, radius_squared), depth_row) * inverse
    return middle, math.sqrt(max(LEAST_VARIANCE, middle * middle - dot(_signed(row, radius_squared), row) * inverse))


@inlined
def _pixel_span(row: Vector, depth_row: Vector, cutoff: float, size: int) -> tuple[float, int, int, bool]:
    """Along one screen axis: the centre, the pixels that can pass MIN_ALPHA, and whether gsplat counts it in view."""
    centre, deviation = _extent(row, depth_row, 1.0)
    reach = np.ceil(REACH * deviation)
    if not (centre + reach > 0 and centre - reach < size):
        return centre, 0, 0, False
    low = max(0.0, np.floor((centre - reach) / CULLING_TILE) * CULLING_TILE)
    high = min(1.0 * size, np.ceil((centre + reach) / CULLING_TILE) * CULLING_TILE)
    if dot(_signed(depth_row, cutoff), depth_row) < 0:  # the cutoff circle is wholly in front of the camera
        middle, half = _extent(row, depth_row, cutoff)
        blur = math.sqrt(cutoff / LOW_PASS)
        low = max(low, np.ceil(min(middle - half, centre - blur) - SLACK))
        high = min(high, np.floor(max(middle + half, centre + blur) + SLACK))
    return centre, int(low), int(high), True


@kernel
def project(
    start: int,
    stop: int,
    positions: np.ndarray,
    rotations: np.ndarray,
    scales: np.ndarray,
    opacities: np.ndarray,
    features: np.ndarray,
    view: tuple[Vector, ...],  # the camera's right, down, forward and position
    lens: tuple[float, ...],
    size: tuple[int, int],  # width, height
    projected: np.ndarray,  # out, (N, CHANNELS + C + 4)
    bounds: np.ndarray,  # out, zeroed, (N, 4): left, right, top, bottom in pixels
    in_view: np.ndarray,  # out, zeroed, (N,)
) -> None:
    count = features.shape[1]
    for surfel in range(start, stop):
        _, axes, side, (x_row, y_row, depth_row) = _placed(surfel, positions, rotations, scales, view, lens)
        projected[surfel, -1] = depth_row[2]
        if not depth_row[2] > NEAR_PLANE:
            continue
        cutoff = 2 * math.log(max(1.0, opacities[surfel] / MIN_ALPHA))
        x, left, right, in_columns = _pixel_span(x_row, depth_row, cutoff, size[0])
        y, top, bottom, in_rows = _pixel_span(y_row, depth_row, cutoff, size[1])
        in_view[surfel] = in_columns and in_rows
        if left >= right or top >= bottom or cutoff == 0:
            continue
        bounds[surfel, 0], bounds[surfel, 1], bounds[surfel, 2], bounds[surfel, 3] = left, right, top, bottom
        projected[surfel, CENTRE], projected[surfel, CENTRE + 1] = x, y
        x_row = along(x_row, depth_row, -1.0 * projected[surfel, CENTRE])
        y_row = along(y_row, depth_row, -1.0 * projected[surfel, CENTRE + 1])
        set_row(projected, surfel, cross(y_row, depth_row), PER_X)
        set_row(projected, surfel, cross(depth_row, x_row), PER_Y)
        set_row(projected, surfel, cross(x_row, y_row), AT_CENTRE)
        projected[surfel, OPACITY] = opacities[surfel]
        for channel in range(count):
            projected[surfel, CHANNELS + channel] = features[surfel, channel]
        set_row(projected, surfel, scaled(axes[2], side), CHANNELS + count)


@inlined
def _row_gradients(gradient: Any, surfel: int, x_row: Vector, y_row: Vector, depth_row: Vector) -> Any:
    """From the gradient of a projected surfel to those of its matrix's rows."""
    signed_depth = _signed(depth_row, 1.0)
    inverse = 1 / dot(signed_depth, depth_row)
    x, y = dot(x_row, signed_depth) * inverse, dot(y_row, signed_depth) * inverse
    x_row, y_row = along(x_row, depth_row, -x), along(y_row, depth_row, -y)
    per_x, per_y = row_of(gradient, surfel, PER_X), row_of(gradient, surfel, PER_Y)
    at_centre = row_of(gradient, surfel, AT_CENTRE)
    to_x = along(cross(per_y, depth_row), cross(y_row, at_centre), 1.0)
    to_y = along(cross(depth_row, per_x), cross(at_centre, x_row), 1.0)
    to_depth = along(along(along(cross(x_row, per_y), cross(per_x, y_row), 1.0), to_x, -x), to_y, -y)
    by_x, by_y = gradient[surfel, CENTRE] * inverse, gradient[surfel, CENTRE + 1] * inverse
    by_centre = combined((x_row, y_row, depth_row), (by_x, by_y, -x * by_x - y * by_y))
    to_depth = along(to_depth, _signed(by_centre, 1.0), 1.0)
    to_depth = to_depth[0], to_depth[1], to_depth[2] + gradient[surfel, -1]
    return along(to_x, signed_depth, by_x), along(to_y, signed_depth, by_y), to_depth


@kernel
def project_backward(
    start: int,
    stop: int,
    positions: np.ndarray,
    rotations: np.ndarray,
    scales: np.ndarray,
    view: tuple[Vector, ...],
    lens: tuple[float, ...],
    first_slot: np.ndarray,  # (N + 1,)
    slots: np.ndarray,  # a surfel's gradient from each tile that it touches
    gradient: np.ndarray,  # out, zeroed, like `projected`
    pose_gradient: np.ndarray,  # out, zeroed, (N, 9): position, rotation, scale
) -> None:
    for surfel in range(start, stop):
        if first_slot[surfel] == first_slot[surfel + 1]:
            continue
        for slot in range(first_slot[surfel], first_slot[surfel + 1]):
            for column in range(slots.shape[1]):
                gradient[surfel, column] += slots[slot, column]
        (w, imaginary, shrink), axes, side, rows = _placed(surfel, positions, rotations, scales, view, lens)
        to_x, to_y, to_depth = _row_gradients(gradient, surfel, rows[0], rows[1], rows[2])
        pixel_axes = (
            along(scaled(view[0], lens[0]), view[2], lens[2]),
            along(scaled(view[1], lens[1]), view[2], lens[3]),
            view[2],
        )
        to_u = combined(pixel_axes, (to_x[0], to_y[0], to_depth[0]))
        to_v = combined(pixel_axes, (to_x[1], to_y[1], to_depth[1]))
        set_row(pose_gradient, surfel, combined(pixel_axes, (to_x[2], to_y[2], to_depth[2])))
        pose_gradient[surfel, 7], pose_gradient[surfel, 8] = dot(to_u, axes[0]), dot(to_v, axes[1])
        to_normal = row_of(gradient, surfel, gradient.shape[1] - 4)
        torques = cross(axes[0], to_u), cross(axes[1], to_v), cross(axes[2], to_normal)
        torque = scaled(combined(torques, (scales[surfel, 0] * 1.0, scales[surfel, 1] * 1.0, side)), 2 * shrink)
        pose_gradient[surfel, 3] = -dot(torque, imaginary)  # the quaternion product (0, torque) * rotation
        set_row(pose_gradient, surfel, along(cross(torque, imaginary), torque, w), 4)
