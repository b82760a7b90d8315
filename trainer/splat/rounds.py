"""Training the surfels, in rounds of Gauss-Newton.

Each round fuses a quick map and compares views with it. The rasteriser's backward pass carries every pixel's terms
of the normal equations to the surfels that drew it, and each surfel then solves for itself. Three such rounds do what
would take gradient descent thousands of steps.
"""

from dataclasses import replace

import numpy as np
import torch

from ...parallel import each
from ..capture.frame import Frame, stride_for
from ..fuse.radiance import dark_level, resolved_size, solve_map
from ..fuse.reflections import measure, usable_pixels
from ..model import sensor
from ..model.reflector import Appearance, Reflector
from ..output.progress import Show
from .fits import fit_material, fit_tilt
from .terms import COLUMNS, Terms, pixel_terms

REACHES = np.radians([3.0, 1.5, 1.0])  # over which each round takes the map's slope, from forgiving to exact
VIEW_PIXELS = 50_000  # at most, on the object; a surfel then spans a few
MAP_SIZE = 128  # at most
PASSES = 3  # that sharpen it
RUN = 2  # neighbouring views that go to the same half, since they would agree on a mistake too


def train_surfels(reflector: Reflector, frames: list[Frame], rim: float, steps: int, show: Show) -> Reflector:
    """`steps` views are compared in all."""
    count = min(steps // len(REACHES), len(frames))
    stride = stride_for(frames, VIEW_PIXELS * len(frames))
    for done, reach in enumerate(REACHES if count >= 2 * RUN else []):
        chosen = [frames[int((index + done / len(REACHES)) * len(frames) / count)] for index in range(count)]
        reflector, atlas = _round(reflector, each(lambda frame: frame.thinned(stride), chosen), rim, float(reach))
        show((done + 1) / len(REACHES), atlas)
    return reflector


def _round(reflector: Reflector, frames: list[Frame], rim: float, reach: float) -> tuple[Reflector, np.ndarray]:
    seen = each(lambda frame: usable_pixels(reflector, frame, rim), frames)
    views = each(lambda pair: measure(*pair, rim), zip(seen, frames, strict=True))
    atlas = solve_map(views, min(resolved_size(views), MAP_SIZE), PASSES).atlas
    toe = dark_level(views)

    def view_sums(seen: Appearance, frame: Frame) -> torch.Tensor:
        reading = sensor.read(frame, seen.positions, np.minimum(frame.linear(seen.pixels), np.float32(frame.ceiling)))
        table = np.zeros((len(seen.pixels), COLUMNS), np.float32)
        confidence = min(frame.gain, 1.0) ** 2
        pixel_terms(seen, reading, confidence, atlas, toe, reach, Terms.of(table))
        return reflector.gathered(frame.camera, seen.pixels, table)

    def gathered(half: int) -> np.ndarray:
        sums = (view_sums(seen[index], frames[index]) for index in range(len(frames)) if index // RUN % 2 == half)
        return torch.as_tensor(sum(sums)).double().cpu().numpy()

    halves = np.stack(each(gathered, range(2)))
    surfels = reflector.surfels
    tilt, dimming, added = (torch.from_numpy(a).to(surfels.diffuse) for a in (fit_tilt(halves), *fit_material(halves)))
    surfels = replace(
        surfels,
        correction=surfels.correction + tilt,
        reflectance=(surfels.reflectance * dimming).clamp(0, 1),
        diffuse=(surfels.diffuse + added).clamp(min=0),
    )
    return replace(reflector, surfels=surfels), atlas
