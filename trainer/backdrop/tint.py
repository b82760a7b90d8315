"""Comparing the backdrop with its own reflection, which tells the reflector's tint, and whether it is real."""

from dataclasses import replace

import numpy as np

from ..align.observations import clean_samples, draw_samples
from ..capture.frame import Frame
from ..model import cubemap
from ..model.footprints import reflected_light
from ..model.hits import look, rig_of
from ..model.material import CLEAR_COAT, DARKEST, Material
from ..model.surface import Surface
from .view import DirectView

SAMPLES, FEWEST = 150_000, 300  # pixels that are tried, and the fewest reflections of the backdrop that tell
LIKENESS = 0.6  # correlation with those, below which a backdrop is painted in, or moves with the camera
DISPUTED = 0.3  # share of it; the same, where nothing reflects it
WIDEST_FOOTPRINT = 0.15  # radians
STEEPEST = 0.2  # share of the reflections that set the tint; metals differ at grazing angles


def match_backdrop(
    direct: DirectView,
    material: Material,
    frames: list[Frame],
    surface: Surface,
    walls: np.ndarray,
    rim: float,
    rng: np.random.Generator,
) -> tuple[DirectView | None, Material]:
    """The backdrop, if it is real, and a material with which the reflections are as bright. Where the material is
    given, or is a clear coat, the backdrop gives way instead."""
    exposures = np.array([frame.exposure for frame in frames], np.float32)
    samples, colours = clean_samples(frames, draw_samples(frames, SAMPLES, rng), exposures, rim)
    sight = look(surface, rig_of([frame.camera for frame in frames]), samples.views, samples.pixels, walls=walls)
    known = cubemap.sample(direct.trust.visibility * (1 - direct.trust.clipped), sight.reflected)[:, 0] > 0.9
    both = np.flatnonzero(known & sight.escapes & (sight.footprint < WIDEST_FOOTPRINT))
    if len(both) < FEWEST:
        return (direct if direct.trust.disputed < DISPUTED else None), material
    sight, colours, light = sight[both], colours[both], reflected_light(direct.atlas, sight.patch[both])
    sides = np.array([light.sum(1), material.radiance(colours, sight).sum(1)])
    if not np.corrcoef(np.log(sides + 0.1 * sides.mean(1, keepdims=True) + 1e-12))[0, 1] > LIKENESS:
        return None, material
    telling = light.sum(1) >= np.quantile(light.sum(1), 0.3)
    telling &= sight.cosine >= np.quantile(sight.cosine[telling], 1 - STEEPEST)

    def excess(tried: Material) -> np.ndarray:
        return np.median(tried.radiance(colours, sight)[telling] / (light[telling] + 1e-12), 0)

    for _ in range(3 if material.source != "given" and material.reflectance.max() > CLEAR_COAT else 0):
        reflectance = (material.reflectance * excess(material)).clip(DARKEST, 1).astype(np.float32)
        material = replace(material, reflectance=reflectance, source="backdrop")
    return replace(direct, atlas=direct.atlas * np.append(excess(material), 1).astype(np.float32)), material
