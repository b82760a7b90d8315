"""Stage 3: the surfels learn what a smooth, even mirror cannot show: creases and dents, print and matte patches.

Each round fuses a quick map and compares views with it. The rasteriser's backward pass carries every pixel's terms
of the normal equations to the surfels that drew it, and each surfel then solves its own small least-squares problem.
A change is kept only as far as two separate halves of the views agree on it, so a good surface is left alone.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from ..formats.sphere import unit
from .align.agreement import CHANNEL_MIX
from .capture import Frame
from .compute.threads import each
from .fuse.patches import reflected_light
from .fuse.radiance import resolved_size, solve_map, typical_radiance
from .fuse.reflections import measure, thinning, usable_pixels
from .reflector import Appearance, Reflector

REACHES = np.radians([3.0, 1.5, 1.0])  # over which each round takes the map's slope, from forgiving to exact
ROUND_PIXELS = 1_500_000
MAP_SIZE = 128  # at most
RUN = 3  # neighbouring views that go to the same half, since they would agree on a mistake too
TILT_DOUBT = 0.05  # radians
LEAST_TILT = 0.004  # radians; the fit is not good enough to ask for less
LEAST_NOISE = 0.03  # of a pixel's compressed value
MATTE_EVIDENCE = 0.5  # share of a surfel's squared error that a change of material must explain
UPPER = np.triu_indices(3)
TILT_TERMS = 9


def train_surfels(
    reflector: Reflector, frames: list[Frame], rim: float, steps: int, show: Callable[[float, np.ndarray], None]
) -> Reflector:
    """`steps` views are compared in all."""
    for done, reach in enumerate(REACHES if steps >= 2 * RUN * len(REACHES) else []):
        count = min(steps // len(REACHES), len(frames))
        chosen = [frames[int((index + done / len(REACHES)) * len(frames) / count)] for index in range(count)]
        reflector, atlas = _round(reflector, chosen, rim, float(reach))
        show((done + 1) / len(REACHES), atlas)
    return reflector


def _round(reflector: Reflector, frames: list[Frame], rim: float, reach: float) -> tuple[Reflector, np.ndarray]:
    stride = thinning(frames, ROUND_PIXELS)
    seen = each(lambda frame: usable_pixels(reflector, frame, rim, stride), frames)
    views = each(lambda pair: measure(*pair, rim), zip(seen, frames, strict=True))
    atlas, toe = solve_map(views, min(resolved_size(views), MAP_SIZE), 3).atlas, 0.25 * typical_radiance(views)

    def gathered(half: int) -> np.ndarray:
        sums = 0
        for frame, pixels in [pair for i, pair in enumerate(zip(frames, seen, strict=True)) if i // RUN % 2 == half]:
            sums += reflector.gathered(frame.camera, pixels.pixels, _terms(pixels, frame, atlas, toe, reach))
        return np.float64(sums.cpu().numpy())

    halves, surfels = np.stack(each(gathered, range(2))), reflector.surfels
    tilt, (dimming, added) = _tilt(halves[..., :TILT_TERMS]), _material(halves[..., TILT_TERMS:])
    tilt, dimming, added = (torch.from_numpy(array).to(surfels.diffuse) for array in (tilt, dimming, added))
    surfels = replace(
        surfels,
        correction=surfels.correction + tilt,
        reflectance=(surfels.reflectance * dimming).clamp(0, 1),
        diffuse=(surfels.diffuse + added).clamp(min=0),
    )
    return replace(reflector, surfels=surfels), atlas


def _terms(seen: Appearance, frame: Frame, atlas: np.ndarray, toe: float, reach: float) -> np.ndarray:
    """(N, 19): each pixel's part in the normal equations for a tilt, and then for a material."""
    sight, exposure, toe32 = seen.sight, np.float32(frame.exposure), np.float32(toe)
    ceiling, mirroring = frame.ceiling / exposure, seen.mirroring

    def compressed(mirrored: np.ndarray) -> np.ndarray:
        return np.log(np.minimum(mirrored + seen.diffuse, ceiling) + toe32) @ CHANNEL_MIX

    observed = np.minimum(frame.linear(seen.pixels) / exposure, ceiling)
    mirrored = mirroring * reflected_light(atlas, sight.patch)
    residual = np.log(observed + toe32) @ CHANNEL_MIX - compressed(mirrored)
    sideways = unit(np.cross(sight.reflected, sight.normal + np.float32(1e-4)))
    slope, span = np.zeros_like(sideways), np.maximum(np.float32(reach), 0.5 * sight.footprint)[:, None]
    for tangent in (sideways, np.cross(sight.reflected, sideways)):
        shift = np.pad(tangent * span, ((0, 0), (0, 6)))
        ahead, behind = (compressed(mirroring * reflected_light(atlas, sight.patch + s)) for s in (shift, -shift))
        slope += tangent * ((ahead - behind)[:, None] / (2 * span))
    cosine = sight.cosine[:, None]
    ray = sight.reflected - 2 * cosine * sight.normal
    per_normal = 2 * (cosine * slope - (slope * sight.normal).sum(1, keepdims=True) * ray)
    per_normal -= (per_normal * sight.normal).sum(1, keepdims=True) * sight.normal
    trust = np.float32(min(frame.exposure[1], 1) ** 2 if np.isfinite(frame.ceiling) else 1)
    noise = LEAST_NOISE**2 + (0.3 * span[:, 0]) ** 2 * (slope**2).sum(1) + residual**2 / 4
    weighted = per_normal * (trust / noise)[:, None]
    tilt = [weighted * residual[:, None], weighted[:, UPPER[0]] * per_normal[:, UPPER[1]]]
    mirrored = np.minimum(mirrored, (ceiling - seen.diffuse).clip(0))
    error = observed - mirrored - seen.diffuse
    weight = trust * toe32**2 / (np.maximum(observed, mirrored).mean(1, keepdims=True) + 4 * toe32) ** 2
    products = [(a * b).sum(1, keepdims=True) for a, b in ((mirrored, mirrored), (mirrored, error), (error, error))]
    return np.column_stack([*tilt, weight, *(weight * term for term in (mirrored, error, *products))])


def _tilt(halves: np.ndarray) -> np.ndarray:
    """Each surfel's change of normal, from its (2, N, 9) sums."""
    pulls, stiffness = halves[..., :3, None], np.empty((*halves.shape[:2], 3, 3))
    stiffness[..., UPPER[0], UPPER[1]] = stiffness[..., UPPER[1], UPPER[0]] = halves[..., 3:]
    stiffness += 0.5 * np.eye(3) / TILT_DOUBT**2
    (first, second), both = np.linalg.solve(stiffness, pulls), stiffness.sum(0)
    tilt = np.linalg.solve(both, pulls.sum(0))
    agreed = (first * (both @ second)).sum(1) / ((tilt * (both @ tilt)).sum(1) + 1e-20)
    worthwhile = 1 - LEAST_TILT**2 / ((tilt**2).sum(1) + 1e-20)
    return tilt[..., 0] * agreed.clip(0, 1) * worthwhile.clip(0, 1)


def _material(halves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each surfel's factor on its reflectance and addition to its diffuse light, from its (2, N, 10) sums."""
    fits = [_regression(sums) for sums in (*halves, halves.sum(0))]
    left = sum(_squared_error(sums, *fit) for sums, fit in zip(halves, fits[1::-1], strict=True))
    before = halves[..., 9:].sum(0) + LEAST_NOISE**2 * halves[..., 7:8].sum(0) + 1e-20
    keep = np.clip((1 - left / (halves[..., 9:].sum(0) + 1e-20)) * halves[..., 9:].sum(0) / before / MATTE_EVIDENCE * 2 - 1, 0, 1)
    return 1 + keep * fits[2][0], keep * fits[2][1]


def _regression(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The best `slope` and `offset` in error = slope * mirrored + offset."""
    weight, mirrored, error, squares, products, _ = np.split(sums, [1, 4, 7, 8, 9], 1)
    weight = weight + 1e-9
    spread = squares - (mirrored**2).sum(1, keepdims=True) / weight
    together = products - (mirrored * error).sum(1, keepdims=True) / weight
    slope = (together / (spread + 0.01 * squares + 1e-20)).clip(-1, 1)
    return slope, (error - slope * mirrored) / weight


def _squared_error(sums: np.ndarray, slope: np.ndarray, offset: np.ndarray) -> np.ndarray:
    weight, mirrored, error, squares, products, errors = np.split(sums, [1, 4, 7, 8, 9], 1)
    by_offset = offset * (weight * offset + 2 * slope * mirrored - 2 * error)
    return errors + slope * (slope * squares - 2 * products) + by_offset.sum(1, keepdims=True)
