"""Boxes, cylinders and ellipsoids that rays meet in closed form, many at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

# Which of a unit shape's axes are round. The others are flat and run from -1 to 1.
ROUND_AXES = {"box": 0, "cylinder": 2, "ellipsoid": 3}


@dataclass(frozen=True)
class Solid:
    shape: str  # a key of ROUND_AXES
    centre: np.ndarray
    axes: np.ndarray  # (3, 3): perpendicular half-axes as columns

    @property
    def to_world(self) -> np.ndarray:
        return np.block([[self.axes, self.centre[:, None]], [np.zeros(3), 1]])

    @property
    def radius(self) -> float:
        """Of a sphere that holds it."""
        return float(np.linalg.norm(self.axes))

    def moved(self, pose: np.ndarray) -> "Solid":
        return Solid(self.shape, pose[:3, :3] @ self.centre + pose[:3, 3], pose[:3, :3] @ self.axes)

    def distances(self, origins: np.ndarray, rays: np.ndarray) -> np.ndarray:
        """How far each of (n, 3) unit rays goes until it enters the solid; infinite if it never does."""
        to_local = np.linalg.inv(self.axes).T
        starts = (origins - self.centre) @ to_local
        steps = rays @ to_local
        count = ROUND_AXES[self.shape]
        groups = [slice(axis, axis + 1) for axis in range(count, 3)] + [slice(count)] * bool(count)
        entries, exits = zip(*(_span_in_unit_ball(starts[:, axes], steps[:, axes]) for axes in groups), strict=True)
        entry = np.max(entries, 0)
        return np.where((entry > 0) & (entry < np.min(exits, 0)), entry, np.inf)


def hit_distances(solids: Sequence[Solid], origins: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """(1 + solids, n) distances along (n, 3) unit rays: to the world, which is infinitely far, then to each solid."""
    origins = np.broadcast_to(origins, rays.shape)
    distances = np.full((1 + len(solids), len(rays)), np.inf, np.float32)
    for row, solid in zip(distances[1:], solids, strict=True):
        offsets = solid.centre - origins
        along = np.einsum("ni,ni->n", offsets, rays).clip(0)
        near = np.flatnonzero(np.einsum("ni,ni->n", offsets, offsets) - along**2 < solid.radius**2)
        row[near] = solid.distances(origins[near], rays[near])
    return distances


def _span_in_unit_ball(starts: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where lines enter and leave a slab, a disc or a ball, by their number of coordinates. NaN for a miss."""
    steps = np.where(steps == 0, 1e-12, steps)
    speed = (steps * steps).sum(1)
    middle = -(starts * steps).sum(1) / speed
    with np.errstate(invalid="ignore"):
        half = np.sqrt((1 - np.square(starts + middle[:, None] * steps).sum(1)) / speed)
    return middle - half, middle + half
