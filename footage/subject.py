"""Whether cameras and outlines agree that there is one object, and where."""

import cv2
import numpy as np

from ..formats.poses import MIN_VIEWS
from ..formats.sphere import nearest_point, unit
from .outlines import Outline
from .shots import Shot

STRAY = 0.5  # of the object's apparent radius; an outline this far from where the others put it is of something else


def agreeing(outlines: dict[Shot, Outline]) -> list[Shot]:
    """The shots whose outlines agree about where the object is and how large. Empty unless most of them do."""
    shots = [shot for shot, outline in outlines.items() if outline]
    if len(shots) < MIN_VIEWS:
        return []
    rays, spreads = map(np.array, zip(*(_cone(shot, outlines[shot]) for shot in shots), strict=True))
    positions, weights = np.array([shot.camera.position for shot in shots]), np.ones(len(shots))
    for _ in range(10):
        centre = nearest_point(positions, rays, weights)
        misses = np.linalg.norm(unit(centre - positions) - rays, axis=1) / spreads
        weights = 1 / (1 + (2 * misses / STRAY) ** 2)
    radii = np.linalg.norm(centre - positions, axis=1) * spreads
    agree = (misses < STRAY) & (np.abs(radii - np.median(radii)) <= STRAY * np.median(radii))
    return [shots[index] for index in np.flatnonzero(agree)] if agree.sum() >= max(MIN_VIEWS, len(shots) / 2) else []


def _cone(shot: Shot, outline: Outline) -> tuple[np.ndarray, float]:
    """The axis and half-angle of the narrowest cone around an outline."""
    points = np.random.default_rng(0).permutation(np.concatenate(outline))  # in order, the search takes cubic time
    centre, radius = cv2.minEnclosingCircle(points.astype(np.float32))
    return shot.camera.rays(np.array(centre)), radius / shot.camera.focal[0]
