"""Each frame's pixels as measurements of the map."""

from typing import NamedTuple

import cv2
import numpy as np

from ...parallel import each
from ..capture.frame import Frame, stride_for
from ..model import sensor
from ..model.crew import without_crew
from ..model.material import incoming
from ..model.reflector import Appearance, Reflector
from ..trust.consistency import voxels_of

WIDEST_FOOTPRINT = 0.3  # radians; a pixel that spans more says nothing that the fill would not
DULL = 0.6  # of the shiniest parts' reflectance; duller pixels are mostly print, and stay out of the map


class Reflections(NamedTuple):
    """The pixels of one frame whose reflected rays reach the surroundings."""

    direction: np.ndarray  # (N, 3); this and the next three are as in `Hits`
    across: np.ndarray
    down: np.ndarray
    footprint: np.ndarray
    radiance: np.ndarray  # (N, 3)
    is_clipped: np.ndarray  # (N, 3)
    weight: np.ndarray  # (N,), 0 to 1
    voxel: np.ndarray  # (N,), which part of the surface
    gain: float  # the frame's exposure, as far as that bears on its rounding
    ceiling: float  # the most radiance that it can record
    stride: int  # as in `Frame`


def usable_pixels(reflector: Reflector, frame: Frame, rim: float) -> Appearance:
    """Those that reflect the surroundings, and are further than `rim` from the outline. One beside a reflection of
    the object is left out too: part of it may show the object, and a sliver of sky would stain a dark direction."""
    seen = reflector.seen_by(frame.camera, frame.insets > rim, 1 / frame.stride)
    seen = seen._replace(hits=without_crew(seen.hits, [frame], np.zeros(1, int)))
    blocked = np.zeros_like(frame.mask)
    blocked.put(seen.pixels, seen.hits.bounce > 0)
    is_clear = cv2.dilate(blocked, np.ones((3, 3), np.uint8)).take(seen.pixels) == 0
    return seen.take(np.flatnonzero(is_clear & seen.hits.escapes & (seen.hits.footprint < WIDEST_FOOTPRINT)))


def measure(seen: Appearance, frame: Frame, rim: float) -> Reflections:
    """Invert the sensor and the material."""
    is_shiny = seen.reflectance[:, 1] > DULL * seen.shiniest
    seen = seen if is_shiny.all() else seen.take(np.flatnonzero(is_shiny))
    hits = seen.hits
    recorded = frame.linear(seen.pixels)
    reading = sensor.read(frame, seen.positions, recorded)
    shiny = ((seen.reflectance[:, 1] / seen.shiniest - DULL) / (1 - DULL)).clip(max=1)
    inside = ((frame.insets.take(seen.pixels) - np.float32(rim)) / np.float32(rim + 1)).clip(max=1)
    return Reflections(
        *(hits.direction, hits.across, hits.down, hits.footprint),
        radiance=incoming(reading.light, seen.reflectance, seen.diffuse, hits.cosine[:, None], seen.dip),
        is_clipped=reading.light >= reading.ceiling,
        weight=sensor.precision(frame, recorded) * (inside * shiny) ** 2,
        voxel=voxels_of(hits.point),
        gain=frame.gain,
        ceiling=sensor.ceiling(frame) / seen.shiniest,
        stride=frame.stride,
    )


def measure_frames(reflector: Reflector, frames: list[Frame], rim: float, pixels: int) -> list[Reflections]:
    """The frames' reflections, thinned evenly to at most so many `pixels` in all."""
    stride = stride_for(frames, pixels)

    def measured(frame: Frame) -> Reflections:
        frame = frame.thinned(stride)
        return measure(usable_pixels(reflector, frame, rim), frame, rim)

    return each(measured, frames)
