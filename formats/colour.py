"""The sRGB curve and Rec.709 luminance, for NumPy arrays and torch tensors alike."""

from typing import Any

import numpy as np

LUMINANCE = np.array([0.2126, 0.7152, 0.0722], np.float32)
MID_GREY = 0.18  # linear light; the median of a well exposed picture
CLIPPED_CODE = 250 / 255  # noise and compression move a clipped value a few codes down from the top


def to_srgb(linear: Any) -> Any:
    """Encode linear light, clipped to [0, 1]."""
    linear = linear.clip(0, 1)
    toe = linear <= 0.0031308
    return toe * 12.92 * linear + ~toe * (1.055 * linear.clip(0.0031308, 1) ** (1 / 2.4) - 0.055)


def from_srgb(encoded: Any) -> Any:
    """Decode values in [0, 1] to linear light."""
    toe = encoded <= 0.04045
    return toe * encoded / 12.92 + ~toe * ((encoded + 0.055) / 1.055) ** 2.4


def to_bytes(linear: np.ndarray) -> np.ndarray:
    """Linear light as 8-bit sRGB."""
    return (255 * to_srgb(linear)).round().astype(np.uint8)


def to_fractions(values: np.ndarray) -> np.ndarray:
    """A file's values as float32, with the top code of an integer type at 1."""
    return values.astype(np.float32) / np.float32(np.iinfo(values.dtype).max if values.dtype.kind == "u" else 1)
