"""Lens distortion, and lenses that were solved on an image's stored pixels rather than its upright ones."""

from dataclasses import replace

import cv2
import numpy as np

from .camera import Camera
from .transforms import ListedFrame, lens_keys

CHECKED_PIXELS = 48  # a side of the grid on which a calibration is checked
STRETCH = (0.2, 3.0)  # of the image by undistortion, anywhere; real lenses stay far inside this
MAX_SQUEEZE = 2.5  # between the two focal lengths; anamorphic lenses reach 2
QUARTER_TURNS = {6: 1, 3: 2, 8: 3}  # clockwise, by EXIF orientation


def distortion_map(camera: Camera, distortion: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For `cv2.remap`: the column and row in the photograph of each pixel of a pinhole with the same intrinsics."""
    intrinsics = camera.opencv_intrinsics
    size = camera.width, camera.height
    return cv2.initUndistortRectifyMap(intrinsics, distortion, np.eye(3), intrinsics, size, cv2.CV_32FC1)


def check_calibration(frame: ListedFrame, camera: Camera) -> None:
    """Raise if no real lens behaves like this one."""
    advice = "so the calibration has diverged; solve the cameras again"
    if frame.distortion.any():
        x, y = distortion_map(camera.resized(CHECKED_PIXELS, CHECKED_PIXELS), frame.distortion)
        with np.errstate(invalid="ignore", over="ignore"):
            stretch = np.concatenate([np.diff(x, axis=1).ravel(), np.diff(y, axis=0).ravel()])
        if not STRETCH[0] < stretch.min() <= stretch.max() < STRETCH[1]:
            raise frame.error(f"has a distortion (k1 = {frame.distortion[0]:g}) that folds or tears it, {advice}")
    if max(camera.focal) > MAX_SQUEEZE * min(camera.focal):
        raise frame.error(f"has the focal lengths {camera.focal[0]:g} and {camera.focal[1]:g}, {advice}")


def turned(frame: ListedFrame, orientation: int) -> ListedFrame:
    """A frame with a listed size, as it sees its image once EXIF's `orientation` has been applied."""
    for _ in range(QUARTER_TURNS.get(orientation, 0)):
        camera = frame.camera()
        right, down, forward = camera.axes.T
        to_world = camera.posed(np.column_stack([-down, right, forward]), camera.position).to_world
        centre = camera.height - camera.centre[1], camera.centre[0]
        quarter_turned = Camera(to_world, camera.height, camera.width, camera.focal[::-1], centre)
        p1, p2 = frame.distortion[2:4].tolist()
        kept = {key: value for key, value in frame.lens.items() if not key.startswith("camera_angle")}
        frame = replace(frame, to_world=to_world, lens=kept | lens_keys(quarter_turned) | {"p1": p2, "p2": -p1})
    return frame
