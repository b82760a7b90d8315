"""Photo-consistency: the one test of whether a part of the surface is a mirror.

A mirror's pixels agree where they reflect the same direction. A matte part's agree where they show the same voxel.
All values here are logarithms of brightness.
"""

from typing import NamedTuple

import numpy as np

from ..model import cubemap

SIDE = 0.04  # of a voxel, in object radii
GRID = 96  # voxels along each axis, around the object's centre
COUNT = GRID**3
NEIGHBOURS = (np.indices((3, 3, 3)).reshape(3, -1).T - 1) @ [GRID * GRID, GRID, 1]
CELLS = 96  # along a cube face; two directions in one cell count as the same
MARGIN = 2.0  # one account wins where the other's error is so many times its own
FAINT = 0.02  # relative error that is as good as none
FEWEST = 8  # pixels by which a voxel is judged
MOST_MATTE = 0.7  # share of the pixels; if more look matte, the material or the shape is still wrong
APART = 0.05  # share of the views that lies between two whose pixels are compared


def voxels_of(points: np.ndarray) -> np.ndarray:
    x, y, z = (points * np.float32(1 / SIDE) + GRID // 2).astype(np.int32).clip(0, GRID - 1).T
    return (x * GRID + y) * GRID + z


def cells_of(directions: np.ndarray, footprint: float = 0.0) -> np.ndarray:
    """Cells are at least half as wide as the pixels' `footprint`."""
    return cubemap.cell_of(directions, int(CELLS / max(1, 0.5 * footprint * CELLS / cubemap.TEXEL)) or 1)


def pair_errors(keys: np.ndarray, values: np.ndarray, views: np.ndarray) -> np.ndarray:
    """How far each value is from another view's with the same key, or NaN if there is none. They are in view order."""
    order = np.argsort(keys, kind="stable")
    counts = np.bincount(keys)
    first, count = (np.cumsum(counts) - counts)[keys[order]], counts[keys[order]]
    partners = np.empty_like(order)
    partners[order] = order[first + (np.arange(len(keys)) - first + count // 2) % count]
    is_apart = np.abs(views - views[partners]) > APART * views.max(initial=0)
    return np.where(is_apart, np.abs(values - values[partners]), np.nan)


def disagreement(keys: np.ndarray, values: np.ndarray, views: np.ndarray) -> float:
    """The mean of `pair_errors`, over that of any two values. It is fair between shapes that spread their reflections
    differently, which a fitted map's residual is not."""
    errors = pair_errors(keys, values, views)
    paired = values[np.isfinite(errors)]
    if len(paired) < 200:
        return 1.0
    return float(np.nanmean(errors) / (np.abs(paired - np.random.default_rng(0).permutation(paired)).mean() + 1e-12))


class Judgement(NamedTuple):
    """A row for each voxel that has pixels."""

    voxel: np.ndarray
    pixels: np.ndarray
    is_mirror: np.ndarray
    is_matte: np.ndarray
    is_telling: np.ndarray  # one account errs enough that the other could win

    def near_matte(self) -> np.ndarray:
        """For every voxel of the grid, whether it or a neighbour is matte."""
        matte = np.zeros(COUNT, bool)
        matte[(self.voxel[self.is_matte, None] + NEIGHBOURS).clip(0, COUNT - 1)] = True
        return matte & (self.pixels @ matte[self.voxel] < MOST_MATTE * self.pixels.sum())


def judge(voxels: np.ndarray, as_mirror: np.ndarray, as_matte: np.ndarray) -> Judgement:
    """From each pixel's voxel, and the size of its error under each account, which is NaN where it is unknown."""
    is_known = np.isfinite(as_mirror + as_matte)
    voxels, as_mirror, as_matte = voxels[is_known], as_mirror[is_known], as_matte[is_known]
    counts = np.bincount(voxels)
    present = np.flatnonzero(counts >= FEWEST)
    mirror, matte = (np.bincount(voxels, errors)[present] / counts[present] for errors in (as_mirror, as_matte))
    is_mirror, is_matte = matte > MARGIN * (mirror + FAINT), mirror > MARGIN * (matte + FAINT)
    is_telling = is_mirror | is_matte | (np.maximum(mirror, matte) > 2 * MARGIN * FAINT)
    return Judgement(present, counts[present], is_mirror, is_matte, is_telling)


def matte_voxels(voxels: np.ndarray, values: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """`Judgement.near_matte`, given the `errors` that a fitted map leaves."""
    means = np.bincount(voxels, values)[voxels] / np.bincount(voxels)[voxels]
    return judge(voxels, np.abs(errors), np.abs(values - means)).near_matte()
