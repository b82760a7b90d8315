"""The whole model: the light that each pixel's ray brings to the sensor."""

import numpy as np

from .footprints import map_light
from .hits import cast
from .material import fresnel, outgoing
from .reflector import Appearance, Reflector
from .sensor import Rays

MOST_BOUNCES = 5


def shade(reflector: Reflector, seen: Appearance, atlas: np.ndarray) -> np.ndarray:
    """(N, 3). A ray that meets the object again finds the same reflectance there, and keeps its first footprint."""
    directions = seen.hits.direction.copy()
    throughput = np.ones_like(seen.reflectance)
    rows = np.flatnonzero(seen.hits.bounce > 0)
    last = seen.hits.take(rows)
    for _ in range(MOST_BOUNCES):
        if not (reflector.surface and len(rows)):
            break
        rays = Rays(last.point, last.leaving, last.across, last.down)
        last = cast(reflector.surface, rays, reflector.surroundings, 0.9 * last.bounce)
        met = np.flatnonzero(last.distance > 0)
        directions[rows[met]] = last.direction[met]
        throughput[rows[met]] *= fresnel(seen.reflectance[rows[met]], last.cosine[met, None], seen.dip)
        rows, last = rows[last.bounce > 0], last.take(np.flatnonzero(last.bounce > 0))
    light = throughput * map_light(atlas, seen.hits._replace(direction=directions))
    return outgoing(light, seen.reflectance, seen.diffuse, seen.hits.cosine[:, None], seen.dip)
