"""Reading and writing the map over pixels' reflected footprints, each covered by a small grid of taps."""

import math
from typing import Any

import numpy as np

from ..compute.jit import inlined, kernel
from ..compute.lanes import fill, pack
from ..compute.threads import spread
from ..compute.vectors import Vector, along, cross, length, normalised, row_of, scaled, set_row
from . import cubemap

TAPS_PER_RADIAN = 0.38  # for each texel along a cube face
# The step between 1 to 4 taps along one side of a footprint, as a share of it, that gives them a box's variance.
SPACINGS = np.array([0, *(1 / np.sqrt(np.arange(2, 5) ** 2 - 1))])
CHANNEL_MIX = np.array([0.3, 0.5, 0.2], np.float32)  # where pixels are compared as one value

Footprints = Any  # named tuples with the (N, 3) `direction`, `across` and `down` of `Hits`


@inlined
def taps_of(footprints: Footprints, row: int, size: int) -> Any:
    """The first tap, the steps between taps, and their counts."""
    across, down = row_of(footprints.across, row), row_of(footprints.down, row)
    columns = min(int(math.sqrt(length(across) * size * TAPS_PER_RADIAN)) + 1, len(SPACINGS))
    rows = min(int(math.sqrt(length(down) * size * TAPS_PER_RADIAN)) + 1, len(SPACINGS))
    across, down = scaled(across, SPACINGS[columns - 1]), scaled(down, SPACINGS[rows - 1])
    first = along(along(row_of(footprints.direction, row), across, 0.5 - 0.5 * columns), down, 0.5 - 0.5 * rows)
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
def _map_light(start: int, stop: int, atlas: np.ndarray, footprints: Footprints, light: np.ndarray) -> None:
    for row in range(start, stop):
        set_row(light, row, mean_over(atlas, taps_of(footprints, row, atlas.shape[1] - 1)))


def map_light(atlas: np.ndarray, footprints: Footprints) -> np.ndarray:
    """(N, 3), the map's mean over each footprint."""
    light = np.empty_like(footprints.direction)
    spread(_map_light, len(light), np.ascontiguousarray(atlas), footprints, light)
    return light


@inlined
def tangents(direction: Vector) -> tuple[Vector, Vector]:
    first = normalised(cross(direction, (0.0, 0.0, 1.0) if abs(direction[2]) < 0.9 else (1.0, 0.0, 0.0)))
    return first, cross(direction, first)


@kernel
def _map_slopes(start: int, stop: int, atlas: np.ndarray, directions: np.ndarray, slopes: np.ndarray) -> None:
    reach = 0.5 * cubemap.TEXEL / (atlas.shape[1] - 1)
    for row in range(start, stop):
        direction = row_of(directions, row)
        slope = (0.0, 0.0, 0.0)
        for tangent in tangents(direction):
            ahead = cubemap.look_up(atlas, along(direction, tangent, reach))
            behind = cubemap.look_up(atlas, along(direction, tangent, -reach))
            slope = along(slope, tangent, cubemap.channel(ahead - behind, 3) / (2 * reach))
        set_row(slopes, row, slope)


def map_slopes(atlas: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """(N, 3) gradients of channel 3, by differences over a texel, which are smoother than the bilinear slope."""
    slopes = np.empty_like(directions)
    spread(_map_slopes, len(slopes), atlas, directions, slopes)
    return slopes
