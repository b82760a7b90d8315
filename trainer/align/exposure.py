"""Each frame's exposure and white balance, from how its pixels differ from the map that all frames share."""

import numpy as np

from .agreement import Agreement, Tone

DOUBT = 0.5  # natural logarithm; only a frame that shows next to nothing is held to what EXIF says
# What a frame's gain must explain, as a share of the squared error that it leaves. Smaller ones come from edges in the
# map, and where only neighbouring frames overlap, as in a flat mirror, they would add up along the arc.
EXPLAINED = 0.15
STEADY = 0.012  # a spread this small over the frames is the estimate's own error, not the camera's doing


def exposure_step(agreement: Agreement, views: np.ndarray, tone: Tone, drift: np.ndarray) -> np.ndarray:
    """New `drift`: (V, 3) logarithms of each frame's gain over its recorded one. The usual frame keeps its own."""
    brighter = agreement.predicted + agreement.residuals.clip(0)  # a clipped pixel would ask for more gain for ever
    unclipped = brighter < tone.compress(np.array(0.8 * tone.ceiling))
    slopes = (1 - np.exp(-agreement.predicted)) * unclipped
    residuals = agreement.residuals * unclipped
    pulls, weights, squares = (
        np.stack([np.bincount(views, agreement.weights * band, len(drift)) for band in product.T], 1)
        for product in (slopes * residuals, slopes * slopes, residuals * residuals)
    )
    steps = pulls / (weights + 1e-3 * weights.mean() + DOUBT**-2)
    drift, unexplained = drift + steps, (squares - steps * pulls).clip(0)
    drift *= (1 - EXPLAINED * unexplained / (weights * drift**2 + 1e-30)).clip(0)
    return _settled(drift - np.quantile(drift, 0.5, axis=0, method="higher"))


def _settled(drift: np.ndarray) -> np.ndarray:
    """The drift, with brightness and colour each taken as constant if no frame differs by more than noise."""
    brightness = drift.mean(1, keepdims=True)
    parts = brightness, drift - brightness
    return sum(part * (np.mean(part**4) ** 0.25 > STEADY) for part in parts) + np.zeros_like(drift)
