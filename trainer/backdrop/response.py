"""The shoulder of the camera's response curve. A spot that is seen directly and in a dimming reflector is a bracket
of two exposures, whose ratio falls in the highlights as far as the curve rolls off."""

import numpy as np

from ..align.estimate import Observed
from ..model import cubemap
from ..model.sensor import SHOULDER, linearised

CELLS = 32  # along a cube face; each is one such spot
FEWEST = (6, 100)  # pixels of each kind in a cell, and cells
WIDEST_FOOTPRINT = 0.08  # radians
USABLE = (0.02, 0.9)  # recorded values, between the noise and clipping
TEXTURE = 0.3  # share of a cell's own variation by which its two views may differ
LEAST_NOISE = 0.02  # of their logarithms
SHOULDERS = np.linspace(0, 0.96, 25)  # that are tried; at 1, white would stand for infinite light


def measure_shoulder(seen: Observed, rim: float) -> float:
    """From 8-bit or 16-bit frames, read with no shoulder. Exactly 0 unless the evidence is clear."""
    seen = seen.take(
        np.flatnonzero(seen.hits.escapes & (seen.insets > rim + 1) & (seen.hits.footprint < WIDEST_FOOTPRINT))
    )
    keys = 2 * cubemap.cell_of(seen.hits.direction, CELLS) + seen.hits.is_direct
    counts = np.bincount(keys, minlength=12 * CELLS**2).reshape(-1, 2, 1)
    shared = (counts >= FEWEST[0]).all((1, 2))
    if shared.sum() < FEWEST[1]:
        return 0.0

    def means(values: np.ndarray) -> np.ndarray:
        """(cells, reflected and direct, channels)."""
        sums = np.stack([np.bincount(keys, channel, counts.size) for channel in values.T], 1)
        return sums.reshape(-1, 2, 3)[shared] / counts[shared]

    tones = np.log(seen.colours + 1e-3)
    recorded, radiance = means(tones), means(np.log(seen.radiance + 1e-3))
    variances = (means(tones**2) - recorded**2).clip(0)
    weights = 1 / ((variances / counts[shared]).sum(1) + TEXTURE**2 * variances.max(1) + LEAST_NOISE**2)
    recorded = np.exp(recorded).clip(*USABLE)
    weights *= ((recorded > USABLE[0]) & (recorded < USABLE[1])).all(1)

    def misfit(shoulder: float) -> float:
        """Errors are taken back to recorded values, or a steeper inverse would pay for its noise."""
        lifts = linearised(recorded, shoulder) / recorded
        errors = np.diff(radiance + np.log(lifts), axis=1)[:, 0]
        errors -= np.quantile(errors, 0.5, 0, weights=weights + 1e-9, method="inverted_cdf")
        return float(np.log1p(weights * (errors / np.square(lifts).mean(1)) ** 2).sum())

    misfits = np.array([misfit(shoulder) for shoulder in SHOULDERS])
    return float(SHOULDERS[misfits.argmin()] * SHOULDER.support(misfits[0] - misfits.min(), misfits.min()))
