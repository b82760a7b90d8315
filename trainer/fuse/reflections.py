"""Each frame's pixels as measurements of the map."""

from dataclasses import dataclass

import numpy as np

from ..capture import Frame
from ..reflector import Reflector
from .patches import CLIPPED, COLUMNS, RADIANCE

WIDEST_FOOTPRINT = 0.25  # radians; a pixel that spans more says nothing that the fill would not
PATCH_SIDE = 0.04  # object radii; the surface's reliability is judged in pieces of this size
PATCH_GRID = 96  # pieces along each axis, around the object's centre


@dataclass(frozen=True)
class Reflections:
    """The pixels of one frame whose reflected rays reach the surroundings."""

    table: np.ndarray  # (N, patches.COLUMNS)
    pixels: np.ndarray  # (N,), flat indices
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


def measure(reflector: Reflector, frame: Frame, rim: float, stride: int) -> Reflections:
    """Invert the image model at every `stride`-th pixel. Those within `rim` pixels of the outline may be background."""
    camera, insets = frame.camera, frame.inset()
    wanted = insets > rim
    if stride > 1:
        wanted &= np.add.outer(np.arange(camera.height) * (stride // 2 + 1), np.arange(camera.width)) % stride == 0
    seen = reflector.seen_by(camera, wanted)
    usable = np.flatnonzero(seen.sight.escapes & (seen.sight.footprint < WIDEST_FOOTPRINT))
    pixels, sight, exposure = seen.pixels[usable], seen.sight[usable], frame.exposure.astype(np.float32)
    colours, table = frame.linear(pixels), np.empty((len(usable), COLUMNS), np.float32)
    table[:, :RADIANCE] = sight.patch
    table[:, RADIANCE : RADIANCE + 3] = (colours / exposure - seen.diffuse[usable]).clip(0) / seen.mirroring[usable]
    table[:, CLIPPED] = (colours >= frame.ceiling) @ np.float32([1, 2, 4])
    points = sight.points(camera.position.astype(np.float32))
    piece = (points / PATCH_SIDE + PATCH_GRID / 2).astype(np.int32).clip(0, PATCH_GRID - 1)
    piece = (piece[:, 0] * PATCH_GRID + piece[:, 1]) * PATCH_GRID + piece[:, 2]
    trust = np.minimum((insets.take(pixels) - np.float32(rim)) / np.float32(rim + 1), 1) ** 2
    gain = float(exposure[1]) if np.isfinite(frame.ceiling) else 1.0
    ceiling = frame.ceiling / float(exposure.max() * seen.reflectance[::64].mean()) if len(usable) else 0.0
    return Reflections(table, pixels.astype(np.int32), sight.footprint.copy(), trust, piece, gain, ceiling)
