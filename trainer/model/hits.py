"""What a camera's pixels see of the smooth surface, and which patch of the map each reflects."""

from dataclasses import dataclass

import numpy as np

from ...formats.camera import Camera
from ..compute.jit import inlined, kernel
from ..compute.threads import spread
from ..compute.vectors import Vector, along, dot, length, normalised, put_vector, scaled, vector_at
from .optics import reflect
from .spline import MISS, Field, hessian, reflection_step, trace, trace_reflection, value_and_gradient
from .surface import Surface
from .surroundings import FAR, map_direction, nearness_along

# Columns of `Sight.table`.
DISTANCE, COSINE, BOUNCE, FOOTPRINT = range(4)
POINT, NORMAL, REFLECTED, STEP_X, STEP_Y, COLUMNS = range(4, 20, 3)


@dataclass(frozen=True)
class Sight:
    """A row for each pixel; all zeros where the ray misses."""

    table: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> Sight:
        return Sight(self.table.take(rows, 0))

    @property
    def distance(self) -> np.ndarray:
        return self.table[:, DISTANCE]

    @property
    def cosine(self) -> np.ndarray:
        """Between the normal and the way to the camera."""
        return self.table[:, COSINE]

    @property
    def bounce(self) -> np.ndarray:
        """How far the reflected ray goes before it meets the object again; negative if it never does."""
        return self.table[:, BOUNCE]

    @property
    def escapes(self) -> np.ndarray:
        return self.bounce < 0

    @property
    def footprint(self) -> np.ndarray:
        """The larger of the angles by which the reflected ray turns from one pixel to the next."""
        return self.table[:, FOOTPRINT]

    @property
    def normal(self) -> np.ndarray:
        return self.table[:, NORMAL : NORMAL + 3]

    @property
    def reflected(self) -> np.ndarray:
        """Where the reflected ray ends in the map; or, if it meets the object again, the ray itself."""
        return self.table[:, REFLECTED : REFLECTED + 3]

    @property
    def patch(self) -> np.ndarray:
        """(N, 9): the reflected ray, and its changes over a pixel's width and over its height."""
        return self.table[:, REFLECTED:]

    @property
    def point(self) -> np.ndarray:
        return self.table[:, POINT : POINT + 3]


def rig_of(cameras: list[Camera]) -> np.ndarray:
    """Cameras for kernels, a row each: the right, down and forward axes, position, focal lengths and centre."""
    return np.array([[*c.axes.T.ravel(), *c.position, *c.focal, *c.centre] for c in cameras])


@inlined
def camera_ray(rig: np.ndarray, view: int, x: float, y: float) -> tuple[Vector, Vector]:
    """The origin and unit direction of the ray through a position in pixels."""
    ray = along(vector_at(rig, view, 6), vector_at(rig, view, 0), (x - rig[view, 14]) / rig[view, 12])
    ray = along(ray, vector_at(rig, view, 3), (y - rig[view, 15]) / rig[view, 13])
    return vector_at(rig, view, 9), normalised(ray)


@kernel
def _look(
    start: int,
    stop: int,
    field: Field,
    walls: np.ndarray,
    rig: np.ndarray,
    views: np.ndarray,
    pixels: np.ndarray,
    hints: np.ndarray,
    pixel_size: float,
    table: np.ndarray,
) -> None:
    for row in range(start, stop):
        view = views[row]
        origin, ray = camera_ray(rig, view, pixels[row, 0] * 1.0, pixels[row, 1] * 1.0)
        ahead = dot(ray, vector_at(rig, view, 6))
        distance = trace(field, origin, ray, hints[row, 0] / ahead)
        if distance == MISS:
            continue
        point = along(origin, ray, distance)
        gradient, curvature = value_and_gradient(field, point)[1], hessian(field, point)
        normal = normalised(along(normalised(gradient), vector_at(hints, row, 1), 1.0))
        reflected = reflect(ray, normal)
        table[row, DISTANCE], table[row, COSINE] = distance, max(0.0, -dot(ray, normal))
        table[row, BOUNCE] = trace_reflection(field, point, normal, reflected)
        put_vector(table, row, POINT, point)
        put_vector(table, row, NORMAL, normal)
        nearness = nearness_along(walls, point, reflected) if table[row, BOUNCE] < 0 else 0.0
        direction = map_direction(point, reflected, nearness) if nearness else reflected
        put_vector(table, row, REFLECTED, direction)
        for axis in range(2):
            sideways = vector_at(rig, view, 3 * axis)
            ray_step = scaled(along(sideways, ray, -dot(sideways, ray)), pixel_size * ahead / rig[view, 12 + axis])
            slide, step = reflection_step(curvature, gradient, ray, distance, ray_step)
            if nearness:
                step = along(scaled(step, dot(along(direction, point, -nearness), reflected)), slide, nearness)
                step = along(step, reflected, -dot(step, direction) / dot(reflected, direction))
            put_vector(table, row, STEP_X + 3 * axis, step)
            table[row, FOOTPRINT] = max(table[row, FOOTPRINT], length(step))


def look(
    surface: Surface,
    rig: np.ndarray,
    views: np.ndarray,  # (N,), int32
    pixels: np.ndarray,  # (N, 2), float32 columns and rows
    hints: np.ndarray | None = None,  # (N, 4), float32: a depth to search from, and a correction to the normal
    pixel_size: float = 1.0,  # for the footprints
    walls: np.ndarray = FAR,
) -> Sight:
    table = np.zeros((len(pixels), COLUMNS), np.float32)
    hints = np.zeros((len(pixels), 4), np.float32) if hints is None else hints
    spread(_look, len(pixels), surface.field, walls, rig, views, pixels, hints, pixel_size, table)
    return Sight(table)


def pixel_centres(indices: np.ndarray, width: int) -> np.ndarray:
    """Flat pixel indices as (N, 2) float32 columns and rows."""
    return np.stack(np.divmod(indices, width)[::-1], 1).astype(np.float32) + np.float32(0.5)
