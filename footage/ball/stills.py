"""Photos and a clip's frames in one form: codes on the sRGB curve, small at first and whole when they are asked for."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import cv2
import numpy as np

from ...formats.colour import CLIPPED_CODE, LUMINANCE, MID_GREY, from_srgb
from ...formats.decoding import listed_focal
from ...formats.photos import Photo, decoded, read_photo, repaired
from ...parallel import lazily
from ..frames import distinct_stems, frame_stem
from ..sources import Footage

PREVIEW_SIDE = 512  # pixels
MOST_PHOTOS = 48  # five positions of nine exposures each; a longer series is thinned
CLIP_FRAMES = 10  # their mean has a third of one frame's noise
KEPT_DECODED = 5  # photos that stay in memory between the first look and the second
HIGHLIGHT_RANGE = 30  # times mid grey that the brightest hundredth of a linear file may reach


@dataclass(frozen=True, eq=False)
class Codes:
    """Pixels from 0 to 255. Those of a linear file go on along the same curve, beyond white."""

    values: np.ndarray  # (H, W, 3), float32
    clipped: np.ndarray  # (H, W), float32: 1 where some channel may have been clipped


@dataclass(frozen=True, eq=False)
class Still:
    name: str
    order: int  # in the source
    size: tuple[int, int]  # width and height
    preview: Codes
    white: float  # the value in the file's linear light that has code 255
    ceiling: float  # the code from which a pixel may have been clipped
    is_linear: bool  # the file holds light, so there is no response curve to solve
    listed_exposure: float | None  # from EXIF
    listed_focal: float | None  # pixels, from EXIF
    read: Callable[[], Photo]

    def codes(self, window: tuple[slice, slice], shrink: int = 1) -> Codes:
        """Of a part of the picture, whose sides are multiples of `shrink`. Shrinking keeps the sum of the light."""
        colour = _cleaned(self.read().colour[window])
        unclipped = cv2.inRange(colour, np.zeros(3), np.full(3, _highest_unclipped(self, colour)))
        clipped = shrunk(cv2.bitwise_not(unclipped), 1 / shrink)
        values = _encoded(colour if shrink == 1 else shrunk(decoded(colour), 1 / shrink), self.white)
        return Codes(values, (clipped > 0).astype(np.float32))

    def picture(self) -> np.ndarray:
        """All of it, in 8 bits."""
        colour = _cleaned(self.read().colour)
        return colour if colour.dtype == np.uint8 else cv2.convertScaleAbs(_encoded(colour, self.white))


def read_stills(footage: Footage, colour_space: str | None) -> Iterator[Still]:
    """Photos come from all over the folder first, so that a walk shows itself after a few."""
    if not footage.photos:
        yield from _clip_stills(footage.source, colour_space)
        return
    read = lru_cache(KEPT_DECODED)(partial(read_photo, colour_space=colour_space))
    stems = distinct_stems(footage.photos)

    def still(index: int) -> Still:
        path = footage.photos[index]
        return _still(stems[index] + path.suffix, index, partial(read, path), listed_focal(path).diagonals)

    spread_out = sorted(range(len(stems)), key=lambda index: f"{index:016b}"[::-1])
    yield from lazily(still, spread_out[:MOST_PHOTOS])


def shrunk(image: np.ndarray, scale: float) -> np.ndarray:
    return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA) if scale < 1 else image


def _clip_stills(clip: Path, colour_space: str | None) -> Iterator[Still]:
    from ..video import MAX_SIDE, sharpest_frames
    from ..video_colour import to_photo

    @lru_cache(2)
    def read(index: int) -> Photo:
        return to_photo(frames[index].frame, frames[index].pixel_aspect, colour_space, MAX_SIDE)

    frames = {}
    for frame in sharpest_frames(clip, CLIP_FRAMES):
        frames[frame.index] = frame
        yield _still(f"{frame_stem(frame.index)}.png", frame.index, partial(read, frame.index), 0)


def _still(name: str, order: int, read: Callable[[], Photo], focal: float) -> Still:
    """`focal` is in diagonals of the picture, or 0 if it is not known."""
    photo = read()
    height, width = photo.colour.shape[:2]
    small = shrunk(_cleaned(photo.colour), PREVIEW_SIDE / max(width, height))
    is_linear = small.dtype.kind == "f"
    white = 1.0
    ceiling = 255 * CLIPPED_CODE
    if is_linear:
        median, bright = np.quantile(small @ LUMINANCE, [0.5, 0.99])
        white = max(float(median), float(bright) / HIGHLIGHT_RANGE, 1e-12) / MID_GREY
        ceiling = float(_encoded(np.array([photo.clip_level], np.float32), white)[0])
    values = _encoded(small, white)
    preview = Codes(values, (values.max(-1) >= ceiling).astype(np.float32))
    listed = focal * float(np.hypot(width, height)) or None
    return Still(name, order, (width, height), preview, white, ceiling, is_linear, photo.exposure, listed, read)


def _highest_unclipped(still: Still, colour: np.ndarray) -> float:
    if colour.dtype.kind == "u":
        return float(round(CLIPPED_CODE * np.iinfo(colour.dtype).max) - 1)
    return 0.9999 * still.white * float(from_srgb(np.float64(min(still.ceiling, 1e12) / 255)))


def _cleaned(colour: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(repaired(colour))


def _encoded(colour: np.ndarray, white: float) -> np.ndarray:
    if colour.dtype.kind == "u":
        return colour * np.float32(255 / np.iinfo(colour.dtype).max)
    light = colour / np.float32(white)
    return np.where(light <= 0.0031308, 255 * 12.92 * light, 255 * (1.055 * light ** np.float32(1 / 2.4) - 0.055))
