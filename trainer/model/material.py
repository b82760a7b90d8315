"""What the object is made of, as a whole: its head-on reflectance, and diffuse light that varies with the normal.

One reflection cannot tell a dark mirror from a dim room. But every material reflects fully at grazing angles, so a
direction that is seen both head on and obliquely shows how far below full the head-on reflectance is.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import minimize_scalar

from ...parallel import each
from . import cubemap
from .hits import Sight
from .optics import GLASS_REFLECTANCE, fresnel

CELLS = 32  # along a cube face; within one, the light counts as constant
MOST_SAMPLES = 80_000
WIDEST_FOOTPRINT = 0.06  # radians
DARKEST = 0.02  # reflectance, that of water
WHITE = 0.88  # a higher reflectance changes too little with the angle to be told from 1
CLEAR_COAT = 0.1  # a lower one is no metal's; lacquers, glazes and glass differ by less than the measurement errs
PROBE = 0.65  # a reflectance that fits better than 1 whenever a much lower one does
TINT_EVIDENCE = 0.02  # share of the misfit that a reflectance below 1 must remove
DIFFUSE_EVIDENCE = 0.2  # and that diffuse light must
OUTLIER = 2.0  # times the median residual, at which a pixel's weight is halved


def _harmonics(normals: np.ndarray) -> np.ndarray:
    """Nine functions that span nearly all of any diffuse shading."""
    x, y, z = normals.T
    return np.stack([np.ones_like(x), x, y, z, x * y, y * z, z * x, x * x - y * y, z * z - 1 / 3], 1)


@dataclass(frozen=True)
class Material:
    reflectance: np.ndarray  # (3,)
    source: str  # of the reflectance: "given", "measured", "backdrop" or "assumed"
    shading: np.ndarray = field(default_factory=lambda: np.zeros((9, 3), np.float32))
    dip: float = 0.0  # of its Fresnel curve

    @classmethod
    def named(cls, reflectance: tuple[float, float, float] | None) -> Material:
        return cls(np.array(reflectance or (1, 1, 1), np.float32), "given" if reflectance else "assumed")

    @property
    def is_diffuse(self) -> bool:
        return bool(self.shading.any())

    def diffuse(self, normals: np.ndarray) -> np.ndarray:
        return (_harmonics(normals) @ self.shading).clip(0) if self.is_diffuse else np.zeros_like(normals)

    def radiance(self, colours: np.ndarray, sight: Sight) -> np.ndarray:
        """The light that must have arrived for these colours to leave."""
        mirrored = (colours - self.diffuse(sight.normal)).clip(0) if self.is_diffuse else colours
        if (self.reflectance == 1).all():
            return mirrored
        return mirrored / fresnel(self.reflectance, sight.cosine[:, None], self.dip)


class _Channel:
    """Weighted least squares for one colour channel, with the light in each cell of directions eliminated."""

    def __init__(self, values: np.ndarray, cosines: np.ndarray, harmonics: np.ndarray, cells: np.ndarray) -> None:
        self.values, self.cosines, self.harmonics, self.cells = values, cosines, harmonics, cells
        self.toe = max(0.25 * float(np.median(values)), 1e-3 * float(values.mean()), 1e-12)

    def fit(self, reflectance: float, diffuse: bool) -> tuple[float, np.ndarray]:
        """The robust misfit, by ratio, and the diffuse light's coefficients."""
        mirroring, shading = fresnel(reflectance, self.cosines), np.zeros(9)
        scales = 1 / (self.values + self.toe)
        for _ in range(2):
            lit = mirroring * scales
            norms = np.bincount(self.cells, lit * lit) + 1e-30
            columns = np.column_stack([self.values, self.harmonics] if diffuse else [self.values]).T * scales
            left = np.array([c - lit * (np.bincount(self.cells, lit * c) / norms).take(self.cells) for c in columns])
            if diffuse:
                ridge = 1e-4 * np.square(scales).sum() * np.eye(9)  # an even glow passes for a brighter map
                shading = np.linalg.solve(left[1:] @ left[1:].T + ridge, left[1:] @ left[0])
            errors = (left[0] - shading @ left[1:] if diffuse else left[0]) / scales
            level = np.maximum(self.values - errors, 0) + self.toe
            ratios = np.abs(np.log((self.values + self.toe) / level))
            scales = 1 / (level * np.hypot(1, ratios / (OUTLIER * np.median(ratios[::8]) + 1e-4)))
        return float(np.sqrt(ratios + 0.005).mean() ** 2), shading

    def best(self, diffuse: bool) -> tuple[float, float]:
        """The least misfit, and the reflectance that gives it."""
        bounds, options = (np.log(DARKEST), 0), {"xatol": 0.04}
        found = minimize_scalar(lambda x: self.fit(float(np.exp(x)), diffuse)[0], bounds=bounds, options=options)
        return found.fun, float(np.exp(found.x))


def measure_material(known: Material, colours: np.ndarray, sight: Sight) -> Material:
    """From unclipped linear `colours`, over their exposure. What the pixels do not clearly ask for is left out."""
    usable = np.flatnonzero(sight.escapes & (sight.footprint < WIDEST_FOOTPRINT))
    usable = usable[:: 1 + len(usable) // MOST_SAMPLES]
    if len(usable) < 2_000:
        return known
    sight, given = sight[usable], known.source == "given"
    cells = cubemap.cell_of(sight.reflected, CELLS)
    channels = [
        _Channel(band, sight.cosine.astype(float), _harmonics(sight.normal), cells)
        for band in colours[usable].T.astype(float)
    ]
    start = known.reflectance if given else np.ones(3)

    def is_plain(channel: _Channel) -> bool:
        return channel.fit(PROBE, True)[0] > (1 - TINT_EVIDENCE / 2) * channel.fit(1, False)[0]

    if not given and all(each(is_plain, channels)):
        return Material.named(None)

    def accounts(index: int) -> list[tuple[float, float]]:
        channel, plain = channels[index], float(start[index])
        fits = [(channel.fit(plain, d)[0], plain) if given else channel.best(d) for d in (False, True)]
        return [(channel.fit(plain, False)[0], plain), *fits]

    (plain, _), (tinted, tints), (glossy, coats) = np.transpose(each(accounts, range(3)), (1, 2, 0))
    diffuse = (glossy < (1 - DIFFUSE_EVIDENCE) * tinted).any()
    reflectance = (
        coats if diffuse else np.where((tinted < (1 - TINT_EVIDENCE) * plain).any() & (tints < WHITE), tints, start)
    )
    if not given and np.median(reflectance) < CLEAR_COAT:
        reflectance = np.full(3, GLASS_REFLECTANCE)
    shading = np.stack([channel.fit(r, diffuse)[1] for channel, r in zip(channels, reflectance, strict=True)], 1)
    source = "given" if given else "assumed" if (reflectance == 1).all() else "measured"
    return Material(reflectance.astype(np.float32), source, shading.astype(np.float32))
