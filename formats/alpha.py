"""Integer images whose colour was multiplied by alpha. PNG cannot say so, so the outline's pixels are asked."""

from collections.abc import Callable

import numpy as np

from .colour import from_srgb, to_fractions, to_srgb

LEAST_EDGE_PIXELS = 16  # both faint and strong ones; with fewer, the image is taken as straight
ROUNDING = 2 / 255
DARKEST = 0.02  # darker codes are mostly rounding

Undoing = Callable[[np.ndarray, np.ndarray], np.ndarray]


def in_codes(colour: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Undoes a multiplication of the encoded values, as video editors and TIFF do it."""
    return colour / alpha


def in_light(colour: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Undoes a multiplication of linear light, as renderers do it."""
    return to_srgb(from_srgb(colour) / alpha)


def straightened(codes: np.ndarray, alpha: np.ndarray, undo: Undoing | None = None) -> np.ndarray:
    """Straight colour. Unless `undo` is known, it is whichever makes faint edge pixels as bright as strong ones."""
    edge = np.nonzero((alpha > 0) & (alpha < 1))
    colour = to_fractions(codes[edge])
    coverage = alpha[edge][:, None]
    if undo is None and ((undo := _likeliest(colour, coverage)) is None or codes[alpha == 0].any()):
        return codes
    codes = codes.copy()
    codes[edge] = (undo(colour, coverage).clip(0, 1) * np.iinfo(codes.dtype).max).round()
    return codes


def _likeliest(colour: np.ndarray, coverage: np.ndarray) -> Undoing | None:
    faint = coverage[:, 0] < 0.5
    if min(faint.sum(), (~faint).sum()) < LEAST_EDGE_PIXELS:
        return None

    def mismatch(undo: Undoing | None) -> float:
        brightness = np.log((undo(colour, coverage) if undo else colour).max(1).clip(DARKEST))
        return abs(brightness[faint].mean() - brightness[~faint].mean())

    limits = {in_light: to_srgb(coverage), in_codes: coverage}  # what white becomes
    return min([None, *(undo for undo, limit in limits.items() if (colour <= limit + ROUNDING).all())], key=mismatch)
