"""Each frame's pixels as measurements of the map."""

from dataclasses import dataclass

import cv2
import numpy as np

from ...parallel import each
from ..capture.frame import Frame, stride_for
from ..compute.jit import inlined, kernel
from ..compute.vectors import vector_at
from ..model import hits as sight
from ..model.optics import fresnel
from ..model.reflector import Appearance, Reflector
from ..trust.voxels import piece_at

WIDEST_FOOTPRINT = 0.3  # radians; a pixel that spans more says nothing that the fill would not
DULL = 0.6  # of the shiniest parts' reflectance; duller pixels are mostly print, and stay out of the map
RADIANCE, CLIPPED, COLUMNS = 9, 12, 13  # of `Reflections.table`, after the patch; CLIPPED has a bit for each channel


@dataclass(frozen=True)
class Reflections:
    """The pixels of one frame whose reflected rays reach the surroundings."""

    table: np.ndarray  # (N, COLUMNS)
    footprint: np.ndarray  # (N,), radians
    trust: np.ndarray  # (N,), 0 to 1
    piece: np.ndarray  # (N,), which piece of the surface
    gain: float  # the frame's exposure, as far as that bears on its rounding
    ceiling: float  # the most radiance that it can record
    stride: int  # as in `Frame`

    @property
    def directions(self) -> np.ndarray:
        return self.table[:, :3]

    @property
    def radiance(self) -> np.ndarray:
        return self.table[:, RADIANCE : RADIANCE + 3]


def inside_rim(reflector: Reflector, frame: Frame, rim: float) -> Appearance:
    """The pixels that are further than `rim` from the outline. One beside a reflection of the object counts as
    such too: part of it may be, and a sliver of bright sky would stain a dark direction."""
    seen, blocked = reflector.seen_by(frame.camera, frame.insets > rim, 1 / frame.stride), np.zeros_like(frame.mask)
    blocked.put(seen.pixels, seen.sight.bounce > 0)
    seen.sight.bounce[cv2.dilate(blocked, np.ones((3, 3), np.uint8)).take(seen.pixels) > 0] = 1
    return seen


@inlined
def reflects_surroundings(sights: np.ndarray, row: int) -> bool:
    return sights[row, sight.BOUNCE] < 0 and sights[row, sight.FOOTPRINT] < WIDEST_FOOTPRINT


@kernel
def _invert(
    sights: np.ndarray,
    material: np.ndarray,
    colours: np.ndarray,
    inside: np.ndarray,
    exposure: np.ndarray,
    ceiling: float,
    shiniest: float,
    dip: float,
    table: np.ndarray,  # out, as are the next three
    footprint: np.ndarray,
    trust: np.ndarray,
    piece: np.ndarray,
) -> int:
    count = 0
    for row in range(len(sights)):
        shiny = min((material[row, 4] / shiniest - DULL) / (1 - DULL), 1.0)
        if shiny <= 0 or not reflects_surroundings(sights, row):
            continue
        for column in range(RADIANCE):
            table[count, column] = sights[row, sight.REFLECTED + column]
        table[count, CLIPPED], piece[count] = 0, piece_at(vector_at(sights, row, sight.POINT))
        for axis in range(3):
            mirroring = fresnel(material[row, 3 + axis] * 1.0, sights[row, sight.COSINE] * 1.0, dip)
            mirrored = colours[row, axis] / exposure[axis] - material[row, axis]
            table[count, RADIANCE + axis] = max(mirrored, 0.0) / max(mirroring, 1e-3)
            table[count, CLIPPED] += (colours[row, axis] >= ceiling) << axis
        footprint[count], trust[count] = sights[row, sight.FOOTPRINT], (min(inside[row], 1.0) * shiny) ** 2
        count += 1
    return count


def measure(seen: Appearance, frame: Frame, rim: float) -> Reflections:
    """Invert the image model."""
    most, inside = len(seen.pixels), (frame.insets.take(seen.pixels) - np.float64(rim)) / (rim + 1)
    arrays = np.empty((most, COLUMNS), np.float32), *np.empty((2, most), np.float32), np.empty(most, np.int32)
    given = seen.sight.table, seen.material, frame.linear(seen.pixels), np.float32(inside), frame.exposure
    count = _invert(*given, frame.ceiling, seen.shiniest, seen.dip, *arrays)
    table, footprint, trust, piece = (array[:count] for array in arrays)
    ceiling = frame.ceiling / float(frame.exposure.max() * seen.shiniest)
    return Reflections(table, footprint, trust, piece, frame.gain, ceiling, frame.stride)


def measure_frames(reflector: Reflector, frames: list[Frame], rim: float, pixels: int) -> list[Reflections]:
    """The frames' reflections, thinned evenly to at most so many `pixels` in all."""
    stride = stride_for(frames, pixels)

    def measured(frame: Frame) -> Reflections:
        frame = frame.thinned(stride)
        return measure(inside_rim(reflector, frame, rim), frame, rim)

    return each(measured, frames)
