"""Small pictures around the object, and the planes through which one can be compared with another."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from ..formats.camera import Camera
from ..formats.sphere import unit
from ..trainer.capture.placement import Placement
from .outlines import SURE, Outline, trace
from .shots import Shot

SIDE = 200  # pixels; at this size, noise and the poses' errors are below a pixel
FIELD = 2.0  # object radii from the middle to the edge
BLUR = 1.0  # pixels; against noise, and so that a slanted plane looks alike from near and far
WINDOW = 1.5  # pixels over which evidence is averaged, and outlines are smoothed
PATTERN = 6.0  # pixels; coarser changes of brightness may be the exposure's or the gloss's
TOE = 10.0  # 8-bit codes added before the logarithm, since the darkest are mostly noise
LEAST_NOISE = 0.01  # of a tone, which is a log colour
WHOLLY_CLEAR = 0.99  # share of a warped pixel that must be surroundings


@dataclass(frozen=True, eq=False)
class CloseUp:
    """Undistorted and centred on the object. The camera is in the frame in which that fills the unit ball."""

    shot: Shot
    placement: Placement
    camera: Camera
    tones: np.ndarray  # (SIDE, SIDE, 3), float32: logarithms of the colours, so that shadows count as much as light
    shown: np.ndarray  # (SIDE, SIDE), bool: within the photograph
    mask: np.ndarray  # the same: the rough mask
    sure: np.ndarray  # the same: the part of it that the segmenter is sure of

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
        tones = np.log(blurred(colour, BLUR) + np.float32(TOE))
        return cls(shot, placement, camera, tones, shown, rough > 0.5, rough > SURE)

    @cached_property
    def clear(self) -> np.ndarray:
        """Where the surroundings are thought to show."""
        return self.shown & ~self.mask

    @cached_property
    def pattern(self) -> np.ndarray:
        """The surroundings' detail, with the same contrast everywhere, so that no bright edge outvotes the rest."""
        weights = self.clear.astype(np.float32)
        totals = blurred(weights, PATTERN) + 1e-6
        detail = self.tones.mean(-1)
        detail -= blurred(weights * detail, PATTERN) / totals
        return weights * detail / np.sqrt(blurred(weights * detail**2, PATTERN) / totals + LEAST_NOISE**2)

    def in_photograph(self, mask: np.ndarray) -> Outline:
        """The outline of a mask of this close-up, in the pixels of the shot."""
        outline = trace(mask, WINDOW)
        camera = self.placement.to_world(self.camera)
        return [self.shot.project(camera.position + self.placement.radius * camera.rays(loop)) for loop in outline]


@dataclass(frozen=True)
class Plane:
    normal: np.ndarray  # (3,), unit, towards the cameras' side
    depth: float  # behind the origin; infinite for a distant backdrop

    def heights(self, points: np.ndarray) -> np.ndarray:
        return points @ self.normal + self.depth

    def homography(self, one: Camera, other: Camera) -> np.ndarray:
        """From the pixels of one camera to those of the other, as OpenCV counts them."""
        through = np.eye(3) - np.outer(one.position - other.position, self.normal) / self.heights(one.position)
        return other.opencv_intrinsics @ other.axes.T @ through @ one.axes @ np.linalg.inv(one.opencv_intrinsics)


def neighbours(views: list[CloseUp], view: CloseUp, angles: np.ndarray) -> list[CloseUp]:
    """The other views that are closest to those `angles` around the object, to the left and to the right."""
    positions = np.array([other.camera.position for other in views])
    apart = np.arccos((unit(positions) @ unit(view.camera.position)).clip(-1, 1))
    rightwards = (positions - view.camera.position) @ view.camera.axes[:, 0]
    sides = [np.flatnonzero(side) for side in (rightwards < 0, rightwards > 0) if side.any()]
    chosen = {side[np.abs(apart[side] - angle).argmin()] for side in sides for angle in angles}
    return [views[index] for index in sorted(chosen)]


def blurred(image: np.ndarray, deviation: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), deviation)


def opened(mask: np.ndarray, across: int) -> np.ndarray:
    """A boolean mask without what is thinner than so many pixels."""
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (across, across))
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, disc) > 0


def closed(mask: np.ndarray, across: int) -> np.ndarray:
    """A boolean mask with the gaps filled that are thinner than so many pixels."""
    return ~opened(~mask, across)
