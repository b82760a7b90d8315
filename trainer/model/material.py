"""The material: the light that leaves the surface, given the light that arrives along the reflected ray.

The functions take one channel in kernels, and whole arrays outside them.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..compute.jit import inlined
from ..solver.blocks import Block, Blocks, Prior

GLASS = 1.5  # refractive index of the clear coat whose Fresnel curve stands for every material's
GLASS_REFLECTANCE = ((GLASS - 1) / (GLASS + 1)) ** 2
STEEL_DIP = 0.38  # with it the curve follows Fresnel's equations for chromium and iron, which stay level to 80 degrees
DIP_PEAK = (1 / 7) * (6 / 7) ** 6
DARKEST = 0.02  # reflectance, that of water
CLEAR_COAT = 0.1  # reflectance below which glass's is used: non-metals are too alike to tell apart

BRIGHTNESS = Prior(sigma=(0.3,), coarsest_map=1)  # log factor on the reflectance, which only a backdrop can tell
TINT = Prior(evidence=0.02)  # the whole object's reflectance, where that is not 1
GLOW = Prior(evidence=0.25)  # its diffuse light
PRINT = Prior(evidence=1 / 3)  # a surfel's own change to both


@inlined
def _rise(cosine: Any, dip: float) -> Any:
    """From 0 head on to 1 at grazing angles, as Fresnel's equations for glass go.

    `dip` lowers it most at 82 degrees, as in Hoffman's "Fresnel Equations Considered Harmful" (2019)."""
    refracted = np.sqrt(GLASS * GLASS - 1 + cosine * cosine)
    across = (cosine - refracted) / (cosine + refracted)
    within = (GLASS * GLASS * cosine - refracted) / (GLASS * GLASS * cosine + refracted)
    rise = (0.5 * (across * across + within * within) - GLASS_REFLECTANCE) / (1 - GLASS_REFLECTANCE)
    return rise - dip * cosine * (1 - cosine) ** 6 / DIP_PEAK if dip else rise


@inlined
def fresnel(reflectance: Any, cosine: Any, dip: float = 0.0) -> Any:
    """`reflectance` head on. At grazing angles it is 1, or less in proportion where there is less than a whole coat."""
    grazing = np.minimum(reflectance / GLASS_REFLECTANCE, 1.0)
    return reflectance + (grazing - reflectance) * _rise(cosine, dip)


@inlined
def outgoing(light: Any, reflectance: Any, diffuse: Any, cosine: Any, dip: float) -> Any:
    return fresnel(reflectance, cosine, dip) * light + diffuse


@inlined
def incoming(colour: Any, reflectance: Any, diffuse: Any, cosine: Any, dip: float) -> Any:
    """The inverse of `outgoing`."""
    return np.maximum(colour - diffuse, 0.0) / np.maximum(fresnel(reflectance, cosine, dip), 1e-3)


@inlined
def per_log_reflectance(light: Any, reflectance: Any, cosine: Any, dip: float) -> Any:
    """The derivative of `outgoing`. That by the diffuse light is 1."""
    return light * (fresnel(reflectance, cosine, dip) - (reflectance > GLASS_REFLECTANCE) * _rise(cosine, dip))


def blocks() -> Blocks:
    return {"reflectance": Block(BRIGHTNESS, np.zeros(1))}


def harmonics(normals: np.ndarray) -> np.ndarray:
    """Nine functions that span nearly all of any diffuse shading."""
    x, y, z = normals.T
    return np.stack([np.ones_like(x), x, y, z, x * y, y * z, z * x, x * x - y * y, z * z - 1 / 3], 1)


@dataclass(frozen=True)
class Material:
    """Of the object as a whole. Surfels start from it, and then have their own reflectance and diffuse light."""

    reflectance: np.ndarray  # (3,), head on
    source: str  # of the reflectance: "given", "measured", "backdrop" or "assumed"
    glow: np.ndarray = field(default_factory=lambda: np.zeros((9, 3), np.float32))  # coefficients of `harmonics`
    dip: float = 0.0

    @classmethod
    def named(cls, reflectance: tuple[float, float, float] | None) -> Material:
        return cls(np.array(reflectance or (1, 1, 1), np.float32), "given" if reflectance else "assumed")

    @property
    def is_diffuse(self) -> bool:
        return bool(self.glow.any())

    def corrected(self, solved: Blocks) -> Material:
        return replace(self, reflectance=self.reflectance * np.exp(solved["reflectance"].value, dtype=np.float32))

    def diffuse(self, normals: np.ndarray) -> np.ndarray:
        return (harmonics(normals) @ self.glow).clip(0) if self.is_diffuse else np.zeros_like(normals)

    def incoming(self, colours: np.ndarray, normals: np.ndarray, cosines: np.ndarray) -> np.ndarray:
        return incoming(colours, self.reflectance, self.diffuse(normals), cosines[:, None], self.dip)
