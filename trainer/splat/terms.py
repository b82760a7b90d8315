"""Each pixel's part in the normal equations of the surfels that drew it."""

import math

import numpy as np

from ..align.agreement import CHANNEL_MIX
from ..compute.jit import inlined, kernel
from ..compute.vectors import Vector, along, cross, dot, normalised, put_vector, scaled, vector_at
from ..fuse.reflections import reflects_surroundings
from ..model import cubemap
from ..model import hits as sight
from ..model.footprints import mean_over, taps_of
from ..model.optics import fresnel, per_normal

LEAST_NOISE = 0.03  # of a pixel's compressed value
# For a tilt: the pull (3) and the upper triangle of the stiffness (6). For a material, all weighted: 1, the mirrored
# light m (3), the error e (3), m . m, m . e and e . e.
PULL, STIFFNESS, WEIGHT, MIRRORED, ERROR, PRODUCTS, TERMS = 0, 3, 9, 10, 13, 16, 19


@inlined
def _pixel(light: Vector, mirroring: Vector, diffuse: Vector, ceiling: Vector) -> Vector:
    return (
        min(light[0] * mirroring[0] + diffuse[0], ceiling[0]),
        min(light[1] * mirroring[1] + diffuse[1], ceiling[1]),
        min(light[2] * mirroring[2] + diffuse[2], ceiling[2]),
    )


@inlined
def _compressed(colour: Vector, toe: float) -> float:
    return math.log(dot(colour, (CHANNEL_MIX[0] * 1.0, CHANNEL_MIX[1] * 1.0, CHANNEL_MIX[2] * 1.0)) + toe)


@kernel
def pixel_terms(
    sights: np.ndarray,
    material: np.ndarray,
    colours: np.ndarray,  # over the exposure, and no brighter than `ceiling`
    ceiling: Vector,
    trust: float,
    atlas: np.ndarray,
    toe: float,
    reach: float,  # radians over which the map's slope is taken
    terms: np.ndarray,  # out, zeroed
) -> None:
    for row in range(len(sights)):
        if not reflects_surroundings(sights, row):
            continue
        cosine, reflectance = sights[row, sight.COSINE] * 1.0, vector_at(material, row, 3)
        mirroring = fresnel(reflectance[0], cosine), fresnel(reflectance[1], cosine), fresnel(reflectance[2], cosine)
        diffuse, observed = vector_at(material, row, 0), vector_at(colours, row, 0)
        light = mean_over(atlas, taps_of(sights, row, sight.REFLECTED, atlas.shape[1] - 1))
        predicted = _pixel(light, mirroring, diffuse, ceiling)
        normal, reflected = vector_at(sights, row, sight.NORMAL), vector_at(sights, row, sight.REFLECTED)
        sideways = normalised(cross(reflected, along(normal, (1.0, 2.0, 3.0), 1e-4)))
        slope, span = (0.0, 0.0, 0.0), max(reach, 0.5 * sights[row, sight.FOOTPRINT])
        for tangent in (sideways, cross(reflected, sideways)):
            for shift in (span, -span):
                beside = cubemap.colour(cubemap.look_up(atlas, along(reflected, tangent, shift)))
                slope = along(
                    slope, tangent, _compressed(_pixel(beside, mirroring, diffuse, ceiling), toe) / (2 * shift)
                )
        residual = _compressed(observed, toe) - _compressed(predicted, toe)
        response = per_normal(along(reflected, normal, -2 * cosine), normal, slope)
        weighted = scaled(response, trust / (LEAST_NOISE**2 + (0.3 * span) ** 2 * dot(slope, slope) + residual**2 / 4))
        put_vector(terms, row, PULL, scaled(weighted, residual))
        put_vector(terms, row, STIFFNESS, scaled(weighted, response[0]))
        put_vector(
            terms, row, STIFFNESS + 3, (weighted[1] * response[1], weighted[1] * response[2], weighted[2] * response[2])
        )
        mirrored, error = along(predicted, diffuse, -1.0), along(observed, predicted, -1.0)
        brightness = max(dot(observed, (1.0, 1.0, 1.0)), dot(predicted, (1.0, 1.0, 1.0))) / 3
        weight = terms[row, WEIGHT] = trust * (toe / (brightness + 4 * toe)) ** 2
        put_vector(terms, row, MIRRORED, scaled(mirrored, weight))
        put_vector(terms, row, ERROR, scaled(error, weight))
        put_vector(
            terms, row, PRODUCTS, scaled((dot(mirrored, mirrored), dot(mirrored, error), dot(error, error)), weight)
        )
