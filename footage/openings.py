"""Openings in the object, as under a handle: what the segmenter is unsure of, and moves with the backdrop."""

from collections.abc import Callable

import cv2
import numpy as np
from scipy import ndimage

from ..formats.sphere import unit
from ..parallel import each
from ..trainer.backdrop.ground import LEAST_NOISE, Plane, blurred, neighbours
from .closeups import SIDE, WHOLLY_CLEAR, WINDOW, CloseUp, closed, opened
from .outlines import Outline
from .voxels import silhouette, voters, votes, voxel_grid

PLANES = 40  # at which the backdrop is looked for, evenly spaced in inverse depth
NEAREST = 1.5  # object radii behind the centre, of the first
NEIGHBOUR_ANGLES = np.radians([8, 16, 28])  # far enough that the backdrop comes out from behind the object
LEAST_VIEWS = 2  # that must confirm an opening; one may match by chance
TOLERANCE = 5 * LEAST_NOISE  # of a tone; exposures vary, and the backdrop lies between the planes
QUORUM = 0.9  # share of the masks that must hold a voxel for it to block a view
LEAST_AREA = 0.01  # of the mask's
LEAST_UNSURE = 0.5  # share of an opening; a reflection may match the backdrop too, but the segmenter is sure of it
# In pixels of a close-up:
RIM = 3  # what is closer to the outline is not looked at: it mirrors the backdrop at a glancing angle
NARROWEST = 5  # a narrower opening or gap is noise
SPREAD = 2  # by which the blur makes a hole too small


def find_openings(views: list[CloseUp], ground: Plane | None, level: np.ndarray) -> dict[CloseUp, Outline]:
    """The loops of the holes in the views' outlines. What some views see through is empty in the others too."""

    def seen(view: CloseUp) -> np.ndarray:
        def see_through(inner: np.ndarray) -> np.ndarray:
            """With the whole of any hole in the rough mask that it confirms."""
            matches = closed(_moves_with_backdrop(view, views, ground, inner), NARROWEST) & inner
            return ndimage.binary_propagation(matches, mask=matches | inner & ~view.mask)

        return np.dstack([_filled(view), ndimage.binary_dilation(_holes(view, see_through), iterations=SPREAD)])

    layers = dict(zip(voters(views), each(seen, voters(views)), strict=True))
    if sum(layer[..., 1].any() for layer in layers.values()) < LEAST_VIEWS:
        return {}
    voxels = voxel_grid(level)
    inside, through = np.moveaxis(votes(layers, voxels), -1, 0)
    is_empty = np.round(through * len(layers)) >= LEAST_VIEWS
    solid = voxels[(inside >= QUORUM) & ~is_empty]

    def loops(view: CloseUp) -> Outline:
        blocked = silhouette(view, solid) & view.mask
        holes = _holes(view, lambda inner: silhouette(view, voxels[is_empty]) & ~blocked)
        return [loop[::-1] for loop in view.in_photograph(holes)]

    return dict(zip(views, each(loops, views), strict=True))


def _filled(view: CloseUp) -> np.ndarray:
    return ndimage.binary_fill_holes(view.mask)


def _holes(view: CloseUp, see_through: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """The large components of what `see_through` finds within a mask, which the segmenter was mostly unsure of."""
    inner = ndimage.binary_erosion(_filled(view), iterations=RIM)
    unsure = opened(inner & ~view.sure, NARROWEST)
    least = LEAST_AREA * view.mask.sum()
    if unsure.sum() <= least:
        return np.zeros_like(inner)
    labels = ndimage.label(ndimage.binary_fill_holes(opened(inner & see_through(inner), NARROWEST)))[0]
    areas = np.bincount(labels.ravel())
    unsure_areas = np.bincount(labels.ravel(), unsure.ravel())
    return (labels > 0) & ((areas > least) & (unsure_areas > LEAST_UNSURE * areas))[labels]


def _moves_with_backdrop(view: CloseUp, views: list[CloseUp], ground: Plane | None, where: np.ndarray) -> np.ndarray:
    """The pixels that, at some depth behind the object, have the colour that the other views see there."""
    left, top, width, height = cv2.boundingRect(where.view(np.uint8))
    window = np.s_[top : top + height, left : left + width]
    shift = np.array([[1, 0, left], [0, 1, top], [0, 0, 1]])
    distance = float(np.linalg.norm(view.camera.position))
    facing = unit(view.camera.position)
    depths = (distance + NEAREST) / np.linspace(1e-6, 1, PLANES) - distance
    others = neighbours(views, view, NEIGHBOUR_ANGLES)
    layers = [np.dstack([other.tones, other.clear]) for other in others]
    own = np.dstack([view.tones[window], np.ones((height, width), np.float32)])
    flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
    matches = np.zeros((SIDE, SIDE), bool)
    for plane in filter(None, [ground, *(Plane(facing, depth) for depth in depths)]):
        votes, voters = np.zeros((2, height, width), np.float32)
        for other, layer in zip(others, layers, strict=True):
            homography = plane.homography(view.camera, other.camera) @ shift
            warped = cv2.warpPerspective(layer, homography, (width, height), flags=flags)
            error = np.square(own - warped) @ np.full(4, 1 / 3, np.float32)
            clear = warped[..., 3] > WHOLLY_CLEAR
            votes += clear * (TOLERANCE**2 - error) / (TOLERANCE**2 + error)
            voters += clear
        matches[window] |= (blurred(votes, WINDOW) > 0) & (voters >= LEAST_VIEWS)
    return matches
