"""Whether cameras and outlines agree that there is one object, and where."""

import numpy as np

from ..formats.poses import MIN_VIEWS
from ..formats.sphere import nearest_point, unit
from ..trainer.capture.placement import STRAY, enclosing_cone
from .outlines import Outline
from .shots import Shot

REWEIGHTINGS = 10  # of the robust triangulation, which settles in fewer


def agreeing(outlines: dict[Shot, Outline]) -> list[Shot]:
    """The shots whose outlines agree about where the object is and how large. Empty unless most of them do."""
    shots = [shot for shot, outline in outlines.items() if outline]
    if len(shots) < MIN_VIEWS:
        return []
    cones = [enclosing_cone(shot.camera, _shuffled_pixels(outlines[shot])) for shot in shots]
    rays, half_angles = map(np.array, zip(*cones, strict=True))
    positions = np.array([shot.camera.position for shot in shots])
    weights = np.ones(len(shots))
    for _ in range(REWEIGHTINGS):
        centre = nearest_point(positions, rays, weights)
        misses = np.linalg.norm(unit(centre - positions) - rays, axis=1) / half_angles
        weights = 1 / (1 + (2 * misses / STRAY) ** 2)
    radii = np.linalg.norm(centre - positions, axis=1) * np.sin(half_angles)
    agree = (misses < STRAY) & (np.abs(radii - np.median(radii)) <= STRAY * np.median(radii))
    return [shots[index] for index in np.flatnonzero(agree)] if agree.sum() >= max(MIN_VIEWS, len(shots) / 2) else []


def _shuffled_pixels(outline: Outline) -> np.ndarray:
    """On a dense polygon's points in order, OpenCV's enclosing circle takes cubic time."""
    return np.random.default_rng(0).permutation(np.concatenate(outline) - 0.5).astype(np.float32)
