"""Sorting projected surfels into tiles and compositing them, forward and backward, eight pixels at a time."""

from typing import Any

import numpy as np

from ..compute import lanes
from ..compute.jit import inlined, kernel
from ..compute.lanes import WIDTH, Lanes, add_to, fill, load, store, where
from .layout import (
    ALPHA,
    AT_CENTRE,
    BLENDED,
    BLOCK_HEIGHT,
    BLOCK_WIDTH,
    CENTRE,
    CHANNELS,
    LOW_PASS,
    MAX_ALPHA,
    MEDIAN,
    MEDIAN_OWNER,
    MIN_ALPHA,
    MIN_TRANSMITTANCE,
    OPACITY,
    PER_X,
    PER_Y,
    TILE_HEIGHT,
    TILE_WIDTH,
)

BLOCKS_ACROSS = TILE_WIDTH // BLOCK_WIDTH
BLOCKS = BLOCKS_ACROSS * TILE_HEIGHT // BLOCK_HEIGHT
LANE_CENTRES = (np.array([np.arange(WIDTH) % BLOCK_WIDTH, np.arange(WIDTH) // BLOCK_WIDTH]) + 0.5).astype(np.float32)
FAR = 100.0  # a squared distance at which any fragment is skipped; keeps `exp` in its range


@kernel
def bin_into_tiles(order: np.ndarray, bounds: np.ndarray, across: int, down: int) -> tuple[np.ndarray, ...]:
    """Each tile's first entry; the entries, (surfel, slot) in `order`; and each surfel's first gradient slot."""
    first_entry = np.zeros(across * down + 2, np.int32)
    first_slot = np.zeros(len(bounds) + 1, np.int32)
    for surfel in range(len(bounds)):
        first_slot[surfel + 1] = first_slot[surfel]
        for row in range(bounds[surfel, 2] // TILE_HEIGHT, (bounds[surfel, 3] - 1) // TILE_HEIGHT + 1):
            for column in range(bounds[surfel, 0] // TILE_WIDTH, (bounds[surfel, 1] - 1) // TILE_WIDTH + 1):
                first_entry[row * across + column + 2] += 1
                first_slot[surfel + 1] += 1
    for tile in range(2, len(first_entry)):
        first_entry[tile] += first_entry[tile - 1]
    entries = np.zeros((first_entry[-1], 2), np.int32)
    for surfel in order:
        slot = first_slot[surfel]
        for row in range(bounds[surfel, 2] // TILE_HEIGHT, (bounds[surfel, 3] - 1) // TILE_HEIGHT + 1):
            for column in range(bounds[surfel, 0] // TILE_WIDTH, (bounds[surfel, 1] - 1) // TILE_WIDTH + 1):
                entry = first_entry[row * across + column + 1]
                entries[entry, 0], entries[entry, 1] = surfel, slot
                first_entry[row * across + column + 1] += 1
                slot += 1
    return first_entry, entries, first_slot


@inlined
def _tile_corner(image: np.ndarray, tile: int) -> tuple[int, int]:
    across = image.shape[2] // TILE_WIDTH
    return tile % across * TILE_WIDTH, tile // across * TILE_HEIGHT


@inlined
def _block_offset(image: np.ndarray, plane: int, left: int, top: int, block: int) -> int:
    row, column = top + block // BLOCKS_ACROSS * BLOCK_HEIGHT, left + block % BLOCKS_ACROSS * BLOCK_WIDTH
    return (plane * image.shape[1] + row) * image.shape[2] + column


@inlined
def _read_block(image: np.ndarray, plane: int, left: int, top: int, block: int) -> Lanes:
    offset = _block_offset(image, plane, left, top, block)
    return lanes.load_halves(image, offset, offset + image.shape[2])


@inlined
def _block_range(bounds: np.ndarray, surfel: int, left: int, top: int) -> tuple[int, int, int, int]:
    return (
        max(bounds[surfel, 0] - left, 0) // BLOCK_WIDTH,
        (min(bounds[surfel, 1] - left, TILE_WIDTH) + BLOCK_WIDTH - 1) // BLOCK_WIDTH,
        max(bounds[surfel, 2] - top, 0) // BLOCK_HEIGHT,
        (min(bounds[surfel, 3] - top, TILE_HEIGHT) + BLOCK_HEIGHT - 1) // BLOCK_HEIGHT,
    )


@inlined
def _fragment(disc: np.ndarray, x: int, y: int, transmittance: Lanes) -> Any:
    """One projected surfel at the block whose corner is (x, y): its alpha, zero where it does not count; the
    transmittance behind it, zero where the pixel has ended; and the terms that the backward pass needs."""
    dx = load(LANE_CENTRES, 0) + (fill(x) - disc[CENTRE])
    dy = load(LANE_CENTRES, WIDTH) + (fill(y) - disc[CENTRE + 1])
    inverse = 1.0 / (dx * disc[PER_X + 2] + (dy * disc[PER_Y + 2] + disc[AT_CENTRE + 2]))
    u = (dx * disc[PER_X] + (dy * disc[PER_Y] + disc[AT_CENTRE])) * inverse
    v = (dx * disc[PER_X + 1] + (dy * disc[PER_Y + 1] + disc[AT_CENTRE + 1])) * inverse
    on_disc = u * u + v * v
    on_screen = lanes.minimum((dx * dx + dy * dy) * LOW_PASS, fill(FAR))
    alpha = lanes.minimum(lanes.exp(lanes.minimum(on_disc, on_screen) * -0.5) * disc[OPACITY], fill(MAX_ALPHA))
    alpha = where(alpha >= MIN_ALPHA, alpha, 0.0)
    behind = transmittance - transmittance * alpha
    goes_on = behind > MIN_TRANSMITTANCE
    return where(goes_on, alpha, 0.0), where(goes_on, behind, 0.0), (dx, dy, u, v, inverse, on_disc <= on_screen)


@kernel
def blend(
    start: int,
    stop: int,
    projected: np.ndarray,
    bounds: np.ndarray,
    first_entry: np.ndarray,
    entries: np.ndarray,
    image: np.ndarray,  # out, (BLENDED + channels, height, width) in whole tiles
) -> None:
    planes = len(image)
    sums = np.zeros(BLOCKS * planes * WIDTH, np.float32)
    transmittances = np.zeros(BLOCKS * WIDTH, np.float32)
    for tile in range(start, stop):
        left, top = _tile_corner(image, tile)
        sums[:] = 0.0
        transmittances[:] = 1.0
        for entry in range(first_entry[tile], first_entry[tile + 1]):
            surfel = entries[entry, 0]
            disc = projected[surfel]
            first_column, last_column, first_row, last_row = _block_range(bounds, surfel, left, top)
            for row in range(first_row, last_row):
                for column in range(first_column, last_column):
                    block = row * BLOCKS_ACROSS + column
                    transmittance = load(transmittances, block * WIDTH)
                    if not lanes.any_lane(transmittance > 0.0):
                        continue
                    x, y = left + column * BLOCK_WIDTH, top + row * BLOCK_HEIGHT
                    alpha, behind, _ = _fragment(disc, x, y, transmittance)
                    store(transmittances, block * WIDTH, behind)
                    weight = alpha * transmittance
                    at = block * planes * WIDTH
                    add_to(sums, at + ALPHA * WIDTH, weight)
                    is_median = (transmittance > 0.5) & (alpha > 0.0)
                    for plane, value in ((MEDIAN, fill(disc[-1])), (MEDIAN_OWNER, fill(surfel))):
                        store(sums, at + plane * WIDTH, where(is_median, value, load(sums, at + plane * WIDTH)))
                    for channel in range(planes - BLENDED):
                        add_to(sums, at + (BLENDED + channel) * WIDTH, weight * disc[CHANNELS + channel])
        for plane in range(planes):
            for block in range(BLOCKS):
                offset = _block_offset(image, plane, left, top, block)
                values = load(sums, (block * planes + plane) * WIDTH)
                lanes.store_halves(image, offset, offset + image.shape[2], values)


# What the backward pass keeps for each pixel, ahead of the image's gradient.
_TRANSMITTANCE, _REMAINING, _OWNER, _GRADIENT = range(0, 4 * WIDTH, WIDTH)


@inlined
def _begin_backward(state: np.ndarray, image: np.ndarray, gradient: np.ndarray, left: int, top: int) -> None:
    for block in range(BLOCKS):
        at = block * (_GRADIENT + len(image) * WIDTH)
        remaining = fill(0.0)
        for plane in range(len(image)):
            per_value = _read_block(gradient, plane, left, top, block)
            store(state, at + _GRADIENT + plane * WIDTH, per_value)
            if plane not in (MEDIAN, MEDIAN_OWNER):  # these two are not weighted sums
                remaining += per_value * _read_block(image, plane, left, top, block)
        store(state, at + _TRANSMITTANCE, fill(1.0))
        store(state, at + _REMAINING, remaining)
        store(state, at + _OWNER, _read_block(image, MEDIAN_OWNER, left, top, block))


@kernel
def blend_backward(
    start: int,
    stop: int,
    projected: np.ndarray,
    bounds: np.ndarray,
    first_entry: np.ndarray,
    entries: np.ndarray,
    image: np.ndarray,
    gradient: np.ndarray,  # like `image`
    slots: np.ndarray,  # out, a row like `projected`'s for each entry
) -> None:
    """Replays the forward pass front to back. `remaining` is the gradient times the sums of the later fragments."""
    stride = _GRADIENT + len(image) * WIDTH
    state = np.zeros(BLOCKS * stride, np.float32)
    sums = np.zeros(slots.shape[1] * WIDTH, np.float32)
    for tile in range(start, stop):
        if first_entry[tile] == first_entry[tile + 1]:
            continue
        left, top = _tile_corner(image, tile)
        _begin_backward(state, image, gradient, left, top)
        for entry in range(first_entry[tile], first_entry[tile + 1]):
            surfel = entries[entry, 0]
            disc = projected[surfel]
            first_column, last_column, first_row, last_row = _block_range(bounds, surfel, left, top)
            for row in range(first_row, last_row):
                for column in range(first_column, last_column):
                    at = (row * BLOCKS_ACROSS + column) * stride
                    transmittance = load(state, at + _TRANSMITTANCE)
                    if not lanes.any_lane(transmittance > 0.0):
                        continue
                    x, y = left + column * BLOCK_WIDTH, top + row * BLOCK_HEIGHT
                    alpha, behind, terms = _fragment(disc, x, y, transmittance)
                    store(state, at + _TRANSMITTANCE, behind)
                    if not lanes.any_lane(alpha > 0.0):
                        continue
                    weight = alpha * transmittance
                    is_median = (load(state, at + _OWNER) == fill(surfel)) & (weight > 0.0)
                    add_to(sums, len(sums) - WIDTH, where(is_median, load(state, at + _GRADIENT + MEDIAN * WIDTH), 0.0))
                    per_weight = load(state, at + _GRADIENT + ALPHA * WIDTH)
                    for channel in range(len(image) - BLENDED):
                        per_value = load(state, at + _GRADIENT + (BLENDED + channel) * WIDTH)
                        per_weight += per_value * disc[CHANNELS + channel]
                        add_to(sums, (CHANNELS + channel) * WIDTH, per_value * weight)
                    remaining = load(state, at + _REMAINING) - weight * per_weight
                    store(state, at + _REMAINING, remaining)
                    per_log_alpha = weight * per_weight - remaining * (alpha / (1.0 - alpha))
                    _shape_backward(sums, where(alpha < MAX_ALPHA, per_log_alpha, 0.0), terms)
            for column in range(slots.shape[1]):
                slots[entries[entry, 1], column] = lanes.total(load(sums, column * WIDTH))
                store(sums, column * WIDTH, fill(0.0))
            slots[entries[entry, 1], OPACITY] /= disc[OPACITY]


@inlined
def _shape_backward(sums: np.ndarray, per_log_alpha: Lanes, terms: Any) -> None:
    dx, dy, u, v, inverse, on_disc = terms
    add_to(sums, OPACITY * WIDTH, per_log_alpha)
    per_centre = where(on_disc, 0.0, per_log_alpha * LOW_PASS)
    add_to(sums, CENTRE * WIDTH, per_centre * dx)
    add_to(sums, (CENTRE + 1) * WIDTH, per_centre * dy)
    per_hit = per_log_alpha * inverse
    for axis, slope in enumerate((0.0 - u, 0.0 - v, u * u + v * v)):
        per_coordinate = where(on_disc, per_hit * slope, 0.0)
        add_to(sums, (PER_X + axis) * WIDTH, per_coordinate * dx)
        add_to(sums, (PER_Y + axis) * WIDTH, per_coordinate * dy)
        add_to(sums, (AT_CENTRE + axis) * WIDTH, per_coordinate)
