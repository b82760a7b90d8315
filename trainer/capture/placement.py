"""Where the object is, and the working frame in which it fills the unit ball. The axes stay the world's."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from ...formats.camera import Camera
from ...formats.contact_sheet import MaskError, showing_masks
from ...formats.errors import PanoLessError
from ...formats.sphere import nearest_point, unit
from ...parallel import each
from .frame import Frame
from .overlay import tiles_of

MIN_BASELINE = np.radians(1.0)  # root-mean-square angle between the views below which depth is a guess
STILL = 1e-9  # of the cameras' largest coordinate; a smaller spread is rounding, even in georeferenced poses
STRAY = 0.5  # of the object's apparent radius; a mask this far from the common centre is of something else
SPECK = 0.05  # of the area of a mask's largest component; smaller ones are ignored
PIVOT = 0.15  # object radii; the centre of a lopsided object that is seen from one side is no better defined
RADIUS_QUANTILE = 0.9  # of the radii that the masks imply; the largest may be a mask that spills


@dataclass(frozen=True)
class Placement:
    centre: np.ndarray
    radius: float

    def to_working(self, camera: Camera) -> Camera:
        return camera.posed(camera.axes, (camera.position - self.centre) / self.radius)

    def to_world(self, camera: Camera) -> Camera:
        return camera.posed(camera.axes, camera.position * self.radius + self.centre)


def place(frames: list[Frame], source: Path | None = None, keeps_origin: bool = False) -> tuple[Placement, list[Frame]]:
    """Triangulate the masks' centres. Returns the frames with their cameras in the working frame.

    `source` is named in a refusal. With `keeps_origin`, a world whose origin was put at the object keeps that point."""
    with showing_masks(lambda: tiles_of(frames)):
        return locate(frames, f"The cameras of {source}" if source else "The cameras", keeps_origin)


def locate(
    frames: list[Frame], cameras: str = "The cameras", keeps_origin: bool = False
) -> tuple[Placement, list[Frame]]:
    """`place`, for a caller who shows the masks itself."""
    rays, half_angles = map(np.array, zip(*each(_mask_cone, frames), strict=True))
    positions = np.array([frame.camera.position for frame in frames])
    is_still = np.ptp(positions, axis=0).max() <= STILL * np.abs(positions).max()
    if is_still or 1 - np.linalg.eigvalsh(rays.T @ rays / len(rays))[-1] < MIN_BASELINE**2:
        raise PanoLessError(f"{cameras} all see the object from one direction; move around it by 20 degrees or more.")
    centre = nearest_point(positions, rays)
    distances = np.linalg.norm(centre - positions, axis=1)
    misses = np.arccos((unit(centre - positions) * rays).sum(1).clip(-1, 1))
    if np.median(misses / half_angles.clip(1e-9)) > STRAY:
        raise MaskError(
            f"{cameras} do not look at one common object. Poses must be camera-to-world, looking along -Z with +Y up, "
            "and each mask must be of the same thing."
        )
    radius = float(np.quantile(distances * np.sin(half_angles), RADIUS_QUANTILE))
    placement = Placement(centre * (not keeps_origin or np.linalg.norm(centre) > PIVOT * radius), radius)
    return placement, [replace(frame, camera=placement.to_working(frame.camera)) for frame in frames]


def enclosing_cone(camera: Camera, pixels: np.ndarray) -> tuple[np.ndarray, float]:
    """The axis and half-angle of a narrow cone of rays around (N, 2) int32 or float32 pixel indices."""
    axis = camera.rays(np.add(cv2.minEnclosingCircle(pixels)[0], 0.5))
    return axis, float(np.arccos((camera.rays(pixels + 0.5) @ axis).min().clip(-1, 1)))


def _mask_cone(frame: Frame) -> tuple[np.ndarray, float]:
    outlines, _ = cv2.findContours((frame.mask > 127).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    least = SPECK * max(map(cv2.contourArea, outlines))
    return enclosing_cone(frame.camera, np.vstack([loop[:, 0] for loop in outlines if cv2.contourArea(loop) >= least]))
