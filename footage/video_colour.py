"""A decoded video frame to upright pixels, and those to linear light. The numbers in tags are those of ITU-T H.273."""

from collections.abc import Callable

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
HLG_WHITE = 0.75  # the signal of white paper, and its brightness in cd/m2 under PQ (ITU-R BT.2408)
PQ_WHITE = 203.0
D65 = (0.3127, 0.3290)
REC_709 = ((0.64, 0.33), (0.30, 0.60), (0.15, 0.06))
PRIMARIES = {9: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)), 12: ((0.68, 0.32), (0.265, 0.69), (0.15, 0.06))}


def _from_bt709(signal: np.ndarray) -> np.ndarray:
    """The camera's curve undone, not a display's applied: it is the scene's light that is wanted."""
    return np.where(signal < 0.081, signal / 4.5, ((signal + 0.099) / 1.099) ** (1 / 0.45))


def _from_hlg(signal: np.ndarray) -> np.ndarray:
    def scene(signal: np.ndarray) -> np.ndarray:
        return np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)

    return scene(signal) / scene(np.array(HLG_WHITE))


def _from_pq(signal: np.ndarray) -> np.ndarray:
    power = signal ** (32 / 2523)
    return 10_000 / PQ_WHITE * ((power - 107 / 128).clip(0) / (2413 / 128 - 2392 / 128 * power)) ** (8192 / 1305)


CURVES: dict[int, Callable[[np.ndarray], np.ndarray]] = {  # any other tag, or none, is taken for sRGB
    **dict.fromkeys((1, 6, 14, 15), _from_bt709),
    4: lambda signal: signal**2.2,
    5: lambda signal: signal**2.8,
    8: lambda signal: signal,
    16: _from_pq,
    18: _from_hlg,
}


def to_photo(
    frame: av.VideoFrame, pixel_aspect: float = 1.0, colour_space: str | None = None, side: int = KEPT_SIDE
) -> Photo:
    """sRGB codes as deep as the clip's, or linear light if the clip can be brighter than white."""
    codes = upright_codes(frame, pixel_aspect, side)
    if colour_space:
        light, level = to_linear(to_fractions(codes), colour_space), clip_level(to_fractions(codes), colour_space)
    else:
        light, level = _to_light(codes, frame), _to_light(np.full(3, round(255 * CLIPPED_CODE), np.uint8), frame).min()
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
    table = CURVES.get(frame.color_trc, from_srgb)(np.linspace(0, 1, np.iinfo(codes.dtype).max + 1))
    light = table.astype(np.float32)[codes]
    if frame.color_primaries not in PRIMARIES:
        return light
    matrix = np.linalg.solve(_to_xyz(REC_709), _to_xyz(PRIMARIES[frame.color_primaries]))
    return (light @ matrix.T.astype(np.float32)).clip(0)


def _to_xyz(primaries: tuple[tuple[float, float], ...]) -> np.ndarray:
    columns = np.array([[x / y, 1, (1 - x - y) / y] for x, y in (*primaries, D65)]).T
    return columns[:, :3] * np.linalg.solve(columns[:, :3], columns[:, 3])
