"""Outlines as closed polygons, (N, 2) columns and rows with pixel centres at +0.5, and snapping them to edges."""

import cv2
import numpy as np
from scipy import ndimage
from skimage.measure import find_contours, points_in_poly

from ..formats.sphere import unit

Outline = list[np.ndarray]  # the outer loops and the holes, each wound with the object on the same side

UNSURE = 0.75  # a rough mask's value where the segmenter is unsure of the object
SURE = 0.9  # the value above which it is sure
OVERHANG = 16  # pixels by which the outline of a cut object runs on beyond the frame
SHORTEST = 24  # pixels around; less is a speck
ROUGH_BLUR = 0.007  # of a rough mask's size; takes out the stairs of the model's coarse grid
SUBPIXELS = 8  # each way, for a mask's coverage
STEP = 0.5  # pixels between the offsets tried
ALONG = 2.5  # pixels over which an edge must run with the outline
BEYOND = (1.5, 4.0)  # pixels outside an edge, where the backdrop is sampled
NOISE = 1.0  # 8-bit codes per pixel; a gentler slope is no edge
STIFFNESS = 3.0  # the cost of a slope of 1 against the starting outline, in units of log contrast
MOVE_COST = 0.3  # log contrast that the farthest move costs, so that an outline stays put where there is no edge
RUN_UP = 64  # points; a closed path is found as an open one that overlaps itself by so many


def trace(coverage: np.ndarray, blur: float) -> Outline:
    """Where a mask from 0 to 1 crosses one half, once blurred by so many pixels."""
    field = np.pad(cv2.GaussianBlur(coverage.astype(np.float32), (0, 0), blur), OVERHANG, mode="edge")
    left, top, width, height = cv2.boundingRect((field > 0.01).view(np.uint8))
    loops = find_contours(np.pad(field[top : top + height, left : left + width], 1), 0.5) if width else []
    return [loop[:-1, ::-1] + (left, top) - OVERHANG - 0.5 for loop in loops if len(loop) > SHORTEST]


def trace_rough(rough: np.ndarray | None, width: int, height: int) -> Outline:
    """Of a rough mask of any size, in the pixels of a frame of this one."""
    if rough is None or not (mask := rough > 0.5).any():
        return []
    scale = np.divide((width, height), mask.shape[::-1])
    return [scale * loop for loop in trace(mask, ROUGH_BLUR * np.sqrt(mask.sum()))]


def is_hole(loop: np.ndarray) -> bool:
    return cv2.contourArea(loop.astype(np.float32), oriented=True) < 0


def with_holes(outline: Outline, holes: Outline) -> Outline:
    """With these holes in place of its own, unless none of them lies inside it."""
    outer = [loop for loop in outline if not is_hole(loop)]
    inside = [hole for hole in holes if any(points_in_poly(hole, loop).all() for loop in outer)]
    return outer + inside if inside else outline


def fill(outline: Outline, width: int, height: int) -> np.ndarray:
    """(height, width) uint8 coverage."""
    mask = np.zeros((height, width), np.uint8)
    points = np.concatenate([np.empty((0, 2)), *outline])
    low = np.floor(points.min(0, initial=max(width, height))).clip(0).astype(int)
    high = np.minimum(np.ceil(points.max(0, initial=0)), (width, height)).astype(int)
    if (high > low).all():
        fine = np.zeros(SUBPIXELS * (high - low)[::-1], np.uint8)
        cv2.fillPoly(fine, [(SUBPIXELS * (loop - low) - 0.5).round().astype(np.int32) for loop in outline], (255,))
        mask[low[1] : high[1], low[0] : high[0]] = cv2.resize(fine, tuple(high - low), interpolation=cv2.INTER_AREA)
    return mask


def largest_component(mask: np.ndarray) -> np.ndarray:
    """Of a boolean mask."""
    count, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    return labels == 1 + stats[1:, cv2.CC_STAT_AREA].argmax() if count > 1 else mask


def extent(outline: Outline) -> float:
    """The longer side of the box around it."""
    return float(np.ptp(np.concatenate(outline), axis=0).max())


def snap(outline: Outline, picture: np.ndarray, reach: float) -> Outline:
    """Moved by up to `reach` pixels, onto the edge of the object in an 8-bit picture."""
    pixels = picture.astype(np.float32)
    return [_snap_loop(_evenly(loop), pixels, reach) for loop in outline]


def edge_contrast(slopes: np.ndarray, backdrop: np.ndarray, near: int, far: int) -> np.ndarray:
    """The log ratio of each slope to the mean of the `backdrop`'s slopes from `near` to `far` samples further out.
    Both are (profiles, samples) and positive. The result lacks the last `far` samples.

    A mirror squeezes its surroundings into the last few pixels, as edges that are parallel to the outline and often
    stronger. The outline is the edge that has a calmer backdrop beyond it."""
    beyond = np.lib.stride_tricks.sliding_window_view(backdrop[:, near:], far - near + 1, 1).mean(-1)
    return np.log(slopes[:, :-far] / beyond)


def _snap_loop(loop: np.ndarray, pixels: np.ndarray, reach: float) -> np.ndarray:
    outwards = unit(ndimage.gaussian_filter1d(loop, ALONG, 0, order=1, mode="wrap"))[:, ::-1] * (1, -1)
    offsets = STEP * np.arange(-round(reach / STEP), round(reach / STEP) + 1)
    merits = _edge_merits(loop, outwards, offsets, pixels) - MOVE_COST * (offsets / reach) ** 2
    moves = ndimage.gaussian_filter1d(offsets[_best_path(merits)], ALONG, mode="wrap")
    return loop + moves[:, None] * outwards


def _edge_merits(loop: np.ndarray, outwards: np.ndarray, offsets: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """The `edge_contrast` at (points, offsets), or 0 for a point outside the picture."""
    near, far = (round(distance / STEP) for distance in BEYOND)
    across = offsets[0] + STEP * np.arange(-1, len(offsets) + far + 1)
    places = (loop[:, None] + across[:, None] * outwards[:, None] - 0.5).astype(np.float32)
    strip = cv2.remap(pixels, places[..., 0], places[..., 1], cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    slopes = ndimage.gaussian_filter1d((strip[:, 2:] - strip[:, :-2]) / (2 * STEP), ALONG, 0, mode="wrap")
    strength = np.linalg.norm(slopes, axis=-1) + NOISE
    in_frame = ((loop > 1) & (loop < np.subtract(pixels.shape[1::-1], 1))).all(1, keepdims=True)
    return in_frame * edge_contrast(strength, strength, near, far)


def _best_path(merits: np.ndarray) -> np.ndarray:
    """A column for each row, with the greatest sum of merits less the cost of changing columns (Viterbi)."""
    columns = np.arange(merits.shape[1])
    costs = STIFFNESS * (STEP * (columns[:, None] - columns)) ** 2
    rows = np.pad(merits, ((RUN_UP, RUN_UP), (0, 0)), mode="wrap")
    totals = np.zeros(len(columns))
    origins = np.empty(rows.shape, int)
    for index, row in enumerate(rows):
        options = totals - costs
        origins[index] = options.argmax(1)
        totals = options[columns, origins[index]] + row
    path = [int(totals.argmax())]
    for origin in origins[:0:-1]:
        path.append(origin[path[-1]])
    return np.array(path[::-1])[RUN_UP:-RUN_UP]


def _evenly(loop: np.ndarray) -> np.ndarray:
    """With points a pixel apart."""
    closed = np.vstack([loop, loop[:1]])
    lengths = np.concatenate([[0], np.linalg.norm(np.diff(closed, axis=0), axis=1).cumsum()])
    places = np.linspace(0, lengths[-1], max(round(lengths[-1]), 3), endpoint=False)
    return np.column_stack([np.interp(places, lengths, coordinate) for coordinate in closed.T])
