"""Laying two exposures of one view over each other, however much their brightness differs."""

from contextlib import suppress
from dataclasses import dataclass

import cv2
import numpy as np

from .stills import Codes, shrunk

NOISE = 1.0  # codes; fainter detail counts for little
BRIGHT = 240.0  # codes; from here a camera's curve flattens all detail
COARSEST = 100  # pixels along the longer side, at which the shift is searched for
TEXTURED = 0.1  # share of the picture in which both must show detail, for more than a shift to be solved
SHIFT_COST = 0.3  # share of the correlation that the farthest shift loses, so that a lone highlight stays put
CONVERGENCE = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 1e-4)


@dataclass(frozen=True)
class Match:
    warp: np.ndarray  # (3, 3): from the fixed picture's pixels to the moving one's, with centres at +0.5
    likeness: float  # the correlation of their detail, where both show some
    overlap: float  # share of the picture where they do


def detail(picture: np.ndarray) -> np.ndarray:
    """(H, W): fine structure over its local contrast. Exposure hardly changes it, and flat parts are zero."""
    grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
    band = cv2.GaussianBlur(grey, (0, 0), 1.0) - cv2.GaussianBlur(grey, (0, 0), 3.0)
    return band / np.sqrt(_energy(band) + NOISE**2)


def register(
    fixed: np.ndarray, moving: np.ndarray, reach: float, side: int, weights: np.ndarray | None = None
) -> Match:
    """Of two (H, W, 3) pictures of one size, to a fraction of a pixel at `side` pixels long. They may be shifted by
    the share `reach` of that side. The warp is a homography, or affine if `weights` pick out a part."""
    warp = np.eye(3)
    fixed, moving = _clipped_alike(fixed, moving)
    motion = cv2.MOTION_HOMOGRAPHY if weights is None else cv2.MOTION_AFFINE
    finest = min(side, max(fixed.shape))
    sides = np.geomspace(min(COARSEST, finest), finest, 2 + int(np.log2(max(finest / COARSEST, 1)) / 1.5))
    for level, length in enumerate(sides):
        scale = length / max(fixed.shape)
        one, other = (detail(shrunk(picture, scale)) for picture in (fixed, moving))
        inside = np.ones_like(one) if weights is None else shrunk(weights, scale)
        local = scaling(scale) @ warp @ scaling(1 / scale)
        local = local @ _shift(one * inside, warped(other, local, one.shape), 2 if level else int(reach * length))
        if _compared(one, warped(other, local, one.shape), inside)[1] > TEXTURED:
            local = _refined(one, other, local, inside, motion)
        warp = scaling(1 / scale) @ local @ scaling(scale)
    return Match(warp, *_compared(one, warped(other, local, one.shape), inside))


def warped(image: np.ndarray, warp: np.ndarray, shape: tuple[int, ...], method: int = cv2.INTER_LINEAR) -> np.ndarray:
    """The moving picture on the fixed one's pixels, and zero beyond its edge."""
    return cv2.warpPerspective(image, _whole_centres(warp), shape[1::-1], flags=method | cv2.WARP_INVERSE_MAP)


def warped_codes(codes: Codes, warp: np.ndarray, shape: tuple[int, ...]) -> Codes:
    """What lies beyond the picture's edge counts as clipped."""
    clipped = 1 - warped((codes.clipped == 0).astype(np.float32), warp, shape)
    return Codes(warped(codes.values, warp, shape, cv2.INTER_CUBIC).clip(0), (clipped > 0.05).astype(np.float32))


def scaling(scale: float) -> np.ndarray:
    return np.diag([scale, scale, 1.0])


def translation(x: float, y: float) -> np.ndarray:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1.0]])


def mapped(warp: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """(N, 2) columns and rows."""
    return cv2.perspectiveTransform(pixels.astype(float)[None], warp)[0]


def _clipped_alike(*pictures: np.ndarray) -> list[np.ndarray]:
    """Each clipped over as much of its area as the brightest is, since the rim of a clipped patch is an edge too."""
    samples = [picture[:: 1 + len(picture) // 128, :: 1 + len(picture) // 128].reshape(-1, 3) for picture in pictures]
    shares = np.min([(sample < BRIGHT).mean(0) for sample in samples], 0)
    levels = [
        [np.quantile(*channel) if channel[1] < 0.99 else np.inf for channel in zip(sample.T, shares, strict=True)]
        for sample in samples
    ]
    return [np.minimum(picture, np.array(level, np.float32)) for picture, level in zip(pictures, levels, strict=True)]


def _whole_centres(warp: np.ndarray) -> np.ndarray:
    """For OpenCV, whose pixel centres are whole numbers."""
    return translation(-0.5, -0.5) @ warp @ translation(0.5, 0.5)


def _energy(band: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(band * band, (0, 0), 4.0)


def _shift(one: np.ndarray, other: np.ndarray, reach: int) -> np.ndarray:
    """The peak of their cross-correlation, between the pixels."""
    scores = cv2.matchTemplate(np.pad(other, reach + 1), one, cv2.TM_CCORR)
    steps = np.arange(-reach - 1, reach + 2) / (reach + 1)
    preferred = (scores + 1e-3) * (1 - SHIFT_COST * np.hypot(steps, steps[:, None]) * (reach > 2))
    row, column = np.add(np.unravel_index(preferred[1:-1, 1:-1].argmax(), (2 * reach + 1,) * 2), 1)
    lines = scores[row, column - 1 : column + 2], scores[row - 1 : row + 2, column]
    x, y = (np.clip((after - before) / (2 * max(2 * at - before - after, 1e-3)), -1, 1) for before, at, after in lines)
    is_clear = scores[row, column] > 1  # a pixel's worth of detail in common
    return translation(column - reach - 1 + x, row - reach - 1 + y) if is_clear else np.eye(3)


def _refined(one: np.ndarray, other: np.ndarray, warp: np.ndarray, inside: np.ndarray, motion: int) -> np.ndarray:
    """By ECC (Evangelidis and Psarakis, 2008), which raises if the pictures are too unlike."""
    start = _whole_centres(warp).astype(np.float32)[: 3 if motion == cv2.MOTION_HOMOGRAPHY else 2]
    masks = (inside > 0.5).view(np.uint8), np.ones(other.shape, np.uint8)
    with suppress(cv2.error):
        found = cv2.findTransformECCWithMask(one, other, *masks, start, motion, CONVERGENCE, 1)[1]
        found = translation(0.5, 0.5) @ np.vstack([found, [0, 0, 1]])[:3] @ translation(-0.5, -0.5)
        return max(warp, found, key=lambda tried: _compared(one, warped(other, tried, one.shape), inside)[0])
    return warp


def _compared(one: np.ndarray, other: np.ndarray, inside: np.ndarray) -> tuple[float, float]:
    shared = float((np.sqrt(_energy(one) * _energy(other)) * inside).sum())
    return float((one * other * inside).sum()) / (shared + 1e-6), shared / float(inside.sum())
