"""Each pixel's part in the normal equations of the surfels that drew it."""

import math
from typing import NamedTuple

import numpy as np

from ..compute.jit import inlined, kernel
from ..compute.vectors import Vector, along, dot, row_of, scaled, set_row
from ..model import cubemap
from ..model.footprints import CHANNEL_MIX, mean_over, tangents, taps_of
from ..model.hits import hit_adjoint
from ..model.material import incoming, outgoing, per_log_reflectance
from ..model.reflector import Appearance
from ..model.sensor import Reading

LEAST_NOISE = 0.03  # of a pixel's compressed value
SLOPE_NOISE = 0.3  # of the span over which the map's slope is taken: how far off a direction may be
OUTLIER = 2.0  # deviations at which a residual's weight is halved
COLUMNS = 19


class Terms(NamedTuple):
    """Weighted sums, as views of one (..., COLUMNS) table that the rasteriser carries to the surfels."""

    gradient: np.ndarray  # 3, by a tilt of the normal
    hessian: np.ndarray  # 6, its upper triangle
    weight: np.ndarray  # 1; this and the rest regress the error on the derivative by the log reflectance
    derivative: np.ndarray  # 3
    error: np.ndarray  # 3
    derivative_squares: np.ndarray  # 1
    products: np.ndarray  # 1
    error_squares: np.ndarray  # 1

    @classmethod
    def of(cls, table: np.ndarray) -> Terms:
        return cls(*np.split(table, [3, 9, 10, 13, 16, 17, 18], -1))


@inlined
def _pixel(seen: Appearance, reading: Reading, row: int, light: Vector) -> Vector:
    """What the sensor would read under that light."""
    reflectance, diffuse = row_of(seen.reflectance, row), row_of(seen.diffuse, row)
    cosine = seen.hits.cosine[row] * 1.0
    return (
        min(outgoing(light[0], reflectance[0], diffuse[0], cosine, seen.dip), reading.ceiling[row, 0]),
        min(outgoing(light[1], reflectance[1], diffuse[1], cosine, seen.dip), reading.ceiling[row, 1]),
        min(outgoing(light[2], reflectance[2], diffuse[2], cosine, seen.dip), reading.ceiling[row, 2]),
    )


@inlined
def _compressed(colour: Vector, toe: float) -> float:
    return math.log(dot(colour, (CHANNEL_MIX[0], CHANNEL_MIX[1], CHANNEL_MIX[2])) + toe)


@kernel
def pixel_terms(
    seen: Appearance,
    reading: Reading,  # no brighter than its ceiling
    confidence: float,
    atlas: np.ndarray,
    toe: float,
    reach: float,  # radians over which the map's slope is taken
    terms: Terms,  # out
) -> None:
    hits = seen.hits
    for row in range(len(hits.cosine)):
        observed = row_of(reading.light, row)
        predicted = _pixel(seen, reading, row, mean_over(atlas, taps_of(hits, row, atlas.shape[1] - 1)))
        direction = row_of(hits.direction, row)
        span = max(reach, 0.5 * hits.footprint[row])
        slope = (0.0, 0.0, 0.0)
        for tangent in tangents(direction):
            for shift in (span, -span):
                beside = cubemap.colour(cubemap.look_up(atlas, along(direction, tangent, shift)))
                slope = along(slope, tangent, _compressed(_pixel(seen, reading, row, beside), toe) / (2 * shift))
        residual = _compressed(observed, toe) - _compressed(predicted, toe)
        per_tilt = hit_adjoint(hits, row, slope)[1]
        variance = LEAST_NOISE**2 + (SLOPE_NOISE * span) ** 2 * dot(slope, slope) + (residual / OUTLIER) ** 2
        x, y, z = weighted = scaled(per_tilt, confidence / variance)
        set_row(terms.gradient, row, scaled(weighted, residual))
        set_row(terms.hessian, row, scaled(per_tilt, x))
        set_row(terms.hessian, row, (y * per_tilt[1], y * per_tilt[2], z * per_tilt[2]), 3)

        brightness = max(dot(observed, (1.0, 1.0, 1.0)), dot(predicted, (1.0, 1.0, 1.0))) / 3
        weight = terms.weight[row, 0] = confidence * (toe / (brightness + 4 * toe)) ** 2
        for band in range(3):
            reflectance, cosine = seen.reflectance[row, band] * 1.0, hits.cosine[row] * 1.0
            light = incoming(predicted[band], reflectance, seen.diffuse[row, band], cosine, seen.dip)
            derivative = per_log_reflectance(light, reflectance, cosine, seen.dip)
            error = observed[band] - predicted[band]
            terms.derivative[row, band] = weight * derivative
            terms.error[row, band] = weight * error
            terms.derivative_squares[row, 0] += weight * derivative * derivative
            terms.products[row, 0] += weight * derivative * error
            terms.error_squares[row, 0] += weight * error * error
