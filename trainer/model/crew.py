"""The photographer, who moves with the camera and so is no part of the map."""

import numpy as np

from ..capture.frame import Frame
from ..trust.consistency import voxels_of
from .hits import Hits
from .surroundings import CREW

SCALE = 0.8  # a voxel spans about three degrees on a sphere of this radius


def bearings(directions: np.ndarray, frames: list[Frame], views: np.ndarray) -> np.ndarray:
    """A voxel for each of (N, 3) directions, taken in the axes of its view's camera."""
    axes = np.array([SCALE * frame.camera.axes for frame in frames], np.float32)
    return voxels_of(directions @ axes[0] if len(frames) == 1 else np.vecmat(directions, axes[views]))


def without_crew(hits: Hits, frames: list[Frame], views: np.ndarray) -> Hits:
    if (crew := frames[0].crew) is None:
        return hits
    return hits._replace(layer=np.where(crew[bearings(hits.direction, frames, views)], np.float32(CREW), hits.layer))
