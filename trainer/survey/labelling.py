"""Semi-global matching (Hirschmüller, 2008) on a cubemap, along the belts that run round four of its faces."""

from functools import cache

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from ...parallel import each
from ..compute.jit import kernel
from ..model import cubemap

UNORDERED = 1  # labels come first that are no neighbours of any other


@cache
def _belts(size: int) -> list[np.ndarray]:
    """For each axis, (size + 1, 4 size) flat nodes in order around it."""
    points = cubemap.node_points(size).reshape(-1, 3)
    nodes = np.unique(cubemap.owners(size))
    belts = []
    for axis in range(3):
        height, x, y = np.roll(points[nodes], -axis, 1).T
        around = np.flatnonzero(np.maximum(np.abs(x), np.abs(y)) == size)
        belts.append(nodes[around[np.lexsort((np.arctan2(y, x)[around], height[around]))]].reshape(size + 1, -1))
    return belts


@kernel
def _add_paths(costs: np.ndarray, belts: np.ndarray, small: float, large: float, totals: np.ndarray) -> None:
    """Each path starts a quarter of a turn early, so that it has no seam."""
    count = costs.shape[1]
    last, path = np.zeros(count), np.zeros(count)
    for belt in belts:
        for way in (1, -1):
            last[:] = 0
            for step in range(-len(belt) // 4, len(belt)):
                node = belt[way * step % len(belt)]
                for label in range(count):
                    path[label] = min(last[label], large)
                for label in range(UNORDERED, count - 1):
                    path[label] = min(path[label], last[label + 1] + small)
                    path[label + 1] = min(path[label + 1], last[label] + small)
                least = np.inf
                for label in range(count):
                    path[label] += costs[node, label]
                    least = min(least, path[label])
                for label in range(count):
                    last[label] = path[label] - least
                    totals[node, label] += last[label] * (step >= 0)


def components(mask: np.ndarray) -> np.ndarray:
    """A number for each node of a (6, size + 1, size + 1) mask, which those share that are joined within it."""
    size = mask.shape[1] - 1
    belts = np.concatenate(_belts(size))
    pairs = np.stack([belts.ravel(), np.roll(belts, 1, 1).ravel()])
    pairs = pairs[:, mask.ravel()[pairs].all(0)]
    graph = scipy.sparse.coo_array((np.ones(pairs.shape[1]), pairs), shape=(mask.size,) * 2)
    return connected_components(graph, directed=False)[1][cubemap.owners(size)].reshape(mask.shape)


def around_ring(costs: np.ndarray, small: float, large: float) -> np.ndarray:
    """As `aggregated`, for (places, labels) costs on one ring."""
    totals = -costs.astype(np.float32)
    _add_paths(-totals, np.arange(len(costs), dtype=np.int32)[None], float(small), float(large), totals)
    return totals


def aggregated(costs: np.ndarray, small: float, large: float) -> np.ndarray:
    """(6, size + 1, size + 1, labels) costs, summed along the paths that end at each node.

    A step to the next label costs `small`, and any other change `large`."""
    size = costs.shape[1] - 1
    flat = np.ascontiguousarray(costs, np.float32).reshape(-1, costs.shape[-1])

    def around(belts: np.ndarray) -> np.ndarray:
        totals = np.zeros_like(flat)
        _add_paths(flat, belts, float(small), float(large), totals)
        return totals

    return np.sum(each(around, _belts(size)), 0)[cubemap.owners(size)].reshape(costs.shape)
