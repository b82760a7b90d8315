"""One position's merged pictures with their camera, and the geometry of a mirror sphere in perspective.

The ball has radius 1 and is at the origin. Everything is symmetric about the line from there to the camera, so a
pixel's angle from that line decides the angle of what it shows.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from ...formats.camera import Camera
from ...formats.colour import LUMINANCE
from ...formats.sphere import equirect_directions, unit
from .brackets import Bracket
from .merging import Merged
from .outline import Ellipse, Outline
from .stills import shrunk

LEVEL = np.array([[0, 0, 1, 0], [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1.0]])  # a pose that looks along -X, with Z up
AROUND = np.linspace(0, 2 * np.pi, 36, endpoint=False)
OVAL = (0.006, 0.5)  # radii, and pixels: by how much an outline must miss a centred lens to count as cropped
BESIDE = 1.1  # radii from the ball's centre, beyond which a pixel shows only backdrop
HALF_ANGLE_LIMITS = (0.01, 0.6)  # radians that the ball may fill, when a lens is corrected
TOE_SHARES = (0.1, 0.01)  # of the ball's median light, and of its mean, which counts where the median is black


@dataclass(frozen=True, eq=False)
class BallView:
    bracket: Bracket
    ball: Merged  # the part around the ball
    backdrop: Merged  # the whole picture, small
    outline: Outline  # in the part around the ball
    camera: Camera  # of the reference still

    @property
    def ellipse(self) -> Ellipse:
        return self.outline.ellipse

    @property
    def whole_ellipse(self) -> Ellipse:
        return self.bracket.in_still(self.ellipse)

    @property
    def ball_camera(self) -> Camera:
        (shrink, _, left), (_, _, top) = np.rint(self.bracket.reference.to_still[:2]).astype(int).tolist()
        height, width = self.ball.light.shape[:2]
        return self.camera.cropped(left, top, shrink * width, shrink * height).resized(width, height)

    @property
    def backdrop_camera(self) -> Camera:
        return self.camera.resized(*self.backdrop.light.shape[1::-1])

    @cached_property
    def toe(self) -> float:
        """Added to light before its logarithm is taken, so that noise in the shadows does not count as detail."""
        median = float(np.median(self.ball.light[::4, ::4] @ LUMINANCE))
        return TOE_SHARES[0] * median + TOE_SHARES[1] * float(self.ball.light.mean()) + 1e-12

    def with_focal(self, focal: float) -> BallView:
        return replace(self, camera=ball_camera(self.whole_ellipse, (self.camera.width, self.camera.height), focal))

    def absorbing(self, inverse_depth: float) -> BallView:
        """With the focal length that bends rays as much as surroundings at that `inverse_depth` would."""
        half_angle = np.arcsin(1 / np.linalg.norm(self.camera.position))
        wider = np.clip(half_angle + inverse_depth, *HALF_ANGLE_LIMITS)
        return self.with_focal(self.camera.focal[0] * float(np.tan(half_angle) / np.tan(wider)))

    def turned(self, rotation: np.ndarray) -> BallView:
        return replace(self, camera=self.camera.posed(rotation @ self.camera.axes, rotation @ self.camera.position))


def ball_camera(outline: Ellipse, size: tuple[int, int], focal: float) -> Camera:
    """The camera that sees the ball with this `outline`, looking along -X through the middle of the picture.

    Its principal point is that middle, unless the outline's shape shows that the picture was cropped."""
    camera, miss = fitted_camera(outline, size, focal, np.divide(size, 2))
    if miss > max(OVAL[0] * outline.radius, OVAL[1]):
        (minor, major), axes = np.linalg.eigh(outline.shape)
        offset = axes[:, 1] * np.sqrt((major / minor) ** 2 - 1) * np.hypot(focal, minor)
        centres = outline.centre + offset, outline.centre - offset
        camera, _ = fitted_camera(outline, size, focal, min(centres, key=lambda c: np.hypot(*(c - np.divide(size, 2)))))
    return camera


def fitted_camera(outline: Ellipse, size: tuple[int, int], focal: float, centre: np.ndarray) -> tuple[Camera, float]:
    """With that principal point; and the pixels by which the nearest cone misses the outline."""
    camera = Camera(LEVEL, *size, (focal, focal), (float(centre[0]), float(centre[1])))
    middle = camera.rays(np.divide(size, 2))
    right = unit(np.cross(middle, [0, 0, 1]))
    camera = camera.posed(np.array([-middle, right, np.cross(right, middle)]) @ camera.axes, np.zeros(3))
    rays = camera.rays(outline.points(AROUND))
    axis = unit(np.linalg.lstsq(rays, np.ones(len(rays)))[0])
    angles = np.arccos(rays @ axis)
    miss = float(angles.std() / angles.mean() * outline.radius)
    return camera.posed(camera.axes, -axis / np.sin(angles.mean())), miss


def headings(camera: Camera, pixels: np.ndarray, inverse_depth: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """Where in the map each of (..., 2) pixels ends, on the ball or beside it; and how far from the ball's centre
    its ray passes. `inverse_depth` is one over the surroundings' distance."""
    rays = camera.rays(pixels)
    towards = unit(camera.position)
    sideways = rays - (rays @ towards)[..., None] * towards
    passing = np.linalg.norm(camera.position) * np.linalg.norm(sideways, axis=-1)
    angles = _heading_angles(camera, passing, inverse_depth)[..., None]
    return np.cos(angles) * towards + np.sin(angles) * unit(sideways), passing


def reflections(camera: Camera, directions: np.ndarray, inverse_depth: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """The inverse of `headings` on the ball: pixels, and the same distances, which are 1 in the blind spot."""
    towards = unit(camera.position)
    distance = np.linalg.norm(camera.position)
    table = np.sin(np.linspace(0, np.pi / 2, 256))
    along = directions @ towards
    passing = np.interp(np.arccos(along.clip(-1, 1)), _heading_angles(camera, table, inverse_depth), table)
    sines = (passing / distance)[..., None]
    rays = sines * unit(directions - along[..., None] * towards) - np.sqrt(1 - sines**2) * towards
    return camera.project(camera.position + rays)[0], passing


def pixel_grid(height: int, width: int) -> np.ndarray:
    """(height, width, 2): the column and row of each pixel's centre."""
    return np.stack(np.meshgrid(np.arange(width) + 0.5, np.arange(height) + 0.5), -1)


def unwrapped(view: BallView, height: int) -> tuple[np.ndarray, np.ndarray]:
    """A small equirectangular picture of the ball, and the second result of `reflections` for it."""
    scale = min(height / view.ellipse.radius, 1.0)
    pixels, passing = reflections(view.ball_camera, equirect_directions(height))
    return sampled(shrunk(view.ball.light, scale), scale * pixels), passing


def sampled(picture: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """At (H, W, 2) columns and rows; NaN beyond the picture."""
    x, y = np.moveaxis(pixels - 0.5, -1, 0).astype(np.float32)
    return cv2.remap(picture, x, y, cv2.INTER_LINEAR, borderValue=(np.nan,) * 3)


def _heading_angles(camera: Camera, passing: np.ndarray, inverse_depth: float) -> np.ndarray:
    """From the direction of the camera. On the ball, `passing` is the sine of the angle of incidence."""
    off_axis = np.arcsin((passing / np.linalg.norm(camera.position)).clip(0, 1))
    return 2 * np.arcsin(passing.clip(0, 1)) - off_axis - np.arcsin((inverse_depth * passing).clip(-1, 1))
