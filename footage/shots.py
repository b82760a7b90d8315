"""Views with their cameras, and the pose file that lists them."""

import json
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from ..formats.camera import Camera
from ..formats.transforms import CALIBRATED_KEY, ListedFrame, lens_keys, read_transforms
from .views import View


@dataclass(frozen=True, eq=False)
class Shot:
    view: View
    camera: Camera  # at the view's full size
    distortion: np.ndarray  # OpenCV's five or eight numbers
    clip_level: float = np.inf  # as a pose file may state it
    is_calibrated: bool = False  # Align is to leave the focal length alone

    def listed(self, source: Path) -> ListedFrame:
        """As an entry of the pose file `source`, which lies beside images/ and masks/."""
        lens = lens_keys(self.camera, self.distortion.tolist())
        if np.isfinite(self.clip_level):
            lens["clip_level"] = self.clip_level
        if self.is_calibrated:
            lens[CALIBRATED_KEY] = True
        paths = f"images/{self.view.path.name}", f"masks/{self.view.mask_name}"
        return ListedFrame(source, *paths, self.camera.to_world, lens)

    def project(self, points: np.ndarray) -> np.ndarray:
        """(N, 3) in the world to columns and rows in the photograph."""
        pixels = self.camera.project(points)[0]
        if not self.distortion.any():
            return pixels
        rays = self.camera.unproject(pixels)
        zero = np.zeros(3)
        return cv2.projectPoints(rays, zero, zero, self.camera.intrinsics, self.distortion)[0][:, 0]

    def undistort(self, pixels: np.ndarray) -> np.ndarray:
        """(N, 2) columns and rows in the photograph to where a pinhole would show them."""
        intrinsics = self.camera.intrinsics
        return cv2.undistortPoints(pixels[:, None], intrinsics, self.distortion, P=intrinsics)[:, 0]


def pose_file(shots: list[Shot]) -> str:
    """The text of a transforms.json beside images/ and masks/.

    Work folders are recognised by a digest of this text, so its keys and their order must not change."""
    frames = [shot.listed(Path()) for shot in shots]
    entries = [
        {"file_path": frame.file_path, "mask_path": frame.mask_path}
        | frame.lens
        | {"transform_matrix": frame.to_world.tolist()}
        for frame in frames
    ]
    return json.dumps({"frames": entries}, indent=1)


def read_shots(path: Path, views: list[View]) -> list[Shot]:
    """The shots that an earlier run solved."""
    named = {view.path.name: view for view in views}
    return [
        Shot(named[Path(entry.file_path).name], entry.camera(), entry.distortion, is_calibrated=True)
        for entry in read_transforms(path)
    ]
