"""Each frame's exposure and white balance, from how its pixels differ from the map that all frames share.

These need the three channels apart and hardly interact with the shape, so they take a Gauss-Newton step of their own.
"""

from dataclasses import replace

import numpy as np

from ..solver.blocks import Block
from .agreement import Agreement, Tone

HEADROOM = 0.8  # of the ceiling; a clipped pixel would ask for more gain for ever


def exposure_step(block: Block, agreement: Agreement, views: np.ndarray, tone: Tone) -> Block:
    """The median frame keeps its recorded exposure."""
    is_unclipped = agreement.predicted + agreement.errors.clip(0) < tone.compress(np.array(HEADROOM * tone.ceiling))
    scales = agreement.scales[:, None] * is_unclipped
    slopes, errors = scales * agreement.per_log_gain, scales * agreement.errors
    gradient, information, squares = (
        np.stack([np.bincount(views, channel, len(block.value)) for channel in product.T], 1)
        for product in (slopes * errors, slopes * slopes, errors * errors)
    )
    step = gradient / (information + 1e-3 * information.mean() + block.prior.sigma[0] ** -2)
    value = block.value + step
    value *= block.prior.support(information * value**2, (squares - step * gradient).clip(0))
    return replace(block, value=value - np.quantile(value, 0.5, axis=0, method="higher"))
