"""The Jacobian, and products with it: J x, J'y, and the blocks of J'J for the spline and for each view."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from ..compute.jit import inlined, kernel
from ..compute.lanes import WIDTH, add_to, fill, lane, load, load_halves, store, store_halves, total
from ..compute.threads import accumulate, spread
from ..model.spline import SUPPORT, support_offsets, support_part
from .blocks import Blocks
from .skyline import PANEL, Skyline

PARTS = SUPPORT // WIDTH
BATCH = 96  # rows whose outer products are summed at once; they fit in the fastest cache

Columns = dict[str, np.ndarray | scipy.sparse.csr_array]  # (N, k) for each named block


class FusedRows(NamedTuple):
    """The columns that kernels handle, in SIMD lanes."""

    first: np.ndarray  # (N,), the first coefficient of each row's support
    spline: np.ndarray  # (N, SUPPORT)
    views: np.ndarray  # (N,)
    per_view: np.ndarray  # (N, a multiple of WIDTH)


class Jacobian:
    """The unknowns are the spline's free coefficients, each view's, the shared ones, and those with sparse columns."""

    def __init__(self, rows: FusedRows, columns: Columns, blocks: Blocks, skyline: Skyline, views: int) -> None:
        self.sparse: dict[str, Any] = {name: part for name, part in columns.items() if not isinstance(part, np.ndarray)}
        per_view = {name: part for name, part in columns.items() if blocks[name].value.ndim == 2}
        shared = {name: part for name, part in columns.items() if name not in self.sparse | per_view}
        self.skyline = skyline
        ends = np.cumsum([0, *(part.shape[1] for part in per_view.values())])
        self.by_view = skyline.count + np.arange(views * ends[-1]).reshape(views, ends[-1])
        self.size = skyline.count + self.by_view.size
        self.places = dict(zip(per_view, np.split(self.by_view, ends[1:], 1), strict=False))
        for name, part in (shared | self.sparse).items():
            self.places[name] = self.size + np.arange(part.shape[1])
            self.size += part.shape[1]
        empty = np.zeros((len(rows.first), 0), np.float32)
        padding = np.zeros((len(rows.first), -self.by_view.shape[1] % WIDTH), np.float32)
        self.rows = rows._replace(per_view=np.hstack([*per_view.values(), padding], dtype=np.float32))
        self.shared = np.hstack([empty, *shared.values()], dtype=np.float32)
        self.shared_places = skyline.count + self.by_view.size + np.arange(self.shared.shape[1])

    def times(self, x: np.ndarray) -> np.ndarray:
        x = x.astype(np.float32)
        by_view = np.pad(x[self.by_view], ((0, 0), (0, -self.by_view.shape[1] % WIDTH)))
        values = self.shared @ x[self.shared_places]
        spread(_add_product, len(values), self.rows, self.skyline.on_grid(x), by_view, values)
        return sum((part @ x[self.places[name]] for name, part in self.sparse.items()), values)

    def transposed(self, values: np.ndarray) -> np.ndarray:
        grid = self.skyline.unknown
        views, count = self.by_view.shape
        size = grid.size + views * self.rows.per_view.shape[1]
        sums = accumulate(_add_transposed, len(values), (size,), self.rows, grid, np.ascontiguousarray(values))
        fused = sums[self.skyline.nodes], sums[grid.size :].reshape(views, -1)[:, :count].ravel()
        return np.concatenate([*fused, *(values @ part for part in (self.shared, *self.sparse.values()))], dtype=float)

    def view_blocks(self) -> np.ndarray:
        """(views, k, k): the diagonal blocks of J'J."""
        views, count = self.by_view.shape
        shape = views, count, self.rows.per_view.shape[1]
        return accumulate(_view_blocks, len(self.shared), shape, self.rows)[..., :count].astype(float)

    def spline_blocks(self, group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """J'J: the skyline's entries, and (coefficients, groups, k) against the views that are in each `group`."""
        skyline = self.skyline
        order = np.sort(self.rows.first.astype(np.int64) << 32 | np.arange(len(self.shared))).astype(np.int32)
        shape = skyline.count, int(group.max()) + 1, self.rows.per_view.shape[1]
        layout = skyline.unknown, skyline.column_offsets, skyline.size, group, shape[1]
        sums = accumulate(_spline_blocks, len(order), (skyline.size + int(np.prod(shape)),), self.rows, order, *layout)
        return sums[: skyline.size], sums[skyline.size :].reshape(shape)[..., : self.by_view.shape[1]]


@kernel
def _add_product(start: int, stop: int, rows: FusedRows, grid: np.ndarray, by_view: np.ndarray, y: np.ndarray) -> None:
    first, spline, view, per_view = rows
    width = per_view.shape[1]
    for row in range(start, stop):
        products = fill(0.0)
        for part in range(PARTS):
            products += load(spline, row * SUPPORT + part * WIDTH) * support_part(grid, first[row], part)
        for column in range(0, width, WIDTH):
            products += load(per_view, row * width + column) * load(by_view, view[row] * width + column)
        y[row] += total(products)


@kernel
def _add_transposed(start: int, stop: int, sums: np.ndarray, rows: FusedRows, like: np.ndarray, y: np.ndarray) -> None:
    """`sums` is flat: a grid shaped `like`, and then each view's lanes."""
    first, spline, view, per_view = rows
    width = per_view.shape[1]
    grid = sums[: like.size].reshape(like.shape)
    for row in range(start, stop):
        for part in range(PARTS):
            one, other = support_offsets(grid, first[row], part)
            added = support_part(grid, first[row], part) + load(spline, row * SUPPORT + part * WIDTH) * y[row]
            store_halves(grid, one, other, added)
        for column in range(0, width, WIDTH):
            add_to(sums, like.size + view[row] * width + column, load(per_view, row * width + column) * y[row])


@kernel
def _view_blocks(start: int, stop: int, blocks: np.ndarray, rows: FusedRows) -> None:
    _, _, view, per_view = rows
    _, count, width = blocks.shape
    for row in range(start, stop):
        for column in range(0, width, WIDTH):
            for i in range(count):
                products = load(per_view, row * width + column) * per_view[row, i]
                add_to(blocks, (view[row] * count + i) * width + column, products)


@kernel
def _spline_blocks(
    start: int,
    stop: int,
    sums: np.ndarray,  # flat: the skyline's entries, and from `coupling_start` on (coefficients, groups, lanes)
    rows: FusedRows,
    order: np.ndarray,  # the rows, sorted by their first coefficient
    unknown: np.ndarray,
    column_offsets: np.ndarray,
    coupling_start: int,
    group: np.ndarray,  # of each view
    groups: int,
) -> None:
    first, spline, view, per_view = rows
    width = per_view.shape[1]
    block = np.zeros((SUPPORT, SUPPORT), np.float32)
    places = np.zeros(SUPPORT, np.int64)
    while start < stop:
        end = start + 1
        while end < min(stop, start + BATCH) and first[order[end]] == first[order[start]]:
            end += 1
        batch = order[start:end]
        start = end
        for i in range(SUPPORT):
            places[i] = unknown.flat[support_offsets(unknown, first[batch[0]], i // WIDTH)[i // 4 % 2] + i % 4]
        if places.max() < 0:
            continue
        _outer_products(spline, batch, block)
        for i in range(SUPPORT):
            if places[i] < 0:
                continue
            for j in range(i + 1):
                if places[j] >= 0:
                    sums[column_offsets[min(places[i], places[j])] + PANEL * max(places[i], places[j])] += block[i, j]
            for column in range(0, width, WIDTH):
                for row in batch:
                    at = coupling_start + (places[i] * groups + group[view[row]]) * width + column
                    add_to(sums, at, load(per_view, row * width + column) * spline[row, i])


@inlined
def _outer_products(spline: np.ndarray, batch: np.ndarray, block: np.ndarray) -> None:
    """The lower triangle of the sum over a batch of rows."""
    for i in range(0, SUPPORT, 4):
        for part in range(i // WIDTH + 1):
            a = b = c = d = fill(0.0)
            for index in range(len(batch)):
                at = batch[index] * SUPPORT
                values = load(spline, at + part * WIDTH)
                factors = load_halves(spline, at + i, at + i)
                a, b = a + values * lane(factors, 0), b + values * lane(factors, 1)
                c, d = c + values * lane(factors, 2), d + values * lane(factors, 3)
            for offset, sums in enumerate((a, b, c, d)):
                store(block, (i + offset) * SUPPORT + part * WIDTH, sums)
