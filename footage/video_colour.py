"""A decoded video frame to upright pixels, and those to linear light. The numbers in tags are those of ITU-T H.273."""

import sys
import warnings
from functools import cache
from types import ModuleType
from unittest.mock import Mock

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, Interpolation

from ..formats.colour import CLIPPED_CODE, from_srgb, to_fractions
from ..formats.photos import DISPLAY_WHITE, Photo
from ..formats.profiles import srgb_codes
from ..formats.spaces import clip_level, to_linear

KEPT_SIDE = 1920  # pixels; 4K records colour no finer, and 60 such frames are all that the map can use
SCALING = Interpolation.AREA | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
DEEP_RGB = "gbrp16le"  # with that scaling, FFmpeg gets the colours of rgb48le wrong
DEEP_WHITE = 255 << 8  # where FFmpeg puts a limited range's white; under PQ, the shortfall is 3 % of the light
HLG_WHITE = 0.75  # the signal of white paper under HLG (ITU-R BT.2408)
PQ_WHITE = 203.0  # cd/m2 of white paper under PQ (the same)
GAMUTS = {9: "ITU-R BT.2020", 12: "Display P3"}  # any other tag, or none, is taken for Rec.709


def to_photo(
    frame: av.VideoFrame, pixel_aspect: float = 1.0, colour_space: str | None = None, side: int = KEPT_SIDE
) -> Photo:
    """sRGB codes as deep as the clip's, or linear light if the clip can be brighter than white."""
    codes = upright_codes(frame, pixel_aspect, side)
    if colour_space:
        values = to_fractions(codes)
        light = to_linear(values, colour_space)
        level = clip_level(values, colour_space)
    else:
        light = _to_light(codes, frame)
        level = _to_light(np.full(3, round(255 * CLIPPED_CODE), np.uint8), frame).min()
    if level >= DISPLAY_WHITE:
        return Photo(light, None, clip_level=float(level))
    deep = srgb_codes(light)
    return Photo(deep if codes.dtype == np.uint16 else cv2.convertScaleAbs(deep, alpha=1 / 257), None)


def upright_codes(frame: av.VideoFrame, pixel_aspect: float = 1.0, side: int = KEPT_SIDE) -> np.ndarray:
    """Full-range RGB in square pixels, the way up that a player shows it: uint8, or uint16 from a deeper clip."""
    deep = frame.format.components[0].bits > 8
    scale = min(1.0, side / max(frame.width * pixel_aspect, frame.height))
    size = round(frame.width * pixel_aspect * scale), round(frame.height * scale)
    rgb = frame.reformat(*size, DEEP_RGB if deep else "rgb24", interpolation=SCALING, dst_color_range="JPEG")
    pixels = rgb.to_ndarray()
    if deep and frame.color_range != ColorRange.JPEG:
        pixels = (pixels * np.float32(65535 / DEEP_WHITE)).round().clip(0, 65535).astype(np.uint16)
    return _as_displayed(pixels, frame)


def _as_displayed(pixels: np.ndarray, frame: av.VideoFrame) -> np.ndarray:
    """To the nearest quarter turn. The matrix shows a stored (x, y) at (a x + c y, b x + d y), and may mirror."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return pixels
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    pixels, across, down = (pixels.swapaxes(0, 1), c, b) if abs(b) > abs(a) else (pixels, a, d)
    return pixels[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]


def _to_light(codes: np.ndarray, frame: av.VideoFrame) -> np.ndarray:
    """Linear Rec.709 by the frame's own tags, with white paper at 1."""
    light = _decoding_table(frame.color_trc, codes.dtype)[codes]
    if frame.color_primaries not in GAMUTS:
        return light
    matrix = _colour_science().matrix_RGB_to_RGB(GAMUTS[frame.color_primaries], "ITU-R BT.709", None)
    return (light @ matrix.T.astype(np.float32)).clip(0)


@cache
def _decoding_table(tag: int, codes: np.dtype) -> np.ndarray:
    """The scene's light for each code, so a camera's curve is undone and no display's is applied."""
    signal = np.linspace(0, 1, np.iinfo(codes).max + 1)
    match tag:
        case 1 | 6 | 14 | 15:
            light = _colour_science().models.oetf_inverse_BT709(signal)
        case 4 | 5 | 8:
            light = signal ** {4: 2.2, 5: 2.8, 8: 1.0}[tag]
        case 16:
            light = _colour_science().models.eotf_ST2084(signal) / PQ_WHITE
        case 18:
            decode = _colour_science().models.oetf_inverse_BT2100_HLG
            light = decode(signal) / decode(HLG_WHITE)
        case _:
            light = from_srgb(signal)
    return light.astype(np.float32)


@cache
def _colour_science() -> ModuleType:
    """Its import takes a second, so it waits for a clip that needs it.

    The import also changes how NumPy prints and, where Matplotlib is missing, warns and installs mocks of it."""
    with np.printoptions(), warnings.catch_warnings(action="ignore"):
        import colour
    for name, module in sys.modules.copy().items():
        if isinstance(module, Mock):
            sys.modules.pop(name, None)
    return colour
