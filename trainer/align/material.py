"""Measuring the material of the object as a whole: its head-on reflectance, and its diffuse light.

One reflection cannot tell a dark mirror from a dim room. But every material reflects fully at grazing angles, so a
direction that is seen both head on and obliquely shows how far below full the head-on reflectance is.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from ...parallel import each
from ..model import cubemap
from ..model.hits import Hits
from ..model.material import CLEAR_COAT, DARKEST, GLASS_REFLECTANCE, GLOW, TINT, Material, fresnel, harmonics

CELLS = 48  # along a cube face; within one, the light counts as constant
FEWEST_SAMPLES = 2_000
WIDEST_FOOTPRINT = 0.06  # radians
WHITE = 0.88  # a higher reflectance changes too little with the angle to be told from 1
PROBE = 0.65  # trial reflectance; if it fits no better than 1, the search is skipped
OUTLIER = 2.0  # times the median residual, at which a pixel's weight is halved
RIDGE = 3e-4  # on the diffuse light, since an even glow passes for a brighter map


class _Fit(NamedTuple):
    misfit: float  # robust, by ratio
    reflectance: float
    glow: np.ndarray


class _Channel:
    """Weighted least squares for one colour channel, with the light in each cell of directions eliminated."""

    def __init__(self, values: np.ndarray, hits: Hits) -> None:
        self.values = values.astype(float)
        self.cosines = hits.cosine.astype(float)
        self.columns = np.vstack([self.values, harmonics(hits.normal).T])
        self.cells = cubemap.cell_of(hits.direction, CELLS)
        self.toe = max(0.25 * float(np.median(values)), 1e-3 * float(values.mean()), 1e-12)

    def fit(self, reflectance: float, is_diffuse: bool, reweightings: int = 2) -> _Fit:
        per_light = fresnel(reflectance, self.cosines)
        scales = 1 / (self.values + self.toe)
        glow = np.zeros(9)
        for _ in range(reweightings):
            lit = per_light * scales
            norms = np.bincount(self.cells, lit * lit) + 1e-30
            columns = self.columns[: None if is_diffuse else 1] * scales
            left = np.array([c - lit * (np.bincount(self.cells, lit * c) / norms).take(self.cells) for c in columns])
            if is_diffuse:
                ridge = RIDGE * np.square(scales).sum() * np.eye(9)
                glow = np.linalg.solve(left[1:] @ left[1:].T + ridge, left[1:] @ left[0])
            errors = (left[0] - glow[: len(left) - 1] @ left[1:]) / scales
            level = np.maximum(self.values - errors, 0) + self.toe
            ratios = np.abs(np.log((self.values + self.toe) / level))
            scales = 1 / (level * np.hypot(1, ratios / (OUTLIER * np.median(ratios[::8]) + 1e-4)))
        return _Fit(float(np.sqrt(ratios + 0.005).mean() ** 2), reflectance, glow)

    def best(self, is_diffuse: bool) -> _Fit:
        def misfit(logarithm: float) -> float:
            return self.fit(float(np.exp(logarithm)), is_diffuse).misfit

        found = minimize_scalar(misfit, bounds=(np.log(DARKEST), 0), options={"xatol": 0.04})
        return _Fit(found.fun, float(np.exp(found.x)), np.zeros(9))


def measure_material(known: Material, light: np.ndarray, hits: Hits) -> Material:
    """From the unclipped (N, 3) `light` that the hits send to the cameras."""
    usable = np.flatnonzero(hits.escapes & (hits.footprint < WIDEST_FOOTPRINT))
    if len(usable) < FEWEST_SAMPLES:
        return known
    hits = hits.take(usable)
    channels = each(lambda values: _Channel(values, hits), light[usable].T)
    is_given = known.source == "given"
    start = known.reflectance.astype(float) if is_given else np.ones(3)

    def fits(is_diffuse: bool, reflectances: np.ndarray | None) -> tuple[np.ndarray, ...]:
        """The fields of `_Fit` for all three channels, at those reflectances or else at the best."""
        if reflectances is None:
            found = each(lambda channel: channel.best(is_diffuse), channels)
        else:
            found = each(lambda index: channels[index].fit(reflectances[index], is_diffuse), range(3))
        return tuple(map(np.array, zip(*found, strict=True)))

    plain = fits(False, start)[0]
    if not is_given and (fits(True, np.full(3, PROBE))[0] > (1 - TINT.evidence / 2) * plain).all():
        return Material.named(None)
    (tinted, tints, _), (glossy, coats, _) = (fits(one, start if is_given else None) for one in (False, True))
    is_diffuse = bool(GLOW.support(tinted - glossy, glossy).any())
    is_tinted = TINT.support(plain - tinted, tinted).any() & (tints < WHITE)
    reflectance = coats if is_diffuse else np.where(is_tinted, tints, start)
    if not is_given and np.median(reflectance) < CLEAR_COAT:
        reflectance = np.full(3, GLASS_REFLECTANCE)
    source = "given" if is_given else "assumed" if (reflectance == 1).all() else "measured"
    glow = [one.fit(value, is_diffuse, 4).glow for one, value in zip(channels, reflectance, strict=True)]
    return Material(reflectance.astype(np.float32), source, np.stack(glow, 1, dtype=np.float32))
