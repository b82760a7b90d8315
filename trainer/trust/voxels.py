"""Small pieces of the surface, each of which is judged as a whole, and which of them do not mirror."""

import numpy as np

from ..compute.jit import inlined, kernel
from ..compute.vectors import Vector, vector_at

SIDE = 0.04  # object radii
GRID = 96  # pieces along each axis, around the object's centre
COUNT = GRID**3
NEIGHBOURS = (np.indices((3, 3, 3)).reshape(3, -1).T - 1) @ [GRID * GRID, GRID, 1]
MATTE = 2.0  # the map's error over that of a fixed colour, beyond which a piece does not mirror
FAINT = 0.02  # relative error below which both are as good as right
FEWEST = 8  # pixels by which a piece is judged
MOST_MATTE = 0.7  # share of the pixels; if more look matte, the material or the shape is still wrong


@inlined
def piece_at(point: Vector) -> int:
    piece = 0
    for coordinate in point:
        piece = piece * GRID + max(0, min(int(coordinate / SIDE + GRID / 2), GRID - 1))
    return piece


@kernel
def pieces_at(points: np.ndarray) -> np.ndarray:
    pieces = np.empty(len(points), np.int32)
    for row in range(len(points)):
        pieces[row] = piece_at(vector_at(points, row, 0))
    return pieces


def matte_pieces(pieces: np.ndarray, values: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """For every piece, whether it keeps its own colour, as a frame or a label does, or lies beside one that does.

    Each pixel has a piece, a logarithmic value, and the error that the map leaves of that."""
    present = np.flatnonzero(np.bincount(pieces))
    numbers, matte = np.zeros(COUNT, np.int32), np.zeros(COUNT, bool)
    numbers[present] = np.arange(len(present))
    pieces = numbers[pieces]
    counts = np.bincount(pieces)
    by_colour = np.bincount(pieces, np.abs(values - (np.bincount(pieces, values) / counts)[pieces]))
    still = (np.bincount(pieces, np.abs(errors)) > MATTE * (by_colour + FAINT * counts)) & (counts >= FEWEST)
    matte[(present[still, None] + NEIGHBOURS).clip(0, COUNT - 1)] = True
    return matte & (counts @ matte[present] < MOST_MATTE * len(pieces))
