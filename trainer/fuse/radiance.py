"""Solving for the map in linear light.

Each pixel is the mean of the map over its footprint. The weighted mean of the pixels is therefore blurred, and
Richardson-Lucy passes sharpen it: they keep light positive and conserve it, however bright the sun.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .. import cubemap
from ..compute.threads import accumulate, each
from .patches import deposit_radiance, deposit_ratios
from .reflections import PIECE_GRID, Reflections

SIZES = (32, 1024)  # smallest and largest side of a cube face
SHARPEST = 0.15  # quantile of the footprints that sets the size
FILL_PRIOR = 0.02  # in sharp pixels: what a node's neighbourhood counts for beside its own data
POWER = 1.5
TOLERANCE = 2.0  # times the typical error, at which a piece of the surface or a view loses half its weight


@dataclass(frozen=True)
class Solution:
    atlas: np.ndarray
    errors: list[np.ndarray]  # of each view's pixels, as `deposit_ratios` gives them
    weights: list[np.ndarray]
    reliability: list[np.ndarray]  # 0 to 1


def resolved_size(views: list[Reflections]) -> int:
    """The cube face, a power of two, whose texels are a little finer than the sharper footprints."""
    footprint = np.quantile(np.concatenate([view.footprint[::16] for view in views]), SHARPEST)
    return int(np.clip(2 ** np.round(np.log2(2.4 / footprint)), *SIZES))


def typical_radiance(views: list[Reflections]) -> float:
    brightest = max(view.gain for view in views)
    some = np.concatenate([view.radiance[::64] for view in views if view.gain > 0.4 * brightest])
    return max(float(np.median(some)), 0.05 * float(some.mean()), 1e-12)


def solve_map(views: list[Reflections], size: int, passes: int, show: Callable[[float, np.ndarray], None] | None = None) -> Solution:
    texel, toe = np.float32(1.6 / size), 0.25 * typical_radiance(views)
    darkest = min(view.gain for view in views)
    sharpness = each(lambda view: view.trust * (1 + (view.footprint / (1.5 * texel)) ** 2) ** -np.float32(POWER), views)
    weights, errors = sharpness, [np.zeros_like(weight) for weight in sharpness]
    prior = FILL_PRIOR * float(np.quantile(np.concatenate([weight[::16] for weight in weights]), 0.25))

    def gathered(members: range, deposit: Callable[[np.ndarray, int], None]) -> np.ndarray:
        def deposit_all(start: int, stop: int, sums: np.ndarray) -> None:
            for index in members[start:stop]:
                deposit(sums, index)

        return cubemap.smooth_mean(cubemap.weld(accumulate(deposit_all, len(members), cubemap.shape(size))), prior)

    everyone = range(len(views))
    atlas = gathered(
        everyone, lambda sums, i: deposit_radiance(sums, views[i].table, weights[i], views[i].gain, darkest)
    )
    for done in range(passes):
        if show:
            show(done / passes, atlas)
        atlas *= gathered(
            everyone,
            lambda sums, i: deposit_ratios(sums, views[i].table, weights[i], views[i].gain, atlas, toe, errors[i]),
        )  # noqa: B023
        if done in (0, 2):
            reliability = _reliability(views, errors, sharpness)
            weights = each(lambda pair: pair[0] * pair[1], zip(sharpness, reliability, strict=True))
    return Solution(atlas, errors, weights, reliability)


def _reliability(views: list[Reflections], errors: list[np.ndarray], weights: list[np.ndarray]) -> list[np.ndarray]:
    """Distrust the pieces of the surface, and the views, that disagree with the map more than most.

    Judging single pixels would delete the sun. A piece reflects many directions, so its record favours none."""
    pieces = np.concatenate([view.piece[::3] for view in views])
    sizes = [np.abs(error[::3]) for error in errors]
    counts = np.bincount(pieces, minlength=PIECE_GRID**3)
    totals = np.bincount(pieces, np.concatenate(sizes), PIECE_GRID**3)
    typical = max(float(np.median((totals / counts.clip(1))[pieces[::16]])), 1e-3)
    by_piece = (1 / (1 + ((totals + 4 * typical) / (counts + 4) / (TOLERANCE * typical)) ** 4)).astype(np.float32)
    view_errors = np.array([size @ w[::3] / (w[::3].sum() + 1e-20) for size, w in zip(sizes, weights, strict=True)])
    by_view = 1 / (1 + (view_errors / (TOLERANCE * max(np.quantile(view_errors, 0.7), 1e-3))) ** 4)
    return [by_piece.take(view.piece) * np.float32(share) for view, share in zip(views, by_view, strict=True)]
