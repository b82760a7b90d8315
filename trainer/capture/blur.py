"""Which frames are more blurred than their neighbours, by shake or a lost focus."""

from dataclasses import replace

import cv2
import numpy as np
from scipy import ndimage

from ...parallel import each
from .frame import Frame

SCALES = (0.8, 2.4)  # pixels; the deviations of two Gaussians, under which the edges' energy is compared
SIDE = 256  # pixels of the middle of a frame that are measured
NEIGHBOURS = 11  # frames that show nearly the same things
SHARPER = 30  # percentile of their blur that counts as none
TOLERATED = 0.6  # square pixels of blur beyond that, at which a frame's weight is halved


def weighted_by_blur(frames: list[Frame]) -> list[Frame]:
    variances = np.array(each(_edge_variance, frames))
    excess = (variances - ndimage.percentile_filter(variances, SHARPER, NEIGHBOURS)).clip(0)
    weights = 1 / (1 + (excess / TOLERATED) ** 2)
    return [replace(frame, weight=float(weight)) for frame, weight in zip(frames, weights, strict=True)]


def _edge_variance(frame: Frame) -> float:
    """The energy of an edge's gradient falls as one over its width, to which a further blur adds in squares."""
    window = tuple(slice(max(side - SIDE, 0) // 2, (side + SIDE) // 2) for side in frame.mask.shape)
    green = frame.colour[window][..., 1].astype(np.float32)
    green = green if frame.colour.dtype.kind == "u" else np.sqrt(green.clip(0, 2 * green.mean()))
    inside = frame.insets[window] > 2 * SCALES[1]
    fine, coarse = (
        np.square(np.gradient(cv2.GaussianBlur(green, (0, 0), scale))).sum(0)[inside].sum() + 1e-12 for scale in SCALES
    )
    ratio = max((fine / coarse) ** 2, 1.1)
    return float((SCALES[1] ** 2 - ratio * SCALES[0] ** 2) / (ratio - 1))
