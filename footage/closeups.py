"""Small pictures around the object, with the rough masks."""

from dataclasses import dataclass

import cv2
import numpy as np

from ..formats.camera import Camera
from ..trainer.backdrop.ground import FIELD, Picture
from ..trainer.capture.placement import Placement
from .outlines import SURE, Outline, trace
from .shots import Shot

SIDE = 200  # pixels; at this size, noise and the poses' errors are below a pixel
WINDOW = 1.5  # pixels over which evidence is averaged, and outlines are smoothed
WHOLLY_CLEAR = 0.99  # share of a warped pixel that must be surroundings


@dataclass(frozen=True, eq=False)
class CloseUp(Picture):
    """Centred on the object, and `SIDE` pixels square."""

    shot: Shot
    placement: Placement
    sure: np.ndarray  # (SIDE, SIDE), bool: the part of the rough mask that the segmenter is sure of

    @classmethod
    def of(cls, shot: Shot, rough: np.ndarray, placement: Placement) -> CloseUp:
        """`rough` is a mask of any size, from 0 to 1. The object's centre must be in front of the camera."""
        whole = placement.to_working(shot.camera)
        middle, depth = whole.project(np.zeros(3))
        zoom = SIDE * float(depth) / (2 * FIELD * whole.focal[0])
        focal = zoom * np.array(whole.focal)
        centre = zoom * (whole.centre - middle) + SIDE / 2
        camera = Camera(whole.to_world, SIDE, SIDE, tuple(focal), tuple(centre))

        picture = shot.view.picture(zoom * max(whole.width, whole.height))
        size = picture.shape[1], picture.shape[0]
        source = whole.resized(*size).opencv_intrinsics
        target = camera.opencv_intrinsics
        maps = cv2.initUndistortRectifyMap(source, shot.distortion, np.eye(3), target, (SIDE, SIDE), cv2.CV_32FC1)
        colour = cv2.remap(picture.astype(np.float32), *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        shown = cv2.remap(np.ones(picture.shape[:2], np.uint8), *maps, cv2.INTER_NEAREST) > 0
        rough = cv2.resize(rough.astype(np.float32), size, interpolation=cv2.INTER_AREA)
        rough = cv2.remap(rough, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return cls(camera, colour, shown, rough > 0.5, shot, placement, rough > SURE)

    def in_photograph(self, mask: np.ndarray) -> Outline:
        """The outline of a mask of this close-up, in the pixels of the shot."""
        outline = trace(mask, WINDOW)
        camera = self.placement.to_world(self.camera)
        return [self.shot.project(camera.position + self.placement.radius * camera.rays(loop)) for loop in outline]


def opened(mask: np.ndarray, across: int) -> np.ndarray:
    """A boolean mask without what is thinner than so many pixels."""
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (across, across))
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, disc) > 0


def closed(mask: np.ndarray, across: int) -> np.ndarray:
    """A boolean mask with the gaps filled that are thinner than so many pixels."""
    return ~opened(~mask, across)
