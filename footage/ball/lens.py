"""The focal length and the surroundings' distance, which set how far round the ball the reflection reaches.

The map depends on the sum of two angles: the ball's radius as the camera sees it, and as the surroundings do. The rim
mirrors the backdrop only at the right sum. EXIF gives the first angle, and so does the stretch of a ball that is away
from the middle of the picture.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.special import softmax

from ...formats.colour import LUMINANCE
from ...parallel import each
from .stills import shrunk
from .views import BESIDE, BallView, fitted_camera, headings, pixel_grid, reflections, sampled

HALF_ANGLES = np.radians(np.geomspace(0.5, 32, 44))  # that the ball may fill
USUAL_HALF_ANGLE = (np.radians(5.0), 0.8)  # its median, and the deviation of its logarithm
USUAL_FOCAL = (1.2, 0.8)  # the same, in the picture's longer sides
LISTED_EVIDENCE = 6.0  # log odds that the picture must raise against EXIF
OUTLINE_SIGMA = (0.1, 0.001)  # pixels, and radii: by which a real ball's outline misses a cone
MATCH_EVIDENCE = 70.0  # log odds of a backdrop that matches its reflection perfectly
CHANCE = 0.35  # correlation that a horizon or a plain gradient gives at any scale
INVERSE_DEPTHS = np.linspace(0, 0.12, 16)  # one over the surroundings' distance in radii
USUAL_INVERSE_DEPTH = 0.015  # the mean of its exponential prior
MEASURED = 0.25  # deviation of the log focal length, below which it counts as measured
COMPARED_SIDE = 96  # pixels of the backdrop
RIM = 0.004  # radii; nearer the outline, a reflection is too squeezed to compare
RIM_PIXELS = 1.5  # the same, for a small ball
FAR_ODDS = 0.2  # posterior of the two least inverse depths, from which the surroundings count as infinitely far
LITTLE_OVERLAP = 0.1  # share of the backdrop; if only so much is reflected, the squared correlation is halved
BAND = (1.5, 5)  # pixels: the deviations between which detail is compared
CONTRAST = 0.2  # log light at which that detail saturates


@dataclass(frozen=True)
class Lens:
    focal: float  # pixels
    inverse_depth: float
    source: str  # of the focal length: "exif", "picture" or "assumed"


def solve_lens(view: BallView) -> Lens:
    """EXIF is believed unless the picture plainly contradicts it, as after a crop."""
    outline = view.whole_ellipse
    size = view.camera.width, view.camera.height
    comparison = _Comparison(view)

    def evidence(focal: float, inverse_depth: float) -> float:
        miss = fitted_camera(outline, size, focal, np.divide(size, 2))[1]
        stretch = -3 * np.log1p((miss / (OUTLINE_SIGMA[0] + OUTLINE_SIGMA[1] * outline.radius)) ** 2)
        return (
            stretch + MATCH_EVIDENCE * (max(comparison.likeness(focal, inverse_depth) - CHANCE, 0) / (1 - CHANCE)) ** 2
        )

    focals = outline.radius / np.tan(HALF_ANGLES)
    unlisted = np.array(each(lambda focal: evidence(focal, 0.0), focals))
    if listed := view.bracket.reference.still.listed_focal:
        believed = np.array(each(lambda inverse_depth: evidence(listed, inverse_depth), INVERSE_DEPTHS))
        if unlisted.max() < believed.max() + LISTED_EVIDENCE:
            odds = softmax(believed - INVERSE_DEPTHS / USUAL_INVERSE_DEPTH)
            return Lens(listed, float(odds @ INVERSE_DEPTHS) if odds[:2].sum() < FAR_ODDS else 0.0, "exif")
    prior = _log_normal(HALF_ANGLES, *USUAL_HALF_ANGLE) + _log_normal(focals / max(size), *USUAL_FOCAL)
    odds = softmax(prior + unlisted)
    focal = float(np.exp(odds @ np.log(focals)))
    return Lens(focal, 0.0, "picture" if odds @ np.log(focals / focal) ** 2 < MEASURED**2 else "assumed")


class _Comparison:
    """The backdrop's detail against that of its reflection, drawn into the backdrop's picture."""

    def __init__(self, view: BallView) -> None:
        self._view = view
        backdrop = shrunk(view.backdrop.light, COMPARED_SIDE / max(view.backdrop.light.shape))
        self._backdrop, self._ball = (
            np.log(light @ LUMINANCE + np.float32(view.toe)) for light in (backdrop, view.ball.light)
        )
        self._ball = cv2.GaussianBlur(self._ball, (0, 0), max(view.ellipse.radius / 400, 0.3))
        self._pixels = pixel_grid(*self._backdrop.shape)

    def likeness(self, focal: float, inverse_depth: float) -> float:
        """A correlation, lowered where little of the backdrop is reflected."""
        view = self._view.with_focal(focal)
        directions, passing = headings(view.camera.resized(*self._backdrop.shape[::-1]), self._pixels, inverse_depth)
        places, depths = reflections(view.ball_camera, directions, inverse_depth)
        mirrored = sampled(self._ball, places)
        both = (passing > BESIDE) & (depths < 1 - max(RIM, RIM_PIXELS / view.ellipse.radius)) & np.isfinite(mirrored)
        one, other = (
            _band(np.where(both, image, 0), both.astype(np.float32))[both] for image in (self._backdrop, mirrored)
        )
        correlation = one @ other / (np.linalg.norm(one) * np.linalg.norm(other) + 1e-9)
        return float(correlation * np.sqrt(both.mean() / (both.mean() + LITTLE_OVERLAP)))


def _band(image: np.ndarray, known: np.ndarray) -> np.ndarray:
    fine, coarse = (
        cv2.GaussianBlur(image, (0, 0), sigma) / (cv2.GaussianBlur(known, (0, 0), sigma) + 1e-6) for sigma in BAND
    )
    return np.tanh((fine - coarse) / CONTRAST)


def _log_normal(values: np.ndarray, median: float, sigma: float) -> np.ndarray:
    return -0.5 * (np.log(values / median) / sigma) ** 2
