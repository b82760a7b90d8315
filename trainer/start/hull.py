"""The visual hull: the largest shape that stays inside every mask."""

import cv2
import numpy as np
from scipy import ndimage

from ...formats.contact_sheet import MaskError
from ...parallel import each
from ..capture.frame import Frame
from ..model.surface import MARGIN, Surface, triangle_areas

REACH = 1.5  # object radii; what a narrow arc leaves uncarved beyond this is cut off
SCOUTING_CELLS = 36  # across the first, rough grid
MAX_VIEWS = 60  # more outlines than this hardly change a coarse hull
DISSENT = 0.04  # share of the masks that may wrongly leave a point out


class Cone:
    """What a frame's camera sees through its mask."""

    def __init__(self, frame: Frame) -> None:
        inside = (frame.mask > 127).view(np.uint8)
        inwards, outwards = (cv2.distanceTransform(side, cv2.DIST_L2, cv2.DIST_MASK_5) for side in (inside, 1 - inside))
        self.camera = frame.camera
        self.to_outline = outwards - inwards + inside - np.float32(0.5)  # pixels
        self.overhang = int(max(*inside[[0, -1]].sum(1), *inside[:, [0, -1]].sum(0)))

    def distances(self, points: np.ndarray) -> np.ndarray:
        """From each of (N, 3) points, negative inside."""
        camera = self.camera
        pixels, depths = camera.project(points)
        nearest = pixels.clip(0.5, [camera.width - 0.5, camera.height - 0.5])
        found = ndimage.map_coordinates(self.to_outline, nearest.T[::-1] - 0.5, order=1, mode="nearest")
        beyond = np.hypot(*(pixels - nearest).T)
        # Where the object runs out of the photograph, it may go on for as far as it is wide there.
        found = np.where(beyond > 0, np.maximum(found, 0) + beyond - self.overhang * (found < 0), found)
        return np.where(depths > 0, found * depths / camera.focal[0], REACH).astype(np.float32)


def carve(frames: list[Frame], cells_across: float) -> Surface:
    """The hull, on cells of which `cells_across` span a ball with the same area."""
    frames = [frames[index] for index in np.unique(np.linspace(0, len(frames) - 1, MAX_VIEWS).astype(int))]
    cones = each(Cone, frames)
    some = cones[:: -(-3 * len(cones) // MAX_VIEWS)]
    rough = _sampled(some, np.full(3, -REACH), np.full(3, REACH), 2 * REACH / SCOUTING_CELLS)
    is_empty = rough.coefficients.min() >= 0
    rough = Surface(rough.coefficients - np.float32(rough.cell / 4), rough.origin, rough.cell)  # thin plates survive
    if is_empty or rough.node_values().min() >= 0:
        raise MaskError("No point lies inside all the masks: they, the poses or the lens do not fit these frames.")
    vertices, _, triangles = rough.mesh()
    cell = float(np.sqrt(triangle_areas(vertices, triangles).sum() / np.pi) / cells_across)
    return _sampled(cones, vertices.min(0) - MARGIN * cell, vertices.max(0) + MARGIN * cell, cell)


def _sampled(cones: list[Cone], low: np.ndarray, high: np.ndarray, cell: float) -> Surface:
    counts = np.ceil((high - low) / cell).astype(int) + 1
    points = (low + cell * np.indices(counts).reshape(3, -1).T).astype(np.float32)
    rank = len(cones) - 1 - int(DISSENT * len(cones))
    hull = np.partition(each(lambda cone: cone.distances(points), cones), rank, axis=0)[rank]
    hull = np.maximum(hull, np.linalg.norm(points, axis=1) - 0.9 * REACH)
    return Surface(hull.reshape(counts).astype(np.float32), low.astype(float), cell)
