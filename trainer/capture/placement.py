"""Where the object is, and the working frame in which it fills the unit ball. The axes stay the world's."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from ...formats.camera import Camera
from ...formats.errors import PanoLessError
from ...formats.sphere import nearest_point, unit
from ...parallel import each
from .frame import Frame
from .overlay import MaskError, showing_masks, tiles_of

MIN_BASELINE = np.radians(1.0)  # root-mean-square angle between the views below which depth is a guess
STILL = 1e-9  # of the cameras' coordinates; a metre on a map of the Earth is a hundred times more


@dataclass(frozen=True)
class Placement:
    centre: np.ndarray
    radius: float

    def to_working(self, camera: Camera) -> Camera:
        return camera.posed(camera.axes, (camera.position - self.centre) / self.radius)

    def to_world(self, camera: Camera) -> Camera:
        return camera.posed(camera.axes, camera.position * self.radius + self.centre)


def place(frames: list[Frame], source: Path | None = None) -> tuple[Placement, list[Frame]]:
    """Meet the rays through the masks' middles. Returns the frames with their cameras in the working frame.

    `source` is named in a refusal."""
    with showing_masks(lambda: tiles_of(frames)):
        return locate(frames, f"The cameras of {source}" if source else "The cameras")


def locate(frames: list[Frame], cameras: str = "The cameras") -> tuple[Placement, list[Frame]]:
    """`place`, for a caller who shows the masks itself."""
    rays, spreads = map(np.array, zip(*each(_cone, frames), strict=True))
    positions = np.array([frame.camera.position for frame in frames])
    if 1 - np.linalg.eigvalsh(rays.T @ rays / len(rays))[-1] < MIN_BASELINE**2 or _stand_still(positions):
        raise PanoLessError(f"{cameras} all see the object from one direction; move around it by 20 degrees or more.")
    centre = nearest_point(positions, rays)
    distances = np.linalg.norm(centre - positions, axis=1)
    misses = np.arccos((unit(centre - positions) * rays).sum(1).clip(-1, 1))
    if np.median(misses / spreads.clip(1e-9)) > 0.5:
        raise MaskError(
            f"{cameras} do not look at one common object. Poses must be camera-to-world, looking along -Z with +Y up, "
            "and each mask must be of the same thing."
        )
    placement = Placement(centre, float(np.quantile(distances * np.sin(spreads), 0.9)))
    return placement, [replace(frame, camera=placement.to_working(frame.camera)) for frame in frames]


def _stand_still(positions: np.ndarray) -> bool:
    """As on a tripod, but for rounding in the pose file."""
    return bool(np.ptp(positions, axis=0).max() <= STILL * np.abs(positions).max())


def _cone(frame: Frame) -> tuple[np.ndarray, float]:
    """The axis and half-angle of the narrowest cone around the mask."""
    outlines, _ = cv2.findContours((frame.mask > 127).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    largest = max(map(cv2.contourArea, outlines))
    pixels = np.concatenate([outline[:, 0] for outline in outlines if cv2.contourArea(outline) >= 0.05 * largest])
    axis = frame.camera.rays(np.add(cv2.minEnclosingCircle(pixels)[0], 0.5))
    return axis, float(np.arccos((frame.camera.rays(pixels + 0.5) @ axis).min().clip(-1, 1)))
