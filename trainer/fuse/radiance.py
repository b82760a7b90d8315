"""Solving for the map in linear light.

Each pixel is the mean of the map over its footprint. The weighted mean of the pixels is therefore blurred, and
Richardson-Lucy passes sharpen it: they keep light positive and conserve it, however bright the sun.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress

import numpy as np

from ...parallel import THREADS, each
from ..capture.frame import well_lit
from ..compute.jit import inlined, kernel
from ..compute.threads import accumulate
from ..compute.vectors import Vector, row_of
from ..model import cubemap
from ..model.footprints import deposit_over, mean_over, taps_of
from ..output.progress import Show
from .reflections import Reflections
from .reliability import REJECTED, PerView, reliability

SIZES = (64, 1024)  # smallest and largest side of a cube face
SHARPEST = 0.15  # quantile of the footprints that sets the size
TEXELS_PER_FOOTPRINT = 1.5  # across its narrower side
SHARPNESS_POWER = 1.5  # how strongly narrow footprints are preferred
USUAL = 0.3  # quantile of the footprints below which none is preferred, lest one flat patch outvote the rest
FILL_PRIOR = 0.2  # in fairly blurred pixels: what a node's neighbourhood counts for beside its own data
PASS_SAMPLES = 5  # pixels to a node that suffice for a sharpening pass; the last one takes all, to average their noise
TAINTED = 0.02  # share of the pixels; if more are rejected, the map is begun again without them
DARK = 0.015  # linear value below which an 8-bit frame's rounding outweighs every other error


@dataclass(frozen=True)
class Solution:
    atlas: np.ndarray
    errors: PerView  # (observed - predicted) / (observed + predicted), less in the dark
    weights: PerView
    reliability: PerView  # 0 to 1


def resolved_size(views: list[Reflections]) -> int:
    """The cube face, a power of two, whose texels are a little finer than the sharper footprints, but not so fine
    that most hold no pixel."""
    some = ([view.direction[::64], view.across[::64], view.down[::64]] for view in views)
    directions, across, down = np.concatenate(list(some), 1)
    sides = np.linalg.norm([across, down], axis=2)
    sharp = TEXELS_PER_FOOTPRINT * cubemap.TEXEL / np.quantile(sides.max(0) ** 0.75 * sides.min(0) ** 0.25, SHARPEST)
    reached = np.mean(cubemap.scatter(directions, np.ones((len(directions), 4)), 8)[..., 0] > 1)
    dense = np.sqrt(64 * len(directions) / (6 * reached + 1e-9) / PASS_SAMPLES)
    return int(np.clip(2 ** np.round(np.log2(min(sharp, dense))), *SIZES))


def dark_level(views: list[Reflections]) -> float:
    """The radiance below which errors are not measured by ratio: a quarter of the typical one."""
    some = np.concatenate([view.radiance[::64] for view in compress(views, well_lit([view.gain for view in views]))])
    return 0.25 * max(float(np.median(some)), 0.05 * float(some.mean()), 1e-12)


@inlined
def _exposure_weight(radiance: Vector, gain: float) -> float:
    """1 at the usual exposure; less for a darker frame, unless the light is bright enough for it."""
    square = sum(radiance) ** 2 / 9
    return gain * gain * (square + DARK**2) / (square * gain * gain + DARK**2)


@kernel
def _deposit_radiance(sums: np.ndarray, view: Reflections, weights: np.ndarray, darkest: float) -> None:
    """A clipped pixel hardly counts if a frame with a gain as low as `darkest` may know better."""
    for row in range(len(weights)):
        radiance = row_of(view.radiance, row)
        weight = weights[row] * _exposure_weight(radiance, view.gain)
        if view.gain > 2 * darkest and max(row_of(view.is_clipped, row)):
            weight *= 0.01 * math.sqrt(darkest / view.gain)
        deposit_over(sums, taps_of(view, row, sums.shape[1] // 2), radiance, weight)


@kernel
def _deposit_ratios(
    sums: np.ndarray,
    view: Reflections,
    rows: tuple[int, int],  # the first, and the step
    weights: np.ndarray,
    atlas: np.ndarray,
    toe: float,
    errors: np.ndarray,  # out
) -> None:
    """Observed over predicted radiance. A clipped channel only says that the light is at least that bright."""
    floor = 0.01 * toe
    for row in range(rows[0], len(weights), rows[1]):
        taps = taps_of(view, row, atlas.shape[1] - 1)
        predicted, observed = mean_over(atlas, taps), row_of(view.radiance, row)
        red = max(observed[0], predicted[0] * view.is_clipped[row, 0])
        green = max(observed[1], predicted[1] * view.is_clipped[row, 1])
        blue = max(observed[2], predicted[2] * view.is_clipped[row, 2])
        seen, expected = red + green + blue, sum(predicted)
        errors[row] = (seen - expected) / (seen + expected + 6 * toe / min(view.gain, 1.0))
        informative = ((sum(observed) + floor) / (seen + floor)) ** 4
        ratios = (
            (red + floor) / (predicted[0] + floor),
            (green + floor) / (predicted[1] + floor),
            (blue + floor) / (predicted[2] + floor),
        )
        deposit_over(sums, taps, ratios, weights[row] * informative * _exposure_weight(predicted, view.gain))


def solve_map(views: list[Reflections], size: int, passes: int, show: Show | None = None) -> Solution:
    """At least one pass."""
    usual = np.quantile(np.concatenate([view.footprint[::64] for view in views]), USUAL)
    per_footprint = np.float32(1 / max(usual, TEXELS_PER_FOOTPRINT * cubemap.TEXEL / size))
    toe = dark_level(views)
    darkest = min(view.gain for view in views)
    step = sum(len(view.weight) for view in views) / (6 * size**2 * PASS_SAMPLES)
    power = np.float32(-SHARPNESS_POWER)
    sharpness = each(lambda view: view.weight * (1 + (view.footprint * per_footprint) ** 2) ** power, views)
    weights = sharpness
    errors = [np.zeros(len(weight), np.float32) for weight in sharpness]
    prior = FILL_PRIOR * float(np.quantile(np.concatenate([weight[::64] for weight in weights]), 0.25)) + 1e-12

    dealt = sorted(range(len(views)), key=lambda index: index % THREADS)  # each thread gets similar work

    def mean(deposit: Callable[[np.ndarray, int], None]) -> np.ndarray:
        def deposit_views(start: int, stop: int, sums: np.ndarray) -> None:
            for index in dealt[start:stop]:
                deposit(sums, index)

        return cubemap.smooth_mean(cubemap.weld(accumulate(deposit_views, len(views), cubemap.shape(size))), prior)

    def sharpened(first: int, step: int) -> np.ndarray:
        def deposit(sums: np.ndarray, i: int) -> None:
            rows = first * (i + 1) % step, step
            _deposit_ratios(sums, views[i], rows, weights[i], atlas, toe, errors[i])

        factors = mean(deposit)
        return np.multiply(factors, atlas, out=factors)

    def blurred() -> np.ndarray:
        return mean(lambda sums, i: _deposit_radiance(sums, views[i], weights[i], darkest))

    atlas = blurred()
    for done in range(passes):
        if show:
            show(done / passes, atlas)
        skip = max(1, round(step)) if done < passes - 1 else 1
        atlas = sharpened(done // 2 * (done > 2), skip)  # the passes that are judged take the same pixels
        if done in (0, 2):
            shares = reliability(views, errors, sharpness, skip * math.ceil(3 / skip), toe)
            weights = each(lambda pair: pair[0] * pair[1], zip(sharpness, shares, strict=True))
        if done == 0 and np.mean(np.concatenate([share[::64] for share in shares]) < 10 * REJECTED) > TAINTED:
            atlas = blurred()  # ratios cannot remove a rejected value where nothing else is seen
            atlas = sharpened(0, skip)
    return Solution(atlas, errors, weights, shares)
