"""Which measurements to distrust, from how they disagree with the map.

Judging single pixels would delete the sun. So a voxel of the surface is judged over all the directions that it
reflects, a view over all its pixels, and a view's patch of directions against the same patch in the other views.
"""

from functools import partial
from itertools import compress

import numpy as np
from scipy import ndimage

from ...parallel import each, together
from ..capture.frame import well_lit
from ..model import cubemap
from ..trust.consistency import COUNT, matte_voxels
from .reflections import Reflections

TOLERANCE = 2.0  # times the typical error, at which a voxel of the surface or a view loses half its weight
PATCHES = 16  # along a cube face
LEAST_PIXELS, LEAST_VIEWS = 3, 5  # that show a patch, for it to be judged
PASSING = 4.0  # times a patch's usual deviation, at which a view is taken to show something that was passing
REJECTED = 1e-4  # the share that is left to what is surely wrong
MATTE_PIXELS = 500_000  # are enough to find matte voxels by
FAINTEST = 0.04  # error; a smaller one is never taken for something passing

PerView = list[np.ndarray]  # a value for each of each view's reflections


def reliability(views: list[Reflections], errors: PerView, weights: PerView, step: int, toe: float) -> PerView:
    """0 to 1 for each view's reflections, from the errors of one in `step` of them. Light below `toe` is dark."""
    jobs = partial(_steady_patches, views, errors, weights, step), partial(_matte, views, errors, step, toe)
    steady, matte = together(*jobs)
    voxels = np.concatenate([view.voxel[::step] for view in views], dtype=np.intp)
    sizes = [np.abs(error[::step]) for error in errors]
    counts, totals = each(lambda w: np.bincount(voxels, w, COUNT).astype(np.float32), (None, np.concatenate(sizes)))
    typical = max(float(np.median(totals[voxels[::16]] / counts[voxels[::16]])), 1e-3)
    by_voxel = 1 / (1 + np.square(np.square((totals + 4 * typical) / (counts + 4) / (TOLERANCE * typical))))
    by_voxel[matte] = REJECTED
    by_view = np.array([size @ w[::step] / (w[::step].sum() + 1e-20) for size, w in zip(sizes, weights, strict=True)])
    by_view = 1 / (1 + (by_view / (TOLERANCE * max(np.quantile(by_view, 0.7), 1e-3))) ** 4)

    def combined(index: int) -> np.ndarray:
        shares = by_voxel.take(views[index].voxel) * np.float32(by_view[index])
        if steady[index].min() < 1:
            steadiness = cubemap.sample(steady[index][..., None].repeat(4, -1), views[index].direction)[:, 0]
            shares *= steadiness**4 + REJECTED
        return shares

    return each(combined, range(len(views)))


def _matte(views: list[Reflections], errors: PerView, step: int, toe: float) -> np.ndarray:
    step *= 1 + sum(map(len, errors)) // (step * MATTE_PIXELS)
    lit = compress(zip(views, errors, strict=True), well_lit([view.gain for view in views]))
    parts = ((view.voxel[::step], view.radiance[::step].sum(1), error[::step]) for view, error in lit)
    voxels, light, halves = map(np.concatenate, zip(*parts, strict=True))
    return matte_voxels(voxels, np.log(light + 3 * toe), 2 * halves)


def _steady_patches(views: list[Reflections], errors: PerView, weights: PerView, step: int) -> np.ndarray:
    """For each view and node of a coarse map: 0 where it differs from most views, as when the photographer is there.

    Darker frames are neither judged nor asked, since they alone know how bright a highlight is."""
    lit = well_lit([view.gain for view in views])

    def mean_errors(index: int) -> np.ndarray:
        weight = weights[index][::step]
        columns = weight * errors[index][::step], weight, weight * weight, weight
        sums = cubemap.scatter(views[index].direction[::step], np.stack(columns, 1), PATCHES)
        total, mass, squares, _ = np.moveaxis(sums, -1, 0)
        shown = (mass * mass > LEAST_PIXELS * squares) & lit[index]
        return np.where(shown, total / (mass + 1e-20), np.nan)

    means = np.stack(each(mean_errors, range(len(views))))
    deviations = np.abs(means - _median(means))
    judged = np.isfinite(means) & (np.isfinite(means).sum(0) >= LEAST_VIEWS)
    ratios = np.where(judged, deviations / (PASSING * _median(deviations) + FAINTEST), 0)
    ratios = ndimage.maximum_filter(ratios, (1, 1, 3, 3))  # whatever passed reaches into the next patches
    return (2 - 2 * ratios).clip(0, 1).astype(np.float32)


def _median(values: np.ndarray) -> np.ndarray:
    """Along the first axis, of those that are numbers."""
    return np.take_along_axis(np.sort(values, 0), np.isfinite(values).sum(0, keepdims=True) // 2, 0)[0]
