"""Finding where the spline's cells are too coarse for the shape."""

import numpy as np
from scipy import ndimage

from ...formats.sphere import unit
from ..model.surface import Surface

TIGHT = 0.5  # radians that the normal may turn over one cell; a cubic follows no more than that well
TIGHT_SHARE = 0.08  # of the surface; with more, the whole grid is refined
REGION_SIZES = (100, 8_000)  # coefficients: the least worth refining, and the most that time allows
BEHIND = 0.3  # object radii behind a point's tangent plane from which a camera's outline may still bear on it


def _tightness(surface: Surface, points: np.ndarray, eyes: np.ndarray) -> np.ndarray:
    """How far the normal turns over a cell, at the surface near each point; zero where no camera looks."""
    points, normals = surface.snapped(points)
    squares = np.zeros(len(points))
    for axis in np.eye(3):
        reach = 0.5 * surface.cell * (axis - normals * (normals @ axis)[:, None])
        ahead, behind = (unit(surface.evaluate(points + step)[1]) for step in (reach, -reach))
        squares += np.square(ahead - behind).sum(1)
    watched = (normals @ eyes[:: 1 + len(eyes) // 30].T).max(1) > (normals * points).sum(1) - BEHIND
    return np.sqrt(squares) * watched


def is_too_coarse(surface: Surface, eyes: np.ndarray) -> bool:
    tightness = _tightness(surface, surface.cell_centres(surface.crossed_cells()), eyes)
    return bool(np.mean(tightness[tightness > 0] > TIGHT) > TIGHT_SHARE)


def refined_region(surface: Surface, eyes: np.ndarray) -> tuple[Surface, np.ndarray] | None:
    """The surface on cells half the size, and which coefficients lie around its tightest bends, if any are tight."""
    fine = surface.subdivided()
    near = ndimage.maximum_filter(fine.crossed_cells(), 4)
    scores = np.zeros(near.shape, np.float32)
    scores[near] = _tightness(surface, fine.origin + fine.cell * np.argwhere(near), eyes)
    scores = ndimage.maximum_filter(scores, 3)
    tight = np.sort(scores[near & (scores > TIGHT)])
    return (fine, scores >= tight[-REGION_SIZES[1] :][0]) if len(tight) >= REGION_SIZES[0] else None
