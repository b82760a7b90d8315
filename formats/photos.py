"""Frames and masks as cameras, renderers and paint programs save them."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from .alpha import in_codes, straightened
from .colour import from_srgb, to_fractions
from .decoding import decode, stood_upright
from .errors import PanoLessError
from .profiles import as_srgb, srgb_codes
from .spaces import SRGB, clip_level, to_linear
from .transforms import same_shape

DISPLAY_WHITE = 1.0  # a named space that clips below this fits in sRGB codes
LEAST_ALPHA = 1e-4  # to divide by


@dataclass(frozen=True)
class Photo:
    colour: np.ndarray  # (H, W, 3), straight: sRGB codes if the type is an integer, else linear light
    alpha: np.ndarray | None  # (H, W), float32 from 0 to 1
    exposure: float | None = None  # shutter time * ISO / f-number squared, where EXIF has a shutter time
    clip_level: float = np.inf  # of linear light that was stored as codes, such as log; a pose file has this key too
    orientation: int = 1  # EXIF's, which has been applied


def read_photo(path: Path, colour_space: str | None = None) -> Photo:
    """The upright image in Rec.709. `colour_space` is an OpenColorIO name, and overrides an embedded profile."""
    colour, stored_alpha, header = decode(path)
    alpha = None if stored_alpha is None else np.nan_to_num(to_fractions(stored_alpha), copy=False).clip(0, 1)
    is_coded = colour.dtype.kind == "u"
    level = header.clip_level
    if alpha is not None and is_coded:
        colour = straightened(colour, alpha, in_codes if header.is_premultiplied else None)
    elif alpha is not None and header.is_premultiplied:
        with np.errstate(all="ignore"):
            colour = colour / alpha.clip(LEAST_ALPHA)[..., None]
    if colour_space and not (is_coded and colour_space.lower() == SRGB):
        values = to_fractions(colour)
        colour = to_linear(values, colour_space)
        level = clip_level(values, colour_space) if is_coded else level
        if is_coded and level < DISPLAY_WHITE:
            colour = srgb_codes(colour)
            level = np.inf
    elif header.profile and is_coded and not colour_space:
        colour = as_srgb(colour, header.profile, path)
    return Photo(colour, alpha, header.exposure, level, header.orientation)


def read_mask(path: Path, width: int, height: int, orientation: int = 1) -> np.ndarray:
    """Coverage from 0 to 1 at the frame's size: the file's alpha if that varies, else its brightness.

    A mask that lies on its side is turned by its frame's EXIF `orientation`."""
    colour, alpha, _ = decode(path)
    has_alpha = alpha is not None and alpha.min() < alpha.max()
    values = alpha if alpha is not None and has_alpha else np.maximum(np.maximum(*colour.T[:2]), colour.T[2]).T
    mask = np.nan_to_num(to_fractions(values), posinf=1).clip(0)
    mask = mask.clip(0, 1) if has_alpha else mask / max(mask.max(), 1e-9)  # labels such as 0 and 1
    if not same_shape(mask.shape[::-1], (width, height)):
        mask = stood_upright(mask, orientation)
    if not same_shape(mask.shape[::-1], (width, height)):
        raise PanoLessError(f"{path} is {values.shape[1]} x {len(values)}, another shape than its frame.")
    shrinking = mask.shape[1] > width
    return cv2.resize(mask, (width, height), interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR)


def repaired(colour: np.ndarray) -> np.ndarray:
    """Without negative light, and with the median of its neighbours for each pixel that is not finite."""
    if colour.dtype.kind != "f" or (colour.min() >= 0 and colour.max() < np.inf):
        return colour
    broken = ~np.isfinite(colour).all(-1, keepdims=True)
    colour = np.where(broken, np.float32(0), colour).clip(0)
    return np.where(broken, cv2.medianBlur(colour, 3), colour) if broken.any() else colour


def decoded(colour: np.ndarray) -> np.ndarray:
    """A photo's colours as linear light."""
    if colour.dtype == np.uint8 and colour.ndim == 3:
        return cv2.LUT(colour, _decoding_table(colour.dtype))
    return _decoding_table(colour.dtype).take(colour) if colour.dtype.kind == "u" else colour


@cache
def _decoding_table(dtype: np.dtype) -> np.ndarray:
    return from_srgb(np.linspace(0, 1, np.iinfo(dtype).max + 1)).astype(np.float32)
