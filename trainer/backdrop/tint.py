"""Comparing the backdrop with its own reflection, which tells the reflector's tint, and whether it is real."""

from dataclasses import replace

import numpy as np

from ..align.estimate import Scene
from ..align.observations import draw_samples
from ..model import cubemap
from ..model.footprints import map_light
from ..model.material import CLEAR_COAT, DARKEST, Material
from .view import DirectView

SAMPLES = 150_000
FEWEST = 300  # reflections of the backdrop by which it is judged
LIKENESS = 0.4  # correlation with those; a painted-in backdrop has about 0, and a real one by a table 0.55
DISPUTED = 0.3  # share of it; the same, where nothing reflects it
WIDEST_FOOTPRINT = 0.15  # radians
DIPS = np.linspace(0, 0.5, 11)  # of the Fresnel curve
STEEPEST = 0.2  # share of the reflections that set the tint; metals differ at grazing angles


def match_backdrop(
    direct: DirectView, scene: Scene, rim: float, rng: np.random.Generator, dips: np.ndarray = DIPS
) -> tuple[DirectView | None, Material]:
    """The backdrop, if it is real, and a material with which the reflections are as bright. Where the material is
    given, or is a clear coat, the backdrop is scaled instead."""
    material = scene.material
    samples, colours = draw_samples(scene.frames, SAMPLES, rng).clean(scene.frames, rim)
    hits = scene.cast(samples)
    known = cubemap.sample(direct.trust.visibility * (1 - direct.trust.clipped), hits.direction)[:, 0] > 0.9
    both = np.flatnonzero(known & hits.escapes & (hits.footprint < WIDEST_FOOTPRINT))
    if len(both) < FEWEST:
        return (direct if direct.trust.disputed < DISPUTED else None), material
    hits, colours = hits.take(both), colours[both]
    light = map_light(direct.atlas, hits)
    sides = np.array([light.sum(1), material.incoming(colours, hits.normal, hits.cosine).sum(1)])
    if not np.corrcoef(np.log(sides + 0.1 * sides.mean(1, keepdims=True) + 1e-12))[0, 1] > LIKENESS:
        return None, material
    telling = light.sum(1) >= np.quantile(light.sum(1), 0.3)
    telling &= hits.cosine >= np.quantile(hits.cosine[telling], 1 - STEEPEST)

    def excess(tried: Material) -> np.ndarray:
        return np.median(tried.incoming(colours, hits.normal, hits.cosine)[telling] / (light[telling] + 1e-12), 0)

    def scatter(tried: Material) -> float:
        ratios = np.log(tried.incoming(colours, hits.normal, hits.cosine)[:, 1] / (light[:, 1] + 1e-12) + 1e-3)
        return float(np.abs(ratios - np.median(ratios)).mean())

    for _ in range(3 if material.source != "given" and material.reflectance.max() > CLEAR_COAT else 0):
        reflectance = (material.reflectance * excess(material)).clip(DARKEST, 1).astype(np.float32)
        material = replace(material, reflectance=reflectance, source="backdrop")
        material = min((replace(material, dip=float(dip)) for dip in dips), key=scatter)
    return replace(direct, atlas=direct.atlas * np.append(excess(material), 1).astype(np.float32)), material
