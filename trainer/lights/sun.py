"""A sun that the frames clipped or never showed, from the step in brightness at the edge of the object's shadow."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import null_space

from ...formats.colour import LUMINANCE
from ...formats.sphere import unit
from ..align.estimate import Scene
from ..model import cubemap
from ..model.surroundings import ground_share
from .outline import Caster
from .shadow import LOWEST, Bearing, GroundMap, Shadow, fit_shadow, likeliest_light
from .skylight import Flux, skylight

GROUND_SIZE = 256  # of the cube face on which the shadow is looked for
SEARCH_SIZE = 32  # of that whose nodes are the candidates, 3 degrees apart
CORE = np.radians(4)  # radius of the part of the map whose light counts as the sun's
GLARE = np.radians(15)  # radius within which clipped directions are taken for its glare
SUN_RADIUS = np.radians(0.27)  # of the disc that is added

# What it takes to believe in a shadow.
LEAST_MATCHED = 0.67  # share of the outline; a checked cloth or a round mat can match half
MOST_ONE_SIDED = 0.85  # or else it may be one straight edge in the pattern
LEAST_SIGNIFICANCE = 5.5  # with no shadow, the best outline in a wood grain seldom reaches 4
WIDEST_SIGMA = np.radians(3)  # of the direction
LEAST_SHARE = 0.15  # of the light on open ground; less may be an error in the skylight

PAIRS = 64  # of points across the edge, at most, at which the skylight is traced
MOSTLY_CLIPPED = 0.25  # share of the lit ground or of the skylight, above which the sun is only a lower bound


@dataclass(frozen=True)
class Sun:
    direction: np.ndarray  # unit, towards it
    sigma: float  # radians, of that
    irradiance: np.ndarray  # RGB that the map lacks, on a surface that faces the sun
    share: float  # that this has of all the light on open ground
    is_lower_bound: bool  # the ground or the sky that it was measured against is clipped too

    def summary(self) -> dict[str, Any]:
        """As `report.json` holds it."""
        return {
            "direction": self.direction.astype(float).round(5).tolist(),
            "sigma_degrees": round(float(np.degrees(self.sigma)), 2),
            "irradiance": self.irradiance.astype(float).tolist(),
            "share": round(self.share, 3),
            "lower_bound": self.is_lower_bound,
        }


def infer_sun(scene: Scene, atlas: np.ndarray, visibility: np.ndarray, clipped: np.ndarray) -> Sun | None:
    """None unless the object casts a sharp shadow, from a direction in which the map lacks most of that light."""
    if not scene.surroundings.ground.any():
        return None
    stride = max((atlas.shape[1] - 1) // GROUND_SIZE, 1)
    radiance, visibility, clipped = (image[:, ::stride, ::stride] for image in (atlas, visibility, clipped))
    tones = np.log(radiance.clip(1e-9))
    is_ground = ground_share(scene.surroundings, cubemap.node_directions(tones.shape[1] - 1))
    tones[..., 3] = is_ground & (visibility[..., 0] > 0.5)
    ground = GroundMap(scene.surroundings.ground, tones)
    shadow = _find_shadow(scene, ground, visibility, clipped)
    return _missing_light(shadow, scene, atlas, clipped, ground.up) if shadow else None


def with_sun(atlas: np.ndarray, sun: Sun) -> np.ndarray:
    """The atlas with the sun's light in a disc of its true size, or as near to that as the texels allow."""
    size = atlas.shape[1] - 1
    grid = np.mgrid[-1:1:33j, -1:1:33j].reshape(2, -1).T
    disc = sun.direction + SUN_RADIUS * grid[np.hypot(*grid.T) <= 1] @ null_space(sun.direction[None]).T
    light = np.tile(np.append(sun.irradiance, 0) / len(disc), (len(disc), 1))
    return atlas + cubemap.scatter(disc, light, size) / cubemap.node_solid_angles(size)[..., None]


def _find_shadow(scene: Scene, ground: GroundMap, visibility: np.ndarray, clipped: np.ndarray) -> Shadow | None:
    """The light can only be where the map is clipped or cannot be trusted."""
    directions, areas = Flux.of(((clipped > 0.5) | (visibility < 0.5)).astype(np.float32)).gathered(SEARCH_SIZE).nodes
    candidates = directions[(areas[:, 0] > 0) & (directions @ ground.up > np.sin(LOWEST))]
    if not len(candidates):
        return None
    caster = Caster.of(scene.surface)
    start = likeliest_light(caster, ground, candidates)
    viewpoints = np.array([frame.camera.position for frame in scene.frames])
    shadow = fit_shadow(caster, ground, start, _glare(start, clipped), viewpoints)
    is_convincing = (
        shadow
        and shadow.matched > LEAST_MATCHED
        and shadow.significance > LEAST_SIGNIFICANCE
        and shadow.one_sided < MOST_ONE_SIDED
        and shadow.light.sigma < WIDEST_SIGMA
        and (candidates @ shadow.light.direction).max() > np.cos(CORE)
    )
    return shadow if is_convincing else None


def _glare(start: np.ndarray, clipped: np.ndarray) -> Bearing:
    """The middle of the clipped patch at `start`, which says the more the smaller that is."""
    directions, areas = Flux.of(clipped).nodes
    if not areas[directions @ start > np.cos(CORE)].any():
        return Bearing(start, GLARE)
    middle = start
    for _ in range(3):
        weights = areas[:, 0] * (directions @ middle > np.cos(GLARE))
        middle = unit(weights @ directions)
    radius = np.sqrt(2 * np.average(np.square(directions - middle).sum(1), weights=weights))
    return Bearing(middle, max(float(radius) / 4, SUN_RADIUS))


def _missing_light(shadow: Shadow, scene: Scene, atlas: np.ndarray, clipped: np.ndarray, up: np.ndarray) -> Sun | None:
    """Both sides of the edge have one albedo, so their ratio is that of sun and skylight to skylight alone."""
    direction = shadow.light.direction
    light = Flux.of(atlas)
    is_core = light.cosines(direction) > np.cos(CORE)
    held, sky = light.times(is_core).total(), light.times(~is_core)
    pairs = slice(None, None, 1 + len(shadow.ratio) // PAIRS)
    shaded, lit = (skylight(points[pairs], sky, atlas, scene) for points in (shadow.shaded, shadow.lit))
    weights = (shaded @ LUMINANCE) ** 2 + 1e-30  # the less that the object hides, the better the skylight is known
    on_ground = np.quantile(shadow.ratio[pairs] * shaded - lit, 0.5, 0, weights=weights, method="inverted_cdf")
    missing = (on_ground / (direction @ up) - held).clip(0)
    added = float(direction @ up * missing @ LUMINANCE)
    share = added / (added + light.illuminance(up))
    if share < LEAST_SHARE or missing @ LUMINANCE < held @ LUMINANCE:
        return None
    clipped_sky = sky.times(cubemap.sample(clipped, cubemap.node_directions(sky.size))[..., 0])
    shares = clipped_sky.illuminance(up) / sky.illuminance(up), cubemap.sample(clipped, shadow.lit)[:, 0].mean()
    return Sun(direction, shadow.light.sigma, missing, share, bool(max(shares) > MOSTLY_CLIPPED))
