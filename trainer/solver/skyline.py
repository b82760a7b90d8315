"""Cholesky's factorisation of the surface's normal equations, which are nonzero only near the diagonal.

LAPACK's banded routines pay for the widest column throughout, and solve one right-hand side at a time. Here the
matrix is cut into panels of columns, each as tall as it needs to be, and all the work is matrix products.
"""

import threading
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.linalg import lapack
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.spatial import KDTree

from ...parallel import each

PANEL = 96  # columns


@dataclass(frozen=True)
class Skyline:
    """A numbering of the free coefficients, and where the lower triangle's entries lie in one flat array."""

    unknown: np.ndarray  # like the grid: each coefficient's number, or -1
    count: int
    ends: np.ndarray  # for each panel, one past its last row

    @classmethod
    def narrowest(cls, free: np.ndarray) -> Skyline:
        """The best of sweeping along each axis, which suits a whole surface, and along the graph, for strips."""
        nodes = np.argwhere(free)
        boxes, box = np.unique(np.ravel_multi_index(list(nodes.T // 3), free.shape), return_inverse=True)
        tree = KDTree(np.stack(np.unravel_index(boxes, free.shape), 1))
        touching = tree.sparse_distance_matrix(tree, 1, np.inf, output_type="coo_matrix").tocsr()
        along_graph = np.argsort(reverse_cuthill_mckee(touching, symmetric_mode=True))[box]
        options = (cls._numbered(nodes[np.argsort(key, kind="stable")], free.shape) for key in (*nodes.T, along_graph))
        return min(options, key=lambda option: np.sum(option.heights**2))

    @classmethod
    def _numbered(cls, nodes: np.ndarray, shape: tuple[int, ...]) -> Skyline:
        unknown = np.full(shape, -1, np.int32)
        unknown[tuple(nodes.T)] = np.arange(len(nodes))
        reach = ndimage.maximum_filter(unknown, 7)[tuple(nodes.T)] + 1  # supports overlap up to three cells apart
        ends = np.maximum.accumulate(np.maximum.reduceat(reach, np.arange(0, len(nodes), PANEL)))
        return cls(unknown, len(nodes), -(-ends.astype(np.int64) // PANEL) * PANEL)

    @cached_property
    def nodes(self) -> np.ndarray:
        """The flat index in the grid of each free coefficient."""
        return np.flatnonzero(self.unknown >= 0)[np.argsort(self.unknown[self.unknown >= 0])]

    def on_grid(self, values: np.ndarray) -> np.ndarray:
        """The first `count` values, each at its coefficient."""
        grid = np.zeros(self.unknown.shape, np.float32)
        grid.put(self.nodes, values[: self.count])
        return grid

    @property
    def heights(self) -> np.ndarray:
        return self.ends - PANEL * np.arange(len(self.ends))

    @property
    def size(self) -> int:
        return int(self.heights.sum() * PANEL)

    @property
    def column_offsets(self) -> np.ndarray:
        """Entry (i, j) with i >= j is at `column_offsets[j] + PANEL * i`."""
        starts = PANEL * (np.cumsum(self.heights) - self.ends)
        return (starts[:, None] + np.arange(PANEL)).ravel()

    def factorise(self, entries: np.ndarray, rounding: float) -> Factor:
        """In place, after adding `rounding` of the diagonal to it. Raises LinAlgError unless positive definite."""
        diagonal = self.column_offsets + PANEL * np.arange(self.ends[-1])
        entries[diagonal] *= 1 + rounding
        entries[diagonal[self.count :]] = 1
        panels = np.split(entries.reshape(-1, PANEL), np.cumsum(self.heights)[:-1])
        finished = [threading.Event() for _ in panels]

        def factor_panel(index: int) -> None:
            """Most earlier panels are long finished, so threads seldom wait for one another."""
            try:
                panel = panels[index]
                for earlier in range(np.searchsorted(self.ends, PANEL * index, "right"), index):
                    finished[earlier].wait()
                    rows = panels[earlier][PANEL * (index - earlier) :]
                    panel[: len(rows)] -= rows @ rows[:PANEL].T
                factor, failed = lapack.spotrf(panel[:PANEL], lower=True)
                if failed:
                    raise np.linalg.LinAlgError("not positive definite")
                panel[:PANEL] = lapack.strtri(factor, lower=True)[0]
                panel[PANEL:] = panel[PANEL:] @ panel[:PANEL].T
            finally:
                finished[index].set()

        try:
            each(factor_panel, range(len(panels)))
        finally:  # a run that is cancelled leaves no thread waiting
            for event in finished:
                event.set()
        return Factor(panels)


@dataclass(frozen=True)
class Factor:
    """L, with each panel's top block inverted."""

    panels: list[np.ndarray]

    def forward(self, right: np.ndarray) -> np.ndarray:
        """L \\ right, for a vector or a matrix."""
        x = self._padded(right)
        for top, panel in zip(range(0, len(x), PANEL), self.panels, strict=True):
            x[top : top + PANEL] = panel[:PANEL] @ x[top : top + PANEL]
            x[top + PANEL : top + len(panel)] -= panel[PANEL:] @ x[top : top + PANEL]
        return x[: len(right)]

    def backward(self, right: np.ndarray) -> np.ndarray:
        """L' \\ right."""
        x = self._padded(right)
        for top, panel in zip(range(len(x) - PANEL, -1, -PANEL), reversed(self.panels), strict=True):
            rest = x[top : top + PANEL] - panel[PANEL:].T @ x[top + PANEL : top + len(panel)]
            x[top : top + PANEL] = panel[:PANEL].T @ rest
        return x[: len(right)]

    def _padded(self, right: np.ndarray) -> np.ndarray:
        x = np.zeros((PANEL * len(self.panels), *right.shape[1:]), np.float32)
        x[: len(right)] = right
        return x
