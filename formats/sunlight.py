"""Splits the brightest region of an equirectangular map off as a distant lamp."""

from dataclasses import dataclass

import numpy as np

from .colour import LUMINANCE
from .errors import PanoLessError
from .sphere import equirect_directions, solid_angles, unit

CONE = np.radians(15)  # half-angle: holds a sun with its glare, or a lamp, and still acts as one direction
SKY_RING = np.radians(25)  # the sky between the cone and this angle says how bright the cone would be without its lamp
HEADROOM = 2.0  # times that sky's median, so that clouds and walls inside the cone keep their detail
SEARCH_ROWS = 64  # the brightest region is the block of this grid with the most light, never one noisy texel
MIN_SHARE = 0.01  # of the map's light; a weaker lamp casts no visible shadow


@dataclass(frozen=True)
class Sunlight:
    """The lamp equals what the map loses when, within `CONE` of `peak`, each channel is capped at `ceiling`."""

    peak: np.ndarray
    ceiling: np.ndarray  # RGB radiance
    direction: np.ndarray  # toward the lamp
    irradiance: np.ndarray  # RGB, on a surface that faces the lamp
    diameter: float  # radians, of the disc with the same spread


def find_sunlight(environment: np.ndarray, trusted: np.ndarray) -> Sunlight:
    """The brightest region of a (height, 2 * height, 3) map whose peak is among the `trusted` texels."""
    height = len(environment)
    directions = equirect_directions(height)
    areas = solid_angles(height)
    luminance = environment @ LUMINANCE
    block = max(height // SEARCH_ROWS, 1)
    starts = np.arange(0, 2 * height, block)
    candidates = luminance * trusted
    blocks = np.add.reduceat(np.add.reduceat(candidates, starts[starts < height], 0), starts, 1)
    top, left = block * np.array(np.unravel_index(blocks.argmax(), blocks.shape))
    within = np.s_[top : top + block, left : left + block]
    peak = directions[within].reshape(-1, 3)[candidates[within].argmax()]

    closeness = directions @ peak
    cone = closeness > np.cos(CONE)
    ceiling = HEADROOM * np.median(environment[~cone & (closeness > np.cos(SKY_RING))], 0)
    excess = (environment[cone] - ceiling).clip(0) * areas[cone, None]
    weights = excess @ LUMINANCE
    if not blocks.max() > 0 or not weights.sum() > MIN_SHARE * (luminance * areas).sum():
        raise PanoLessError("No seen part of this map is bright enough to stand for a sun.")
    direction = unit(weights @ directions[cone])
    cosines = directions[cone] @ direction
    spread = np.average(np.arccos(cosines.clip(-1, 1)) ** 2, weights=weights)
    return Sunlight(peak, ceiling, direction, cosines @ excess, float(2 * np.sqrt(2 * spread)))
