"""How far away the backdrop is. The cameras move much further than reflections do, so they measure it better."""

import numpy as np

from ..model import cubemap
from ..model.surroundings import redirected

SIZE = 16  # of the walls' atlas
# The size of the map, the size at which the nearness changes, and the step by which it does.
LEVELS = ((16, 2, 0.05), (32, 4, 0.02), (64, 8, 0.008), (128, SIZE, 0.003))
OFFSETS = np.arange(-2, 3)  # steps
RUNS = 8  # of neighbouring views, which go to the two halves in turn
SHARPNESS = 8.0  # how strongly the best offset outweighs the worst, as a natural logarithm
NOISE = 0.005  # in the values' units; offsets that differ by less tell nothing


def swept_walls(walls: np.ndarray, rays: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Move the `walls` until (N, 6) rays that end at the same place have the same `values`. They are in view order."""
    walls, half = cubemap.enlarged(walls, SIZE), np.arange(len(rays)) * RUNS // len(rays) % 2 == 1
    for size, coarse, step in LEVELS:
        ends = [redirected(walls + np.float32(offset), rays) for offset in OFFSETS * step]
        misfits = np.array([_misfits(directions, values, half, size) for directions in ends])
        shared = np.flatnonzero(np.isfinite(misfits).all(0))
        places, ones = ends[len(ends) // 2][shared], np.ones((len(shared), 3))
        sums = np.stack([cubemap.scatter(places, np.column_stack([one[shared], ones]), coarse) for one in misfits])
        costs = sums[..., 0] / (sums[..., 1] + 1e-9)
        contrast = np.ptp(costs, axis=0)
        votes = np.exp(-SHARPNESS * (costs - costs.min(0)) / (contrast + NOISE))
        weight = contrast * sums[0, ..., 1]
        change = step * np.tensordot(OFFSETS, votes, 1) / votes.sum(0) * weight / (weight + weight.mean() + 1e-9)
        walls = (walls + cubemap.enlarged(change[..., None].repeat(4, -1).astype(np.float32), SIZE)).clip(0)
    return walls


def _misfits(directions: np.ndarray, values: np.ndarray, half: np.ndarray, size: int) -> np.ndarray:
    """How far each value is from what the other half shows in its direction, if that shows anything."""
    columns = np.stack([values * half, half, values * ~half, ~half], 1)
    found = cubemap.sample(cubemap.scatter(directions, columns, size), directions)
    total, count = np.where(half[:, None], found[:, 2:], found[:, :2]).T
    return np.abs(values - total / np.where(count > 1, count, np.nan))
