"""Where in a picture there may be a ball: circles along which edges run."""

import cv2
import numpy as np
from scipy import fft

from ...parallel import each
from .outline import Ellipse
from .stills import shrunk

SEARCHED_SIDE = 2100  # pixels at most, in which edges are found
POOLING = 3  # pixels a side whose edge directions are averaged; the lines in a ball's rim are finer than its outline
RADII = 10 * 2 ** (np.arange(10) / 10)  # pooled pixels, at each level of the pyramid: one octave
GRADIENT_FLOOR = 2.0  # codes per pixel; a gentler slope has no direction
CANDIDATES = 4  # from each level
SAME_CIRCLE = 0.2  # radii by which two circles' centres and radii may differ in all, and still be one
BANDS = (0.96, 1.18)  # radii at which edges should run along the circle, and should not
BAND_WIDTH = 0.045  # radii: the deviation of each
OUTSIDE_WEIGHT = 0.6  # of the outer band, against the inner one


def ring_candidates(picture: np.ndarray) -> list[Ellipse]:
    """The circles along which edges run most consistently, a few for each octave of size."""
    scale = 1 / np.ceil(max(picture.shape) / SEARCHED_SIDE)
    found = []
    level = shrunk(picture, scale)
    while min(level.shape[:2]) > 1.6 * POOLING * RADII[0]:
        kept: list[Ellipse] = []
        for _, x, y, radius in sorted(_rings(_edge_directions(level)), reverse=True):
            gaps = (np.hypot(*(other.centre - (x, y))) + abs(other.radius - radius) for other in kept)
            if all(gap > SAME_CIRCLE * radius for gap in gaps):
                kept.append(Ellipse.circle(x, y, radius))
        found += [circle.transformed(POOLING / scale, np.zeros(2)) for circle in kept[:CANDIDATES]]
        level = shrunk(level, 0.5)
        scale = scale / 2
    return found


def _edge_directions(picture: np.ndarray) -> np.ndarray:
    """The gradient's doubled angle as a complex number, whose length is near 1 on any clear edge. It is pooled."""
    across, down = (cv2.Scharr(picture, cv2.CV_32F, *order, scale=1 / 32) for order in ((1, 0), (0, 1)))
    mean = np.full((1, 3), 1 / 3, np.float32)
    xx, yy, xy = (cv2.transform(product, mean) for product in (across * across, down * down, across * down))
    energy = xx + yy + GRADIENT_FLOOR**2
    return shrunk((xx - yy) / energy, 1 / POOLING) + 2j * shrunk(xy / energy, 1 / POOLING)


def _rings(directions: np.ndarray) -> list[tuple[float, float, float, float]]:
    """Score, column, row and radius, where edges run along a circle just inside it and not outside it."""
    reach = int(1.3 * RADII[-1]) + 2
    shape = [fft.next_fast_len(side + 2 * reach) for side in directions.shape]
    spectrum = fft.fft2(directions.astype(np.complex64), shape)
    x, y = np.meshgrid(*[np.arange(-reach, reach + 1)] * 2)

    def peaks(radius: float) -> list[tuple[float, float, float, float]]:
        rim, outside = (np.exp(-0.5 * ((np.hypot(x, y) / radius - at) / BAND_WIDTH) ** 2) for at in BANDS)
        kernel = (rim / rim.sum() - OUTSIDE_WEIGHT * outside / outside.sum()) * np.exp(-2j * np.arctan2(y, x))
        scores = fft.ifft2(spectrum * fft.fft2(kernel.astype(np.complex64), shape)).real
        scores = np.ascontiguousarray(scores[reach:, reach:][: len(directions), : directions.shape[1]])
        rows, columns = np.nonzero(scores == cv2.dilate(scores, np.ones((7, 7), np.uint8)))
        best = np.argsort(scores[rows, columns])[-CANDIDATES:]
        return [(float(scores[r, c]), c + 0.5, r + 0.5, radius) for r, c in zip(rows[best], columns[best], strict=True)]

    return [peak for found in each(peaks, RADII) for peak in found]
