"""Finding the photographer: reflections that keep their colour at one bearing from the camera, not in the world."""

import numpy as np
from scipy import ndimage

from ..align.agreement import Tone, fit_map
from ..align.estimate import Scene
from ..align.observations import Samples, rays_of
from ..model.crew import SCALE, bearings
from ..model.footprints import CHANNEL_MIX
from ..model.hits import cast
from ..trust.consistency import GRID, matte_voxels, voxels_of

MAP_SIZE = 16
BEHIND = np.cos(np.radians(60))  # from the camera's axis, backwards
CAMERA = voxels_of(np.array([[0, 0, -SCALE]]))[0]  # its own bearing
FEWEST = 500  # reflections from there


def find_crew(scene: Scene, samples: Samples, rim: float) -> np.ndarray | None:
    """For `Frame.crew`."""
    hits = cast(scene.surface, rays_of(samples, scene.frames), scene.surroundings)
    usable = np.flatnonzero((hits.bounce < 0) & (samples.insets > rim))
    hits, samples = hits.take(usable), samples[usable]
    if len(usable) < FEWEST:
        return None
    light, ceiling = samples.read(scene.frames)
    radiance = scene.material.incoming(light, hits.normal, hits.cosine)
    observed = Tone.fitted(radiance[::4], float(ceiling.min())).compress(radiance)
    errors = fit_map(hits.direction, observed, np.ones(len(observed), np.float32), MAP_SIZE).errors
    values, errors, voxels = observed @ CHANNEL_MIX, errors @ CHANNEL_MIX, voxels_of(hits.point)
    is_behind = (hits.direction * hits.ray).sum(1) < -BEHIND
    rows = np.flatnonzero(is_behind & ~matte_voxels(voxels, values, errors)[voxels])
    if len(rows) < FEWEST:
        return None
    steady = matte_voxels(bearings(hits.direction[rows], scene.frames, samples.views[rows]), values[rows], errors[rows])
    if not steady[CAMERA]:
        return None
    parts = ndimage.label(steady.reshape((GRID,) * 3))[0].ravel()
    return ndimage.maximum_filter((parts == parts[CAMERA]).reshape((GRID,) * 3), 3).ravel()
