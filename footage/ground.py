"""The pixels that move with the ground."""

import cv2
import numpy as np

from ..trainer.backdrop.ground import LEAST_NOISE, PATTERN, Plane, blurred, neighbours
from .closeups import SIDE, WHOLLY_CLEAR, WINDOW, CloseUp
from .outlines import largest_component

SAMPLE_STRIDE = 16  # pixels between those whose median gives the exposure and the usual error
SURE_CORRELATION = 0.6  # between two views, at which a patch is surely ground
NEIGHBOUR_ANGLES = np.radians([6, 12, 22, 40])  # from a view to those that it is compared with
MISMATCH = 3.0  # times the ground's usual squared error, at which a pixel is as likely something else


def compare_with_ground(view: CloseUp, views: list[CloseUp], ground: Plane) -> tuple[np.ndarray, np.ndarray]:
    """Two masks of a view: how far the ground extends, and where it really shows."""
    votes, voters, correlation = np.zeros((3, SIDE, SIDE), np.float32)
    low = view.below(ground.normal)
    for other in neighbours(views, view, NEIGHBOUR_ANGLES):
        homography = ground.homography(view.camera, other.camera)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        tones, pattern, coverage = (
            cv2.warpPerspective(layer, homography, (SIDE, SIDE), flags=flags)
            for layer in (other.tones, other.pattern, other.clear.astype(np.float32))
        )
        clear = coverage > WHOLLY_CLEAR
        if not len(sample := np.flatnonzero(clear & low)[::SAMPLE_STRIDE]):
            continue
        difference = view.tones - tones
        difference -= np.median(difference.reshape(-1, 3)[sample], 0)  # of exposure and white balance
        error = np.square(difference) @ np.full(3, 1 / 3, np.float32)
        tolerance = MISMATCH * (np.median(error.ravel()[sample]) + LEAST_NOISE**2)
        votes += clear * (tolerance - error) / (tolerance + error)  # bounded, or a bright rim would spread
        voters += clear
        power = view.pattern**2 + pattern**2
        correlation += (clear & view.clear) * (2 * view.pattern * pattern - SURE_CORRELATION * power)
    extent = _convex_hull(largest_component(view.clear & (blurred(correlation, PATTERN) > 0)))
    return extent, extent & (blurred(votes / voters.clip(1), WINDOW) > 0)


def _convex_hull(mask: np.ndarray) -> np.ndarray:
    hull = np.zeros(mask.shape, np.uint8)
    if mask.any():
        cv2.fillConvexPoly(hull, cv2.convexHull(cv2.findNonZero(mask.view(np.uint8))), (1,))
    return hull > 0
