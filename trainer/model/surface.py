"""The surface as a value, and operations on its whole grid."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from skimage.measure import marching_cubes

from ...formats.sphere import unit
from ..compute.jit import kernel
from ..compute.threads import spread
from ..compute.vectors import row_of, set_row
from .spline import Field, snap, value_and_gradient

MARGIN = 4  # cells kept around the object, so that it can grow and the spline still covers it


@kernel
def _evaluate(start: int, stop: int, field: Field, points: np.ndarray, snaps: bool, results: np.ndarray) -> None:
    for index in range(start, stop):
        if snaps:
            set_row(points, index, snap(field, row_of(points, index))[0])
        results[index, 3], gradient = value_and_gradient(field, row_of(points, index))
        set_row(results, index, gradient)


@dataclass(frozen=True, eq=False)
class Surface:
    """The zero set of a uniform cubic B-spline that is negative inside."""

    coefficients: np.ndarray  # (X, Y, Z), float32
    origin: np.ndarray  # where coefficient (0, 0, 0) is
    cell: float

    @property
    def field(self) -> Field:
        return Field(self.coefficients, tuple(map(float, self.origin)), float(self.cell))

    def evaluate(self, points: np.ndarray, snaps: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The spline's values and gradients at (N, 3) points, which `snaps` first moves onto the surface."""
        results = np.empty((len(points), 4), np.float32)
        spread(_evaluate, len(points), self.field, np.ascontiguousarray(points, float), snaps, results)
        return results[:, 3], results[:, :3]

    def snapped(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Points near the surface, moved onto it, and the normals there."""
        points = np.array(points, float, order="C")
        return points, unit(self.evaluate(points, snaps=True)[1])

    def node_values(self) -> np.ndarray:
        values = self.coefficients
        for axis in range(3):
            values = ndimage.correlate1d(values, np.array([1, 4, 1]) / 6, axis, mode="nearest")
        return values

    def mesh(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Vertices about a cell apart, their normals, and triangles wound anticlockwise from outside."""
        vertices, triangles, _, _ = marching_cubes(np.pad(self.node_values(), 1, constant_values=self.cell), 0)
        return *self.snapped(self.origin + self.cell * (vertices - 1)), triangles

    def crossed_cells(self) -> np.ndarray:
        """The cells whose corners differ in sign, marked at their first corner."""
        inside = self.node_values() < 0
        return ndimage.maximum_filter(inside, 2, origin=-1) & ~ndimage.minimum_filter(inside, 2, origin=-1)

    def cell_centres(self, cells: np.ndarray) -> np.ndarray:
        return self.origin + self.cell * (np.argwhere(cells) + 0.5)

    def subdivided(self) -> Surface:
        """Exactly the same spline with cells half the size, on a grid cut down to the object."""
        fine = self.coefficients
        for _ in range(3):
            coarse = fine
            fine = np.empty((2 * len(fine) - 3, *fine.shape[1:]), np.float32)
            fine[::2] = (coarse[:-1] + coarse[1:]) / 2
            fine[1::2] = (coarse[:-2] + 6 * coarse[1:-1] + coarse[2:]) / 8
            fine = np.moveaxis(fine, 0, -1)
        inside = np.argwhere(fine < 0.5 * self.cell)
        low, high = (inside.min(0) - MARGIN + 1).clip(0), inside.max(0) + MARGIN
        kept = np.ascontiguousarray(fine[tuple(map(slice, low, high, strict=True))])
        return Surface(kept, self.origin + self.cell * (1 + low) / 2, self.cell / 2)

    def resampled(self, factor: float, turn: np.ndarray | None = None) -> Surface:
        """Nearly the same spline on cells that are smaller by `factor`, and turned a little about the origin."""
        counts = ((np.array(self.coefficients.shape) - 1) * factor + 1).astype(int)
        places = np.moveaxis(np.indices(counts), 0, -1) / factor
        if turn is not None:
            places = (places + self.origin / self.cell) @ turn - self.origin / self.cell
        values = ndimage.map_coordinates(self.coefficients, np.moveaxis(places, -1, 0), prefilter=False, mode="nearest")
        return Surface(ndimage.spline_filter(values, output=np.float32), self.origin, self.cell / factor)

    def moved(self, change: np.ndarray, free: np.ndarray) -> Surface:
        """Add `change` to the `free` coefficients. The others follow the nearest free one, so that the surface can
        move on into them, and far ones are reset to a distance, so that tracing stays safe. The surface is kept
        connected: an extrapolated tip could start a second component."""
        steps, nearest = ndimage.distance_transform_edt(~free, return_indices=True)
        nearest = tuple(nearest)
        followed = self.coefficients + change[nearest]
        far = followed[nearest] + np.sign(followed[nearest]) * steps * self.cell * 0.9
        coefficients = np.where(steps < 2.1, followed, far).astype(np.float32)
        components = ndimage.label(coefficients < 0)[0]
        coefficients[(components > 0) & ~np.isin(components, components[self.coefficients < 0])] *= -1
        return replace(self, coefficients=coefficients)

    def transformed(self, scale: float, shift: np.ndarray) -> Surface:
        """The surface with every point p at `scale * p + shift`."""
        return Surface(self.coefficients * np.float32(scale), scale * self.origin + shift, scale * self.cell)


def triangle_areas(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """The area of each triangle."""
    first, second, third = vertices[triangles.T]
    return 0.5 * np.linalg.norm(np.cross(second - first, third - first), axis=1)
