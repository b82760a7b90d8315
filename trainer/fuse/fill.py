"""What the map holds in directions that were not seen."""

import numpy as np
from skimage.filters import threshold_otsu

from ..model import cubemap

BLUR_SIZE = 8  # cube face whose texels are about the width of the paper's blur
FEATHER_SIZE = 32
SOFTENING = 2  # texels


def blurred(atlas: np.ndarray, size: int) -> np.ndarray:
    """The atlas, seamlessly blurred over about the texels of a face of `size`."""
    sums = np.concatenate([atlas[..., :3], np.ones_like(atlas[..., 3:])], -1)
    while sums.shape[1] - 1 > size:
        sums = cubemap.halved(sums)
    return cubemap.enlarged(sums / sums[..., 3:], atlas.shape[1] - 1)


def filled_smoothly(atlas: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Continue the `known` part (an atlas of shares, 0 to 1) into the rest. Highlights are left out of the fill, so
    that a sun at the edge of what was seen does not light half the sphere."""
    share = known[..., :1]
    seen = atlas[..., :3][known[..., 0] > 0.5][::7]
    if not len(seen):
        return atlas
    tamed = np.minimum(atlas[..., :3], np.float32(np.quantile(seen, 0.98)))
    fill = cubemap.smooth_mean(np.concatenate([tamed * share, share], -1), 1.0)
    return fill + share * (atlas - fill)


def softened(atlas: np.ndarray, dense: np.ndarray) -> np.ndarray:
    """Blur where pixels are too few for the texels, and would show one by one as speckle."""
    return dense * atlas + (1 - dense) * blurred(atlas, (atlas.shape[1] - 1) // SOFTENING)


def filled_by_blur(atlas: np.ndarray, visibility: np.ndarray) -> np.ndarray:
    """The paper's supplement S4: blur what lies under Otsu's threshold of the visibility, with a feathered edge."""
    seen = (visibility > threshold_otsu(visibility[..., 0].ravel())).astype(np.float32)
    share = (2 * blurred(seen, FEATHER_SIZE)[..., :1]).clip(0, 1)
    return share * atlas + (1 - share) * blurred(atlas, BLUR_SIZE)
