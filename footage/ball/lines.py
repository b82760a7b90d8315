"""Straight lines in the reflection and the backdrop.

Each segment lies on a great circle. In a built place, most of those pass through one of three vanishing points that
are a quarter turn apart.
"""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from ...formats.camera import Camera
from ...formats.colour import LUMINANCE
from ...formats.sphere import CUBE_FACES, unit
from ...parallel import each
from .views import BESIDE, BallView, headings, pixel_grid, reflections, sampled

FACE_SIDES = (160, 480)  # pixels, of the perspective pictures that lines are found in
FACE_ANGLE = np.radians(105)
RIM = 0.96  # radii; beyond this a small error in the outline bends lines
SMEARED = (0.7, np.radians(12))  # radii and an angle: beyond the first, a squeezed texture passes for radial lines
SHORTEST = 10  # pixels
MOST_SEGMENTS = 900
FULL_LENGTH = np.radians(10)  # of a segment that counts as one
TOLERANCE = np.radians(2.0)  # by which a segment may point past its vanishing point
CODES_PER_LOG = 50  # in the pictures that lines are found in


@dataclass(frozen=True)
class Segments:
    normals: np.ndarray  # (N, 3), of their great circles
    middles: np.ndarray  # (N, 3)
    weights: np.ndarray  # (N,)

    @classmethod
    def between(cls, ends: np.ndarray) -> Segments:
        """From (N, 2, 3) directions."""
        weights = np.minimum(np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1) / FULL_LENGTH, 2)
        return cls(unit(np.cross(ends[:, 0], ends[:, 1])), unit(ends.sum(1)), weights)

    def misses(self, points: np.ndarray) -> np.ndarray:
        """(..., N): the sine of the angle between each segment and the way to (..., 3) vanishing points."""
        return points @ self.normals.T / np.sqrt(1.01 - (points @ self.middles.T) ** 2)


def longest(ends: np.ndarray) -> np.ndarray:
    """The `MOST_SEGMENTS` of (N, 2, 3) ends."""
    return ends[np.argsort((ends[:, 0] * ends[:, 1]).sum(1))[:MOST_SEGMENTS]]


def reflected_lines(view: BallView) -> np.ndarray:
    """(N, 2, 3) directions of their ends, from six perspective pictures of the reflection."""
    side = int(np.clip(1.6 * view.ellipse.radius, *FACE_SIDES))
    lens = Camera.from_angle(np.eye(4), side, side, FACE_ANGLE)
    ball = cv2.GaussianBlur(_log_light(view.ball.light, view.toe), (0, 0), max(view.ellipse.radius / 600, 0.3))

    def in_face(axes: list[tuple[int, int, int]]) -> np.ndarray:
        forward, right, down = axes
        face = lens.posed(np.transpose([right, down, forward]), np.zeros(3))
        pixels, passing = reflections(view.ball_camera, face.rays())
        return face.rays(_detected(sampled(ball, pixels), passing < RIM))

    ends = np.concatenate(each(in_face, CUBE_FACES.values()))
    is_outer = reflections(view.ball_camera, unit(ends.sum(1)))[1] > SMEARED[0]
    is_radial = np.abs(Segments.between(ends).misses(unit(view.camera.position))) < np.sin(SMEARED[1])
    return ends[~(is_outer & is_radial)]


def backdrop_lines(view: BallView) -> np.ndarray:
    """The same, from the picture around the ball."""
    camera = view.backdrop_camera
    is_beside = headings(camera, pixel_grid(camera.height, camera.width))[1] > BESIDE
    return camera.rays(_detected(_log_light(view.backdrop.light, view.toe), is_beside))


def fit_axes(segments: Callable[[float], Segments], start: Rotation, sigma: float) -> tuple[Rotation, float]:
    """The three vanishing points nearest to those of `start`, as a rotation; and the inverse depth, with a prior of
    that deviation, at which the `segments` meet them best."""
    weights = np.sqrt(segments(0).weights)

    def errors(change: np.ndarray) -> np.ndarray:
        axes = (Rotation.from_rotvec(change[:3]) * start).as_matrix().T
        misses = np.abs(segments(sigma * change[3]).misses(axes)).min(0)
        return np.append(weights * misses / np.hypot(misses, TOLERANCE), change[3])

    found = least_squares(errors, np.zeros(4), x_scale=[0.01, 0.01, 0.01, 0.3], max_nfev=40)
    return Rotation.from_rotvec(found.x[:3]) * start, float(sigma * found.x[3])


def _log_light(light: np.ndarray, toe: float) -> np.ndarray:
    return np.log1p(light @ LUMINANCE / np.float32(toe))


def _detected(log_light: np.ndarray, is_usable: np.ndarray) -> np.ndarray:
    """(N, 2, 2) ends, by LSD (von Gioi et al., 2012)."""
    picture = np.nan_to_num(CODES_PER_LOG * log_light).clip(0, 255).astype(np.uint8)
    lines = cv2.createLineSegmentDetector().detect(picture)[0]
    ends = np.empty((0, 2, 2)) if lines is None else lines.reshape(-1, 2, 2).astype(float)
    is_usable = cv2.erode((is_usable & np.isfinite(log_light)).view(np.uint8), np.ones((5, 5), np.uint8))
    columns, rows = np.moveaxis(ends.astype(int).clip(0, np.subtract(picture.shape[::-1], 1)), -1, 0)
    return ends[is_usable[rows, columns].all(1) & (np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1) > SHORTEST)] + 0.5
