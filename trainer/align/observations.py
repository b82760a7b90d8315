"""The outline points and pixels that Align fits."""

from dataclasses import dataclass

import cv2
import numpy as np

from ...parallel import each
from ..capture.frame import Frame, well_lit
from ..model.sensor import Rays, Reading, pixel_centres, rays, read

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

    def read(self, frames: list[Frame]) -> Reading:
        parts = (read(frame, self.pixels[part], self.colours[part]) for frame, part in _by_view(frames, self.views))
        return Reading(*map(np.concatenate, zip(*parts, strict=True)))

    def clean(self, frames: list[Frame], rim: float) -> tuple[Samples, np.ndarray]:
        """Those of the usual exposure that are well inside the outline and not clipped, and their light."""
        light, ceiling = self.read(frames)
        is_usual = well_lit([frame.exposure[1] for frame in frames])[self.views]
        kept = np.flatnonzero(is_usual & (self.insets > rim + 1) & (light < ceiling).all(1))
        return self[kept], light[kept]


def rays_of(points: Outline | Samples, frames: list[Frame]) -> Rays:
    parts = (rays(frame.camera, points.pixels[part]) for frame, part in _by_view(frames, points.views))
    return Rays(*map(np.concatenate, zip(*parts, strict=True)))


def _by_view(frames: list[Frame], views: np.ndarray) -> list[tuple[Frame, slice]]:
    starts = np.searchsorted(views, np.arange(len(frames) + 1))
    return [(frame, slice(starts[view], starts[view + 1])) for view, frame in enumerate(frames)]


def _views(parts: list[np.ndarray]) -> np.ndarray:
    return np.repeat(np.arange(len(parts), dtype=np.int32), [len(part) for part in parts])


def draw_outline(frames: list[Frame], count: int, rng: np.random.Generator) -> Outline:
    """About `count` points where the masks cross one half, to a fraction of a pixel."""

    def crossings(frame: Frame) -> np.ndarray:
        level = cv2.GaussianBlur(frame.mask.astype(np.float32), (0, 0), OUTLINE_BLUR) - 127.5
        found = []
        for flip, lines in ((1, level), (-1, level.T)):
            rows, columns = np.nonzero((lines[:, :-1] > 0) != (lines[:, 1:] > 0))
            before, after = lines[rows, columns], lines[rows, columns + 1]
            found.append(np.stack([columns + before / (before - after), rows][::flip], 1) + 0.5)
        return np.concatenate(found)

    parts = [rng.permutation(points)[: -(-count // len(frames))] for points in each(crossings, frames)]
    return Outline(_views(parts), np.concatenate(parts, dtype=np.float32))


def draw_backdrop(frames: list[Frame], count: int, rng: np.random.Generator) -> Samples:
    """Up to `count` random texels of the backdrops, as many from each view. They may lie beyond a frame's own part."""

    def draw(job: tuple[Frame, np.random.Generator]) -> tuple[np.ndarray, np.ndarray]:
        frame, generator = job
        if not frame.backdrop:
            return np.empty((0, 2)), np.empty((0, 3))
        camera, clear = frame.backdrop_camera, np.flatnonzero(frame.backdrop.clear)
        chosen = clear[generator.random(len(clear), np.float32) * len(clear) < count / len(frames)]
        pixels = camera.unproject(pixel_centres(chosen, camera.width))[:, :2] * frame.camera.focal + frame.camera.centre
        return pixels, frame.backdrop.colour.reshape(-1, 3)[chosen]

    parts = list(zip(*each(draw, zip(frames, rng.spawn(len(frames)), strict=True)), strict=True))
    pixels, colours = (np.concatenate(part, dtype="f") for part in parts)
    return Samples(_views(list(parts[0])), pixels, colours, np.full(len(pixels), 255, np.float32))


def draw_samples(frames: list[Frame], count: int, rng: np.random.Generator) -> Samples:
    """Up to `count` random pixels that the object wholly covers, as many from each view."""

    def draw(job: tuple[Frame, np.random.Generator]) -> tuple[np.ndarray, ...]:
        frame, generator = job
        inside = np.flatnonzero(frame.insets)
        chosen = inside[generator.random(len(inside), np.float32) * len(inside) < count / len(frames)]
        return pixel_centres(chosen, frame.camera.width), frame.linear(chosen), frame.insets.take(chosen)

    pixels, colours, insets = zip(*each(draw, zip(frames, rng.spawn(len(frames)), strict=True)), strict=True)
    return Samples(_views(list(pixels)), *(np.concatenate(part, dtype="f") for part in (pixels, colours, insets)))
