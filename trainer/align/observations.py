"""The outline points and pixels that Align fits."""

from dataclasses import dataclass

import cv2
import numpy as np

from ...formats.camera import Camera
from ...parallel import each
from ..capture.frame import Frame, well_lit
from ..model.hits import pixel_centres

OUTLINE_BLUR = 0.7  # pixels; takes the stairs out of a hard mask and moves a curved outline by next to nothing


@dataclass(frozen=True)
class Outline:
    views: np.ndarray  # (N,)
    pixels: np.ndarray  # (N, 2)


@dataclass(frozen=True)
class Samples:
    views: np.ndarray  # (N,)
    pixels: np.ndarray  # (N, 2)
    colours: np.ndarray  # (N, 3), linear, as recorded
    insets: np.ndarray  # (N,), pixels from the outline

    def __getitem__(self, rows: np.ndarray) -> Samples:
        return Samples(*(array.take(rows, 0) for array in (self.views, self.pixels, self.colours, self.insets)))

    def __len__(self) -> int:
        return len(self.views)


def rays_of(points: Outline | Samples, cameras: list[Camera]) -> tuple[np.ndarray, np.ndarray]:
    """Origins and unit directions."""
    parts = np.split(points.pixels, np.searchsorted(points.views, np.arange(1, len(cameras))))
    rays = np.concatenate([camera.rays(pixels) for camera, pixels in zip(cameras, parts, strict=True)])
    return np.array([camera.position for camera in cameras])[points.views], rays


def _views(parts: list[np.ndarray]) -> np.ndarray:
    return np.repeat(np.arange(len(parts), dtype=np.int32), [len(part) for part in parts])


def draw_outline(frames: list[Frame], count: int, rng: np.random.Generator) -> Outline:
    """About `count` points where the masks cross one half, to a fraction of a pixel."""

    def crossings(frame: Frame) -> np.ndarray:
        level, found = cv2.GaussianBlur(frame.mask.astype(np.float32), (0, 0), OUTLINE_BLUR) - 127.5, []
        for flip, lines in ((1, level), (-1, level.T)):
            rows, columns = np.nonzero((lines[:, :-1] > 0) != (lines[:, 1:] > 0))
            before, after = lines[rows, columns], lines[rows, columns + 1]
            found.append(np.stack([columns + before / (before - after), rows][::flip], 1) + 0.5)
        return np.concatenate(found)

    parts = [rng.permutation(points)[: -(-count // len(frames))] for points in each(crossings, frames)]
    return Outline(_views(parts), np.concatenate(parts, dtype=np.float32))


def draw_samples(frames: list[Frame], count: int, rng: np.random.Generator) -> Samples:
    """Up to `count` random pixels that the object wholly covers, as many from each view."""

    def draw(job: tuple[Frame, np.random.Generator]) -> tuple[np.ndarray, ...]:
        frame, generator = job
        insets = frame.insets.ravel()
        inside = np.flatnonzero(insets > 0)
        chosen = inside[generator.random(len(inside), np.float32) * len(inside) < count / len(frames)]
        return pixel_centres(chosen, frame.camera.width), frame.linear(chosen), insets[chosen].astype(np.float32)

    pixels, colours, insets = zip(*each(draw, zip(frames, rng.spawn(len(frames)), strict=True)), strict=True)
    return Samples(_views(list(pixels)), np.concatenate(pixels), np.concatenate(colours), np.concatenate(insets))


def clean_samples(
    frames: list[Frame], samples: Samples, exposures: np.ndarray, rim: float
) -> tuple[Samples, np.ndarray]:
    """The samples of the usual exposure that are well inside the outline and not clipped, and their light."""
    usual, ceilings = well_lit(exposures[:, 1]), np.array([frame.ceiling for frame in frames])
    kept = usual[samples.views] & (samples.insets > rim + 1) & (samples.colours.max(1) < ceilings[samples.views])
    samples = samples[np.flatnonzero(kept)]
    return samples, samples.colours / exposures[samples.views]
