"""Reading and writing the map over pixels' reflected footprints. A `patch` is a row of `Sight.patch`."""

import math
from typing import Any

import numpy as np

from .. import cubemap
from ..compute.jit import inlined, kernel
from ..compute.lanes import fill, pack
from ..compute.threads import spread
from ..compute.vectors import Vector, along, length, put_vector, scaled, vector_at

MOST_TAPS = 6  # along each side of a footprint
TAPS_PER_TEXEL = 0.8
DARK = 0.015  # linear value below which an 8-bit frame's rounding outweighs every other error
# Columns of a table of reflections, after the patch. CLIPPED has a bit for each channel.
RADIANCE, CLIPPED, COLUMNS = 9, 12, 13


@inlined
def _taps(patches: np.ndarray, row: int, size: int) -> Any:
    """The first of a grid of directions that covers the footprint, the steps between them, and their counts."""
    across, down = vector_at(patches, row, 3), vector_at(patches, row, 6)
    columns = min(int(length(across) * size * (TAPS_PER_TEXEL / 1.6)) + 1, MOST_TAPS)
    rows = min(int(length(down) * size * (TAPS_PER_TEXEL / 1.6)) + 1, MOST_TAPS)
    across, down = scaled(across, 1 / columns), scaled(down, 1 / rows)
    first = along(along(vector_at(patches, row, 0), across, 0.5 - 0.5 * columns), down, 0.5 - 0.5 * rows)
    return first, across, down, columns, rows


@inlined
def _mean(atlas: np.ndarray, taps: Any) -> Vector:
    first, across, down, columns, rows = taps
    found = fill(0.0)
    for i in range(rows):
        for j in range(columns):
            found += cubemap.look_up(atlas, along(along(first, down, 1.0 * i), across, 1.0 * j))
    colour = cubemap.channel(found, 0), cubemap.channel(found, 1), cubemap.channel(found, 2)
    return scaled(colour, 1 / (rows * columns))


@inlined
def _deposit(sums: np.ndarray, taps: Any, colour: Vector, weight: float) -> None:
    first, across, down, columns, rows = taps
    channels = pack((colour[0], colour[1], colour[2], 1.0)) * (weight / (rows * columns))
    for i in range(rows):
        for j in range(columns):
            cubemap.deposit(sums, along(along(first, down, 1.0 * i), across, 1.0 * j), channels)


@kernel
def _reflected_light(start: int, stop: int, atlas: np.ndarray, patches: np.ndarray, light: np.ndarray) -> None:
    for row in range(start, stop):
        put_vector(light, row, 0, _mean(atlas, _taps(patches, row, atlas.shape[1] - 1)))


def reflected_light(atlas: np.ndarray, patches: np.ndarray) -> np.ndarray:
    """(N, 3), the map's mean over each footprint."""
    light = np.empty((len(patches), 3), np.float32)
    spread(_reflected_light, len(patches), np.ascontiguousarray(atlas), np.ascontiguousarray(patches), light)
    return light


@inlined
def _exposure_weight(radiance: Vector, gain: float) -> float:
    """1 at the usual exposure; less for a darker frame, unless the light is bright enough for it."""
    square = (radiance[0] + radiance[1] + radiance[2]) ** 2 / 9
    return gain * gain * (square + DARK**2) / (square * gain * gain + DARK**2)


@kernel
def deposit_radiance(sums: np.ndarray, table: np.ndarray, weights: np.ndarray, gain: float, darkest: float) -> None:
    """Add weighted radiances. A clipped pixel hardly counts if a frame as dark as `darkest` may know better."""
    for row in range(len(table)):
        radiance = vector_at(table, row, RADIANCE)
        weight = weights[row] * _exposure_weight(radiance, gain)
        if table[row, CLIPPED] and gain > 2 * darkest:
            weight *= 0.01 * math.sqrt(darkest / gain)
        _deposit(sums, _taps(table, row, sums.shape[1] - 1), radiance, weight)


@kernel
def deposit_ratios(
    sums: np.ndarray,
    table: np.ndarray,
    weights: np.ndarray,
    gain: float,
    atlas: np.ndarray,
    toe: float,
    errors: np.ndarray,
) -> None:
    """Add weighted ratios of observed to predicted radiance, and note each pixel's error, from -1 to 1.

    A clipped channel only says that the light is at least that bright."""
    floor = 0.01 * toe
    for row in range(len(table)):
        taps = _taps(table, row, atlas.shape[1] - 1)
        predicted, observed, clipped = _mean(atlas, taps), vector_at(table, row, RADIANCE), int(table[row, CLIPPED])
        red = max(observed[0], predicted[0]) if clipped & 1 else observed[0]
        green = max(observed[1], predicted[1]) if clipped & 2 else observed[1]
        blue = max(observed[2], predicted[2]) if clipped & 4 else observed[2]
        seen, expected = red + green + blue, predicted[0] + predicted[1] + predicted[2]
        errors[row] = (seen - expected) / (seen + expected + 6 * toe / min(gain, 1.0))
        informative = ((observed[0] + observed[1] + observed[2] + floor) / (seen + floor)) ** 4
        ratios = (
            (red + floor) / (predicted[0] + floor),
            (green + floor) / (predicted[1] + floor),
            (blue + floor) / (predicted[2] + floor),
        )
        _deposit(sums, taps, ratios, weights[row] * informative * _exposure_weight(predicted, gain))
