"""Views with their cameras, and the pose file that lists them."""

import json
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from ..formats.camera import Camera
from ..formats.transforms import DISTORTION_KEYS, RATIONAL_KEYS, read_transforms
from ..trainer.capture.loading import CALIBRATED_KEY
from .views import View


@dataclass(frozen=True, eq=False)
class Shot:
    view: View
    camera: Camera  # at the view's full size
    distortion: np.ndarray  # OpenCV's five or eight numbers
    clip_level: float = np.inf  # as a pose file may state it
    is_calibrated: bool = False  # Align is to leave the focal length alone

    def project(self, points: np.ndarray) -> np.ndarray:
        """(N, 3) in the world to columns and rows in the photograph."""
        pixels = self.camera.project(points)[0]
        if not self.distortion.any():
            return pixels
        rays, zero = self.camera.unproject(pixels), np.zeros(3)
        return cv2.projectPoints(rays, zero, zero, self.camera.intrinsics, self.distortion)[0][:, 0]

    def undistort(self, pixels: np.ndarray) -> np.ndarray:
        """(N, 2) columns and rows in the photograph to where a pinhole would show them."""
        intrinsics = self.camera.intrinsics
        return cv2.undistortPoints(pixels[:, None], intrinsics, self.distortion, P=intrinsics)[:, 0]


def pose_file(shots: list[Shot]) -> str:
    """The text of a transforms.json beside images/ and masks/."""
    return json.dumps({"frames": [_entry(shot) for shot in shots]}, indent=1)


def read_shots(path: Path, views: list[View]) -> list[Shot]:
    """Those that were solved from the backdrop."""
    named = {view.path.name: view for view in views}
    return [
        Shot(named[Path(entry.file_path).name], entry.camera(), entry.distortion, is_calibrated=True)
        for entry in read_transforms(path)
    ]


def _entry(shot: Shot) -> dict[str, object]:
    camera, view = shot.camera, shot.view
    entry: dict[str, object] = {"file_path": f"images/{view.path.name}", "mask_path": f"masks/{view.mask_name}"}
    entry |= {"w": camera.width, "h": camera.height}
    entry |= zip(("fl_x", "fl_y", "cx", "cy"), map(float, (*camera.focal, *camera.centre)), strict=True)
    if shot.distortion.any():
        entry["camera_model"] = "FULL_OPENCV" if len(shot.distortion) > len(DISTORTION_KEYS) else "OPENCV"
        entry |= zip(DISTORTION_KEYS + RATIONAL_KEYS, shot.distortion.tolist(), strict=False)
    if np.isfinite(shot.clip_level):
        entry["clip_level"] = shot.clip_level
    if shot.is_calibrated:
        entry[CALIBRATED_KEY] = True
    return entry | {"transform_matrix": camera.to_world.tolist()}
