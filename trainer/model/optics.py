"""The image model that every stage shares, written so that it runs in kernels and on arrays and tensors.

pixel = exposure * (fresnel(reflectance, cosine) * map(reflect(view, normal)) + diffuse)
"""

from typing import Any

from ..compute.jit import inlined
from ..compute.vectors import Vector, along, dot, scaled

GLASS = 1.5  # refractive index of the clear coat whose Fresnel curve stands for every material's
GLASS_REFLECTANCE = ((GLASS - 1) / (GLASS + 1)) ** 2
STEEL_DIP = 0.38  # with it the curve follows Fresnel's equations for chromium and iron, which stay level to 80 degrees
DIP_PEAK = (1 / 7) * (6 / 7) ** 6


@inlined
def reflect(view: Vector, normal: Vector) -> Vector:
    return along(view, normal, -2 * dot(view, normal))


@inlined
def per_normal(view: Vector, normal: Vector, slope: Vector) -> Vector:
    """How the reflected light changes as the normal tilts, given the map's gradient at the reflected ray."""
    change = along(scaled(view, -2 * dot(slope, normal)), slope, -2 * dot(view, normal))
    return along(change, normal, -dot(change, normal))


@inlined
def fresnel(reflectance: Any, cosine: Any, dip: float = 0.0) -> Any:
    """From `reflectance` head on to 1 at grazing angles: exact for paint, and near Schlick's curve for metals.

    `dip` lowers the curve most at 82 degrees, as in Hoffman's "Fresnel Equations Considered Harmful" (2019)."""
    refracted = (GLASS * GLASS - 1 + cosine * cosine) ** 0.5
    across = (cosine - refracted) / (cosine + refracted)
    within = (GLASS * GLASS * cosine - refracted) / (GLASS * GLASS * cosine + refracted)
    rise = (0.5 * (across * across + within * within) - GLASS_REFLECTANCE) / (1 - GLASS_REFLECTANCE)
    rise = rise - dip * cosine * (1 - cosine) ** 6 / DIP_PEAK
    coating = reflectance / GLASS_REFLECTANCE
    grazing = 0.5 * (1 + coating - abs(1 - coating))  # 1, but less for matte parts
    return reflectance + (grazing - reflectance) * rise
