"""Close-ups vote on which points the object fills."""

import numpy as np

from ..parallel import each
from .closeups import SIDE, CloseUp, closed

CELL = 0.05  # object radii across a voxel
REACH = 1.3  # object radii from the centre to the grid's sides and top
VOTERS = 24  # views at most
GAP = 5  # pixels of a close-up; narrower gaps in a silhouette are between its voxels


def voxel_grid(level: np.ndarray, depth: float = REACH) -> np.ndarray:
    """(X, Y, Z, 3) centres, with the third index running down to that `depth`. `level` turns the world upright."""
    across = np.arange(-REACH, REACH, CELL)
    downwards = np.arange(REACH, -depth - CELL, -CELL)
    return np.stack(np.meshgrid(across, across, downwards, indexing="ij"), -1) @ level


def voters(views: list[CloseUp]) -> list[CloseUp]:
    return [views[index] for index in np.unique(np.linspace(0, len(views) - 1, VOTERS).astype(int))]


def votes(masks: dict[CloseUp, np.ndarray], voxels: np.ndarray) -> np.ndarray:
    """For each of (..., 3) voxels, the share of the masks that hold it. Masks may have a last axis of layers."""
    return np.mean(each(lambda view: masks[view][_pixels(view, voxels)], masks), 0)


def silhouette(view: CloseUp, voxels: np.ndarray) -> np.ndarray:
    mask = np.zeros((SIDE, SIDE), bool)
    mask[_pixels(view, voxels)] = True
    return closed(mask, GAP)


def _pixels(view: CloseUp, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows and columns."""
    pixels = view.camera.project(points)[0].clip(0, SIDE - 1).astype(int)
    return pixels[..., 1], pixels[..., 0]
