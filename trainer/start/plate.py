"""A second start, for flat and shallow mirrors, whose hull is a double cone that says nothing about their face.

Their outline is one fixed rim from every side. Its plane fixes the tilt, which reflections cannot, since tilting a
flat mirror only turns the map. Reflections then choose the face's curvature.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.spatial import KDTree

from ...formats.sphere import unit
from ...parallel import each
from ..model.surface import MARGIN, Surface

SECTORS = 180  # in which the rim's radius is measured
CURVATURES = 0.2 * np.sinh(0.115 * np.arange(-15, 21))  # tried first, in rim radii; a flatter face is harder to hit
RIM_SIGMA = 0.003  # object radii
PER_SAG, PER_DROOP = 0.05, 1.5  # shares of these lengths that add to it
FACE_CELL = 0.2  # object radii, of the open face
RIM_CELL = 0.016  # and of the closed plate
RIM_ALLOWANCE = 0.18 * RIM_CELL  # the spline rounds this much off a corner
BEVEL = 0.55 * RIM_CELL  # and the outlines graze its rounded edge this far behind the face


@dataclass(frozen=True)
class Plate:
    centre: np.ndarray
    axes: np.ndarray  # columns: two in the rim's plane, and its normal, towards the cameras
    radii: np.ndarray  # of the rim, in each sector
    thickness: float = 0.0
    miss: float = 0.0  # by how much the outlines miss the rim
    is_sharp: bool = False  # they miss it by less than they would a rounded edge, from views so far apart

    def local(self, points: np.ndarray) -> np.ndarray:
        return (points - self.centre) @ self.axes

    def face(self, local: np.ndarray, curvature: float) -> np.ndarray:
        """About the distance in front of the sphere, or plane, that passes through the rim."""
        squared = np.mean(self.radii**2)
        return local[..., 2] * np.sqrt(1 - curvature**2 * squared) + 0.5 * curvature * ((local**2).sum(-1) - squared)

    def places(self, origins: np.ndarray, rays: np.ndarray, curvature: float) -> np.ndarray:
        """Where on the face each ray lands, as a direction from behind the plate."""
        return self._landings(origins, rays, curvature)[0] * [1, 1, 0] + [0, 0, 1]

    def reflections(self, origins: np.ndarray, rays: np.ndarray, curvature: float) -> np.ndarray:
        normals = self._landings(origins, rays, curvature)[1] @ self.axes.T
        return rays - 2 * (rays * normals).sum(1, keepdims=True) * normals

    def best_curvature(self, misfit: Callable[[float], float]) -> tuple[float, float]:
        """The curvature with the least misfit, and that misfit."""
        tried = CURVATURES / (1.05 * self.radii.max())
        best = int(np.argmin(each(misfit, tried)))
        bounds = tried[max(best - 1, 0)], tried[min(best + 1, len(tried) - 1)]
        found = minimize_scalar(misfit, bounds=bounds, options={"xatol": 2e-3})
        return float(found.x), float(found.fun)

    def open_face(self, curvature: float) -> Surface:
        """The face alone, carried on past the rim, so that no crease can bend it while it is aligned."""
        sag = float(-self.face(np.zeros(3), curvature))
        low, points = self._grid(min(sag, 0), 1.5 * max(sag, 0), FACE_CELL)
        smoothing = 0.5 * curvature * FACE_CELL**2  # that a cubic B-spline adds to this quadric
        return Surface((self.face(self.local(points), curvature) - smoothing).astype(np.float32), low, FACE_CELL)

    def closed(self, face: Surface) -> Surface:
        """The whole plate under an aligned face."""
        sag = self._sag(face)
        back = self.thickness + max(-sag, 0)
        droop = self._droop(face)
        low, points = self._grid(-back - max(droop.max(), 0), max(1.5 * sag, -droop.min(), 0), RIM_CELL)
        local = self.local(points)
        front = face.evaluate(points.reshape(-1, 3))[0].reshape(points.shape[:3])
        radii = np.hypot(local[..., 0], local[..., 1])
        wall = 0.7 * (radii - radius_at(self.radii, np.arctan2(local[..., 1], local[..., 0])))
        behind = np.minimum(-back - local[..., 2], -self.thickness - front)
        near = (np.abs(wall) < 4 * RIM_CELL) & (np.maximum(front, behind) < 6 * RIM_CELL)
        wall[near] = np.sign(wall[near]) * KDTree(self._rim()).query(local[near][:, :2])[0]
        behind = np.minimum(behind, 8 * behind)  # steeper inside, or the kink midway would ripple a thin plate's face
        distances = np.maximum(np.maximum(front, behind), wall - RIM_ALLOWANCE)
        return Surface(distances.astype(np.float32), low, RIM_CELL)

    def rim_points(self) -> np.ndarray:
        return self._rim() @ self.axes[:, :2].T + self.centre

    def rim_sigma(self, face: Surface) -> float:
        """How far the face may stray from the rim, which alone holds its tilt. Only a circle lies flat on a sphere."""
        return RIM_SIGMA + PER_SAG * abs(self._sag(face)) + PER_DROOP * self._droop(face).std()

    def _landings(self, origins: np.ndarray, rays: np.ndarray, curvature: float) -> tuple[np.ndarray, np.ndarray]:
        """Local points on the face, and its normals there."""
        points, rays = self.local(origins), rays @ self.axes
        points -= rays * (points[:, 2:] / rays[:, 2:])
        upright = np.array([0, 0, np.sqrt(1 - curvature**2 * np.mean(self.radii**2))])
        for _ in range(3):
            slope = ((upright + curvature * points) * rays).sum(1).clip(max=-0.1)
            points -= rays * (self.face(points, curvature) / slope)[:, None]
        return points, unit(upright + curvature * points)

    def _sag(self, face: Surface) -> float:
        return float(-face.evaluate(self.centre[None])[0][0])

    def _droop(self, face: Surface) -> np.ndarray:
        """How far the face lies behind the rim's plane along the rim, as at the corners of a curved rectangle."""
        return face.evaluate(self.rim_points())[0]

    def _rim(self) -> np.ndarray:
        angles = np.linspace(-np.pi, np.pi, 8 * SECTORS)
        return np.stack([np.cos(angles), np.sin(angles)], 1) * radius_at(self.radii, angles)[:, None]

    def _grid(self, bottom: float, top: float, cell: float) -> tuple[np.ndarray, np.ndarray]:
        """The first node and all nodes of a grid around the rim, from `bottom` to `top` along its normal."""
        corners = np.vstack([np.pad(self._rim(), ((0, 0), (0, 1)), constant_values=z) for z in (bottom, top)])
        corners = corners @ self.axes.T + self.centre
        low = corners.min(0) - MARGIN * cell
        counts = np.ceil((corners.max(0) - low) / cell).astype(int) + MARGIN + 1
        return low, low + cell * np.moveaxis(np.indices(counts), 0, -1)


def radius_at(radii: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Between the values for the sectors."""
    return np.interp(angles, (np.arange(SECTORS) + 0.5) * 2 * np.pi / SECTORS - np.pi, radii, period=2 * np.pi)
