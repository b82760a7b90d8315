"""Completing masks that lack the object's underside, which mirrors the table and so looks like more of it."""

from dataclasses import replace

import cv2
import numpy as np
from scipy import ndimage

from ..formats.sphere import unit
from ..parallel import each
from ..trainer.backdrop.ground import Plane
from .closeups import SIDE, CloseUp, closed, opened
from .ground import compare_with_ground
from .outlines import largest_component
from .voxels import silhouette, voters, votes, voxel_grid

QUORUM = 0.8  # share of the views that must see the object at a voxel
OVERHANG = 2  # voxels by which the underside may be wider than what is above it
FLARE = 0.2  # the slope at which it may widen, in one view
# In pixels of a close-up:
FAN = 10  # the length of one step of the sweep downwards
GAP = 9  # narrower gaps are matches by chance
THINNEST = 21  # an underside is wider; a thinner part is ground that no other view shows
SLIVER = 7  # a thinner change is the blur of the evidence
LEAST_CHANGE = 0.08  # of a mask's area; less may be gloss or a passing shadow, and the smooth shape mends it anyway


def with_undersides(views: list[CloseUp], ground: Plane, level: np.ndarray) -> list[CloseUp]:
    """The views, with new masks where those lack the underside or spill onto the ground.

    The underside is what lies between the masked part and the ground, and does not move with the ground."""
    compared = dict(zip(views, each(lambda view: compare_with_ground(view, views, ground), views), strict=True))
    raised = {
        view: view.mask | extent & ~shows & _beneath(view, ground.normal) for view, (extent, shows) in compared.items()
    }
    solid = _solid(raised, ground, level)

    def completed(view: CloseUp) -> CloseUp:
        extent, shows = compared[view]
        agreed = silhouette(view, solid)
        body = opened(ndimage.binary_fill_holes(closed(agreed & raised[view], GAP)), THINNEST)
        spill = extent & ~view.sure & (shows | ~agreed)
        whole = largest_component(body & extent | view.mask & ~spill)
        is_changed = opened(whole ^ view.mask, SLIVER).sum() > LEAST_CHANGE * view.mask.sum()
        return replace(view, mask=whole if is_changed else view.mask, sure=view.sure | body & extent & ~shows)

    return each(completed, views)


def _solid(raised: dict[CloseUp, np.ndarray], ground: Plane, level: np.ndarray) -> np.ndarray:
    """(N, 3) voxels under the masked part that nearly all views see as `raised` from the ground."""
    voxels = voxel_grid(level, ground.depth)
    layers = {view: np.dstack([view.mask, raised[view]]) for view in voters(list(raised))}
    masked, standing = np.moveaxis(votes(layers, voxels) >= QUORUM, -1, 0)
    sheltered = ndimage.binary_dilation(np.logical_or.accumulate(masked, 2), iterations=OVERHANG)
    return voxels[standing & sheltered & (ground.heights(voxels) > 0)]


def _beneath(view: CloseUp, up: np.ndarray) -> np.ndarray:
    """The mask, swept downwards and a little outwards."""
    upwards = unit((up @ view.camera.axes)[:2])
    sideways = FLARE * np.array([-upwards[1], upwards[0]])
    corners = FAN + FAN * np.array([[0, 0], upwards + sideways, upwards - sideways])
    fan = cv2.fillConvexPoly(np.zeros((2 * FAN + 1,) * 2, np.uint8), corners.round().astype(np.int32), (1,))
    return cv2.dilate(view.mask.view(np.uint8), fan, iterations=SIDE // (2 * FAN)) > 0
