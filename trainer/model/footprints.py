"""Reading and writing the map over pixels' reflected footprints, each covered by a small grid of taps."""

import math
from typing import Any

import numpy as np

from ..compute.jit import inlined, kernel
from ..compute.lanes import fill, pack
from ..compute.threads import spread
from ..compute.vectors import Vector, along, length, put_vector, scaled, vector_at
from . import cubemap

TAPS_PER_RADIAN = 0.38  # for each texel along a cube face
# The step between 1 to 4 taps along one side of a footprint, as a share of it, that gives them a box's variance.
SPACINGS = np.array([0, *(1 / np.sqrt(np.arange(2, 5) ** 2 - 1))])


@inlined
def taps_of(table: np.ndarray, row: int, start: int, size: int) -> Any:
    """For the `Sight.patch` in a row from column `start`: the first tap, the steps between taps, and their counts."""
    across, down = vector_at(table, row, start + 3), vector_at(table, row, start + 6)
    columns = min(int(math.sqrt(length(across) * size * TAPS_PER_RADIAN)) + 1, len(SPACINGS))
    rows = min(int(math.sqrt(length(down) * size * TAPS_PER_RADIAN)) + 1, len(SPACINGS))
    across, down = scaled(across, SPACINGS[columns - 1]), scaled(down, SPACINGS[rows - 1])
    first = along(along(vector_at(table, row, start), across, 0.5 - 0.5 * columns), down, 0.5 - 0.5 * rows)
    return first, across, down, columns, rows


@inlined
def mean_over(atlas: np.ndarray, taps: Any) -> Vector:
    first, across, down, columns, rows = taps
    found = fill(0.0)
    for i in range(rows):
        for j in range(columns):
            found += cubemap.look_up(atlas, along(along(first, down, 1.0 * i), across, 1.0 * j))
    return cubemap.colour(found * (1 / (rows * columns)))


@inlined
def deposit_over(sums: np.ndarray, taps: Any, colour: Vector, weight: float) -> None:
    first, across, down, columns, rows = taps
    channels = pack((colour[0], colour[1], colour[2], 1.0)) * (weight / (rows * columns))
    for i in range(rows):
        for j in range(columns):
            cubemap.deposit(sums, along(along(first, down, 1.0 * i), across, 1.0 * j), channels)


@kernel
def _reflected_light(start: int, stop: int, atlas: np.ndarray, patches: np.ndarray, light: np.ndarray) -> None:
    for row in range(start, stop):
        put_vector(light, row, 0, mean_over(atlas, taps_of(patches, row, 0, atlas.shape[1] - 1)))


def reflected_light(atlas: np.ndarray, patches: np.ndarray) -> np.ndarray:
    """(N, 3), the map's mean over each footprint."""
    light = np.empty((len(patches), 3), np.float32)
    spread(_reflected_light, len(patches), np.ascontiguousarray(atlas), np.ascontiguousarray(patches), light)
    return light
