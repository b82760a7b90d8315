"""NeRF-style `transforms.json` files."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .camera import Camera
from .errors import PanoLessError

MAX_IMAGE_SIDE = 16_384
DISTORTION_KEYS = ("k1", "k2", "p1", "p2", "k3")  # OpenCV's order
RATIONAL_KEYS = ("k4", "k5", "k6")  # follow those in FULL_OPENCV
PINHOLE_MODELS = ("OPENCV", "FULL_OPENCV", "PINHOLE", "SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL")
CALIBRATED_KEY = "fixed_focal_length"  # if true, the trainer does not refine the focal length
LEAST_ANGLE = 1e-9  # radians; keeps the focal length finite
RIGID_TOLERANCE = 0.01  # poses printed with three decimals pass; a shear or a stretch does not


@dataclass(frozen=True)
class ListedFrame:
    """One entry of a pose file. The file may leave the image's size out, so the camera is made on request."""

    source: Path
    file_path: str
    mask_path: str | None
    to_world: np.ndarray
    lens: dict[str, Any]  # the file's keys, overridden by the frame's

    def camera(self, image_size: tuple[int, int] | None = None) -> Camera:
        """The camera at the listed size, or scaled to an image's real (width, height)."""
        width, height = image_size or (None, None)
        width, height = round(self._number("w", width)), round(self._number("h", height))
        if not (0 < width <= MAX_IMAGE_SIDE and 0 < height <= MAX_IMAGE_SIDE):
            raise self.error(f"is {width} x {height} pixels; each side must be 1 to {MAX_IMAGE_SIDE}")
        model = "fisheye" if self.lens.get("is_fisheye") else self.lens.get("camera_model", "OPENCV")
        if model not in PINHOLE_MODELS:
            raise self.error(f"has a lens of the kind {model!r}, which is not supported; undistort the frames first")
        has_x = "fl_x" in self.lens or "camera_angle_x" in self.lens
        has_y = "fl_y" in self.lens or "camera_angle_y" in self.lens
        focal_x = self._focal("y", height) if has_y and not has_x else self._focal("x", width)
        focal = focal_x, self._number("fl_y", focal_x)  # not camera_angle_y, which Blender scripts take from the sensor
        if min(focal) <= 0:
            raise self.error("has a focal length that is not positive")
        centre = self._number("cx", width / 2), self._number("cy", height / 2)
        camera = Camera(self.to_world, width, height, focal, centre)
        if image_size is None:
            return camera
        if not same_shape(image_size, (width, height)):
            raise self.error(f"is listed as {width} x {height}, but its image is {image_size[0]} x {image_size[1]}")
        return camera.resized(*image_size)

    @property
    def distortion(self) -> np.ndarray:
        is_rational = self.lens.get("camera_model") == "FULL_OPENCV"
        if not is_rational and self._number("k4", 0):
            raise self.error("has a k4, which only a FULL_OPENCV lens may have; undistort the frames first")
        return np.array([self._number(key, 0) for key in DISTORTION_KEYS + RATIONAL_KEYS * is_rational])

    @property
    def clip_level(self) -> float:
        """The linear value from which a pixel of a floating-point image may have been clipped."""
        level = np.inf if self.lens.get("clip_level") is None else self._number("clip_level")
        if level <= 0:
            raise self.error("has a clip_level that is not positive")
        return level

    @property
    def is_calibrated(self) -> bool:
        return self.lens.get(CALIBRATED_KEY) is True

    def _focal(self, axis: str, pixels: int) -> float:
        if f"fl_{axis}" in self.lens:
            return self._number(f"fl_{axis}")
        angle = self._number(f"camera_angle_{axis}")
        if not LEAST_ANGLE < angle < np.pi:
            raise self.error(f"has camera_angle_{axis} {angle:g}; it must be in radians, between 0 and pi")
        return float(0.5 * pixels / np.tan(0.5 * angle))

    def _number(self, key: str, default: float | None = None) -> float:
        value = self.lens.get(key, default)
        if value is None:
            raise self.error(f"has no '{key}'")
        if isinstance(value, str):
            raise self.error(f"has '{key}' = {value!r}, which is text; write a number, without quotes")
        if not isinstance(value, int | float) or isinstance(value, bool) or not abs(value) < 1e30:
            raise self.error(f"has '{key}' = {value!r}, which is not a finite number")
        return float(value)

    def error(self, problem: str) -> PanoLessError:
        return PanoLessError(f"{self.source}: frame {self.file_path!r} {problem}.")


def same_shape(size: tuple[int, ...], other: tuple[int, ...]) -> bool:
    """Whether one (width, height) is the other rescaled, but for rounding."""
    return abs(size[0] * other[1] - size[1] * other[0]) <= max(sum(size), sum(other))


def find_transforms(capture: Path) -> Path:
    """The pose file of a capture, given as that file or as its folder. Test views are never picked over others."""
    if capture.is_file():
        return capture
    if not capture.is_dir():
        raise PanoLessError(f"{capture} does not exist.")
    preferred = [capture / name for name in ("transforms_train.json", "transforms.json") if (capture / name).is_file()]
    found = preferred[:1] or sorted(capture.glob("transforms*.json"))
    if not found:
        raise PanoLessError(f"{capture} has no transforms.json or transforms_train.json.")
    if len(found) > 1:
        raise PanoLessError(f"{capture} has {' and '.join(path.name for path in found)}; name the one to use.")
    return found[0]


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise PanoLessError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise PanoLessError(f"{path} is not valid JSON: {error}.") from error
    if not isinstance(content, dict):
        raise PanoLessError(f"{path} does not hold a JSON object.")
    return content


def read_transforms(path: Path) -> list[ListedFrame]:
    content = read_json(path)
    entries = content.pop("frames", None)
    if not isinstance(entries, list) or not entries:
        raise PanoLessError(f"{path} lists no frames.")
    frames = []
    for index, entry in enumerate(entries):
        if not isinstance(entry, dict) or not isinstance(entry.get("file_path"), str):
            raise PanoLessError(f"{path}: frame {index} has no file_path.")
        name = entry["file_path"].replace("\\", "/")
        mask = entry.get("mask_path")
        if not isinstance(mask, str | None):
            raise PanoLessError(f"{path}: frame {name!r} has a mask_path that is not text.")
        to_world = rigid_pose(entry.get("transform_matrix"), f"{path}: frame {name!r}")
        inherited = {key: value for key, value in content.items() if not _overridden(key, entry)}
        frames.append(ListedFrame(path, name, mask and mask.replace("\\", "/"), to_world, inherited | entry))
    return frames


def write_transforms(path: Path, cameras: Iterable[tuple[str, Camera]], k1: float = 0.0) -> None:
    """Write (file_path, camera) pairs. The first lens heads the file; a frame repeats only what differs.

    `k1` is the radial distortion that all the lenses share, in OpenCV's model."""
    entries = []
    for name, camera in cameras:
        angle = float(2 * np.arctan(camera.width / (2 * camera.focal[0])))  # all that the original NeRF code reads
        entries.append((name, camera.to_world.tolist(), {"camera_angle_x": angle} | lens_keys(camera, [k1])))
    shared = entries[0][2]
    frames = [
        {"file_path": name, "transform_matrix": pose} | ({} if lens == shared else lens) for name, pose, lens in entries
    ]
    path.write_text(json.dumps(shared | {"frames": frames}, indent=1), encoding="utf-8")


def lens_keys(camera: Camera, distortion: Sequence[float] = ()) -> dict[str, Any]:
    """A pose file's keys for a lens. `distortion` holds the first of OpenCV's terms, and is left out if all are 0."""
    keys: dict[str, Any] = {"w": camera.width, "h": camera.height}
    keys |= zip(("fl_x", "fl_y", "cx", "cy"), map(float, (*camera.focal, *camera.centre)), strict=True)
    if any(distortion):
        keys["camera_model"] = "FULL_OPENCV" if len(distortion) > len(DISTORTION_KEYS) else "OPENCV"
        keys |= zip(DISTORTION_KEYS + RATIONAL_KEYS, map(float, distortion), strict=False)
    return keys


def _overridden(key: str, entry: dict[str, Any]) -> bool:
    """A frame's own focal length, in either spelling, replaces the file's in both."""
    return key in ("fl_x", "fl_y") and ("fl_x" in entry or "camera_angle_x" in entry)


def rigid_pose(matrix: Any, where: str) -> np.ndarray:
    """A 3 x 4 or 4 x 4 pose, less any uniform scale (Blender exports a scaled camera's)."""
    try:
        listed = np.array(matrix, float)
    except (TypeError, ValueError, OverflowError):
        listed = np.empty(0)
    if listed.shape not in ((3, 4), (4, 4)):
        raise PanoLessError(f"{where} has no 4 x 4 transform_matrix.")
    if not (np.abs(listed) < 1e30).all():
        raise PanoLessError(f"{where} has a pose that is not finite.")
    if np.abs(listed[3:, :3]).sum() > RIGID_TOLERANCE:
        raise PanoLessError(f"{where} has a transposed pose: its position belongs in the last column.")
    left, stretch, right = np.linalg.svd(listed[:3, :3])
    if stretch[2] <= (1 - RIGID_TOLERANCE) * stretch[0] or np.linalg.det(left @ right) < 0:
        raise PanoLessError(f"{where} has a pose that is mirrored, sheared or flat, not a rotation.")
    pose = np.eye(4)
    pose[:3, :3] = left @ right
    pose[:3, 3] = listed[:3, 3]
    return pose
