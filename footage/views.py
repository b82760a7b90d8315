"""The prepared frames, as the steps that look for masks and poses see them."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from ..formats.colour import LUMINANCE, MID_GREY, from_srgb, to_bytes
from ..formats.errors import PanoLessError
from ..formats.photos import read_photo

MOST_GAIN = 256.0  # beyond eight stops, 8-bit frames hold only noise
FLICKER = 4  # 8-bit codes by which a still picture may vary
PROBES = 5  # or one more: the views, evenly spread, that are checked for movement
PROBE_SIDE = 32  # pixels; averaging so many hides noise
PROBE_BORDER = 4  # of those pixels; further in, the object may be on a turntable
HIGHLIGHT_RANGE = 4  # times mid grey that the brightest tenth of a picture may reach


@dataclass(frozen=True)
class View:
    path: Path
    width: int
    height: int

    @property
    def mask_name(self) -> str:
        return f"{self.path.stem}.png"

    def size_within(self, side: float) -> tuple[int, int]:
        """Width and height, shrunk if need be so that neither exceeds `side`."""
        scale = min(1.0, side / max(self.width, self.height))
        return max(round(self.width * scale), 1), max(round(self.height * scale), 1)

    def picture(self, side: float) -> np.ndarray:
        """8-bit sRGB of that size. Dark frames are brightened, so that brackets look alike."""
        colour: np.ndarray = np.ascontiguousarray(read_photo(self.path).colour)
        colour = np.nan_to_num(colour, posinf=0).clip(0) if colour.dtype.kind == "f" else colour
        colour = np.asarray(cv2.resize(colour, self.size_within(side), interpolation=cv2.INTER_AREA), colour.dtype)
        if colour.dtype.kind == "f":
            return to_bytes(colour * (MID_GREY / max(_key(colour[::8, ::8]), 1e-12)))
        light = from_srgb(np.linspace(0, 1, np.iinfo(colour.dtype).max + 1))
        gain = np.clip(MID_GREY / max(_key(light[colour[::8, ::8]]), 1e-12), 1, MOST_GAIN)
        return to_bytes(light * gain).take(colour)


def check_backdrop_moves(views: list[View]) -> None:
    """Raise at once if the frames' borders stay the same, as they do from a tripod."""
    pictures = (view.picture(8 * PROBE_SIDE) for view in views[:: len(views) // PROBES])
    probes = [cv2.resize(picture, (PROBE_SIDE, PROBE_SIDE), interpolation=cv2.INTER_AREA) for picture in pictures]
    change = np.ptp(probes, axis=0)
    change[PROBE_BORDER:-PROBE_BORDER, PROBE_BORDER:-PROBE_BORDER] = 0
    if change.max() <= FLICKER:
        raise PanoLessError(
            "The backdrop is the same in all frames, so the camera never moves or sees no detail; leave the object "
            "still, and walk around it."
        )


def _key(light: np.ndarray) -> float:
    """The light that becomes mid grey: the median, raised where a black backdrop would burn the object out."""
    median, bright = np.quantile(light @ LUMINANCE, [0.5, 0.9])
    return float(max(median, bright / HIGHLIGHT_RANGE))
