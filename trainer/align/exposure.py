"""Each frame's exposure and white balance, from how its pixels differ from the map that all frames share."""

import numpy as np

from .agreement import Agreement, Tone

DOUBT = 0.5  # natural logarithm; only a frame that shows next to nothing is held to what EXIF says
STEADY = 0.012  # a spread this small over the frames is the estimate's own error, not the camera's doing


def exposure_step(agreement: Agreement, views: np.ndarray, tone: Tone, drift: np.ndarray) -> np.ndarray:
    """New `drift`: (V, 3) logarithms of each frame's gain over its recorded one. The usual frame keeps its own."""
    unclipped = agreement.predicted < tone.compress(np.array(0.8 * tone.ceiling))
    slopes = (1 - np.exp(-agreement.predicted)) * unclipped
    weighted = agreement.weights[:, None] * slopes
    pulls, weights = (
        np.stack([np.bincount(views, band, len(drift)) for band in (weighted * term).T], 1)
        for term in (agreement.residuals, slopes)
    )
    weights += 1e-3 * weights.mean() + DOUBT**-2
    drift = drift + pulls / weights
    return drift - np.quantile(drift, 0.5, axis=0, method="higher")


def settled(drift: np.ndarray) -> np.ndarray:
    """The drift, with brightness and colour each taken as constant if no frame differs by more than noise."""
    brightness = drift.mean(1, keepdims=True)
    parts = brightness, drift - brightness
    return sum(part * (np.mean(part**4) ** 0.25 > STEADY) for part in parts) + np.zeros_like(drift)
