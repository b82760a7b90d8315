"""A pinhole camera."""

from dataclasses import dataclass, replace

import numpy as np

from .sphere import unit


@dataclass(frozen=True, eq=False)
class Camera:
    """Pixel (0, 0) is the top left one, and its centre is at (0.5, 0.5)."""

    to_world: np.ndarray  # (4, 4), rigid; the camera looks along -Z with +Y up, as in Blender
    width: int
    height: int
    focal: tuple[float, float]  # pixels
    centre: tuple[float, float]  # the principal point, pixels

    @classmethod
    def from_angle(cls, to_world: np.ndarray, width: int, height: int, angle_x: float) -> "Camera":
        """A camera with square pixels and a horizontal field of view in radians."""
        focal = float(0.5 * width / np.tan(0.5 * angle_x))
        return cls(to_world, width, height, (focal, focal), (width / 2, height / 2))

    @property
    def position(self) -> np.ndarray:
        return self.to_world[:3, 3]

    @property
    def axes(self) -> np.ndarray:
        """Right, down and forward as columns: the rotation from OpenCV's camera frame to the world."""
        return self.to_world[:3, :3] * [1, -1, -1]

    @property
    def intrinsics(self) -> np.ndarray:
        return np.array([[self.focal[0], 0, self.centre[0]], [0, self.focal[1], self.centre[1]], [0, 0, 1]])

    @property
    def opencv_intrinsics(self) -> np.ndarray:
        """With pixel centres at whole numbers."""
        return self.intrinsics - [[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]]

    def posed(self, axes: np.ndarray, position: np.ndarray) -> "Camera":
        """The same lens with other `axes` and `position`."""
        to_world = np.eye(4)
        to_world[:3, :3] = axes * [1, -1, -1]
        to_world[:3, 3] = position
        return replace(self, to_world=to_world)

    def resized(self, width: int, height: int) -> "Camera":
        """The same view on another grid of pixels."""
        x, y = width / self.width, height / self.height
        focal = self.focal[0] * x, self.focal[1] * y
        centre = self.centre[0] * x, self.centre[1] * y
        return replace(self, width=width, height=height, focal=focal, centre=centre)

    def cropped(self, left: int, top: int, width: int, height: int) -> "Camera":
        return replace(self, width=width, height=height, centre=(self.centre[0] - left, self.centre[1] - top))

    def unproject(self, pixels: np.ndarray) -> np.ndarray:
        """(..., 2) columns and rows to points at depth 1 in OpenCV's camera frame."""
        return np.concatenate([(pixels - self.centre) / self.focal, np.ones_like(pixels[..., :1])], -1)

    def rays(self, pixels: np.ndarray | None = None) -> np.ndarray:
        """Unit world directions through (..., 2) columns and rows; by default through every pixel's centre."""
        if pixels is None:
            pixels = np.stack(np.meshgrid(np.arange(self.width) + 0.5, np.arange(self.height) + 0.5), -1)
        return unit(self.unproject(pixels) @ self.axes.T)

    def project(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """World points to (..., 2) columns and rows, and their depths along the camera's axis."""
        local = (points - self.position) @ self.axes
        return local[..., :2] / local[..., 2:].clip(1e-12) * self.focal + self.centre, local[..., 2]
