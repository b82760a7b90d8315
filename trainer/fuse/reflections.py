"""Each frame's pixels as measurements of the map."""

from dataclasses import dataclass

import numpy as np

from ..capture import Frame
from ..reflector import Appearance, Reflector
from .patches import CLIPPED, COLUMNS, RADIANCE

WIDEST_FOOTPRINT = 0.3  # radians; a pixel that spans more says nothing that the fill would not
PIECE_SIDE = 0.04  # object radii; the surface's reliability is judged in pieces of this size
PIECE_GRID = 96  # pieces along each axis, around the object's centre
DULL = 0.6  # of the shiniest parts' reflectance; duller pixels are mostly print, and stay out of the map


@dataclass(frozen=True)
class Reflections:
    """The pixels of one frame whose reflected rays reach the surroundings."""

    table: np.ndarray  # (N, patches.COLUMNS)
    footprint: np.ndarray  # (N,), radians
    trust: np.ndarray  # (N,), 0 to 1
    piece: np.ndarray  # (N,), which piece of the surface
    gain: float  # the frame's exposure, as far as that bears on its rounding
    ceiling: float  # the most radiance that it can record

    @property
    def directions(self) -> np.ndarray:
        return self.table[:, :3]

    @property
    def radiance(self) -> np.ndarray:
        return self.table[:, RADIANCE : RADIANCE + 3]


def thinning(frames: list[Frame], most: int) -> int:
    """The stride that leaves at most so many of the object's pixels."""
    return -(-sum(np.count_nonzero(frame.mask) for frame in frames) // most)


def usable_pixels(reflector: Reflector, frame: Frame, rim: float, stride: int) -> Appearance:
    """Of every `stride`-th pixel, those that are further than `rim` from the outline and reflect the surroundings."""
    wanted = frame.insets > rim
    if stride > 1:  # on a lattice whose rows are staggered
        rows, columns = np.ogrid[: len(wanted), : wanted.shape[1]]
        wanted &= columns % stride == rows * round(0.38 * stride) % stride
    seen = reflector.seen_by(frame.camera, wanted)
    return seen[np.flatnonzero(seen.sight.escapes & (seen.sight.footprint < WIDEST_FOOTPRINT))]


def measure(seen: Appearance, frame: Frame, rim: float) -> Reflections:
    """Invert the image model."""
    sight, colours, exposure = seen.sight, frame.linear(seen.pixels), frame.exposure.astype(np.float32)
    table = np.empty((len(colours), COLUMNS), np.float32)
    table[:, :RADIANCE] = sight.patch
    table[:, RADIANCE : RADIANCE + 3] = (colours / exposure - seen.diffuse).clip(0) / seen.mirroring.clip(1e-3)
    table[:, CLIPPED] = (colours >= frame.ceiling) @ np.float32([1, 2, 4])
    points = sight.points(frame.camera.position.astype(np.float32))
    piece = (points / PIECE_SIDE + PIECE_GRID / 2).astype(np.int32).clip(0, PIECE_GRID - 1)
    piece = (piece[:, 0] * PIECE_GRID + piece[:, 1]) * PIECE_GRID + piece[:, 2]
    inside = np.minimum((frame.insets.take(seen.pixels) - np.float32(rim)) / np.float32(rim + 1), 1)
    shiny = ((seen.reflectance[:, 1] / np.float32(seen.shiniest) - DULL) / (1 - DULL)).clip(0, 1)
    gain = float(exposure[1]) if np.isfinite(frame.ceiling) else 1.0
    ceiling = frame.ceiling / float(exposure.max() * seen.shiniest)
    return Reflections(table, sight.footprint.copy(), (inside * shiny) ** 2, piece, gain, ceiling)
