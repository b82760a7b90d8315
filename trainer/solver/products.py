"""Products with the Jacobian of `rows`: J x, J'y, and J'J's blocks for the surface and for each camera."""

from typing import Any

import numpy as np

from ..align.rows import CAMERA_TERMS
from ..compute.jit import inlined, kernel
from ..compute.lanes import WIDTH, add_to, fill, lane, load, load_halves, store, store_halves, total
from ..model.spline import SUPPORT, support_offsets, support_part
from .skyline import PANEL

PARTS = SUPPORT // WIDTH
BATCH = 96  # rows whose outer products are summed at once; they fit in the fastest cache


@kernel
def times_jacobian(
    start: int, stop: int, jacobian: Any, grid: np.ndarray, cameras: np.ndarray, out: np.ndarray
) -> None:
    first, shape, view, camera = jacobian
    for row in range(start, stop):
        products = fill(0.0)
        for part in range(PARTS):
            products += load(shape, row * SUPPORT + part * WIDTH) * support_part(grid, first[row], part)
        result = total(products)
        for term in range(CAMERA_TERMS):
            result += camera[row, term] * cameras[view[row], term]
        out[row] = result


@kernel
def times_transpose(start: int, stop: int, sums: np.ndarray, jacobian: Any, like: np.ndarray, y: np.ndarray) -> None:
    """`sums` is flat: a grid shaped `like`, then CAMERA_TERMS for each view."""
    first, shape, view, camera = jacobian
    grid = sums[: like.size].reshape(like.shape)
    for row in range(start, stop):
        for part in range(PARTS):
            one, other = support_offsets(grid, first[row], part)
            added = support_part(grid, first[row], part) + load(shape, row * SUPPORT + part * WIDTH) * y[row]
            store_halves(grid, one, other, added)
        for term in range(CAMERA_TERMS):
            sums[like.size + view[row] * CAMERA_TERMS + term] += camera[row, term] * y[row]


@kernel
def camera_blocks(start: int, stop: int, blocks: np.ndarray, jacobian: Any) -> None:
    """`blocks` is (V, WIDTH, WIDTH)."""
    _, _, view, camera = jacobian
    for row in range(start, stop):
        for i in range(WIDTH):
            add_to(blocks, (view[row] * WIDTH + i) * WIDTH, load(camera, row * WIDTH) * camera[row, i])


@kernel
def shape_blocks(
    start: int,
    stop: int,
    sums: np.ndarray,  # flat: the skyline's entries, then (unknowns, groups, WIDTH) for surface times cameras
    jacobian: Any,
    order: np.ndarray,  # the rows, sorted by their first coefficient
    unknown: np.ndarray,
    column_offsets: np.ndarray,
    coupling_start: int,
    group: np.ndarray,  # of each view
    groups: int,
) -> None:
    first, shape, view, camera = jacobian
    block, places = np.zeros((SUPPORT, SUPPORT), np.float32), np.zeros(SUPPORT, np.int64)
    while start < stop:
        end = start + 1
        while end < min(stop, start + BATCH) and first[order[end]] == first[order[start]]:
            end += 1
        batch, start, any_free = order[start:end], end, False
        for i in range(SUPPORT):
            places[i] = unknown.flat[support_offsets(unknown, first[batch[0]], i // WIDTH)[i // 4 % 2] + i % 4]
            any_free |= places[i] >= 0
        if not any_free:
            continue
        _outer_products(shape, batch, block)
        for i in range(SUPPORT):
            if places[i] < 0:
                continue
            for j in range(i + 1):
                if places[j] >= 0:
                    sums[column_offsets[min(places[i], places[j])] + PANEL * max(places[i], places[j])] += block[i, j]
            for row in batch:
                at = coupling_start + (places[i] * groups + group[view[row]]) * WIDTH
                add_to(sums, at, load(camera, row * WIDTH) * shape[row, i])


@inlined
def _outer_products(shape: np.ndarray, batch: np.ndarray, block: np.ndarray) -> None:
    """The lower triangle of the sum over a batch of rows."""
    for i in range(0, SUPPORT, 4):
        for part in range(i // WIDTH + 1):
            a, b, c, d = fill(0.0), fill(0.0), fill(0.0), fill(0.0)
            for index in range(len(batch)):
                at = batch[index] * SUPPORT
                values, factors = load(shape, at + part * WIDTH), load_halves(shape, at + i, at + i)
                a, b = a + values * lane(factors, 0), b + values * lane(factors, 1)
                c, d = c + values * lane(factors, 2), d + values * lane(factors, 3)
            for offset, sums in enumerate((a, b, c, d)):
                store(block, (i + offset) * SUPPORT + part * WIDTH, sums)
