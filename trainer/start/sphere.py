"""A chrome ball, whose shape is known."""

import numpy as np
from scipy import ndimage

from ..model.surface import MARGIN, Surface

CELL = 1 / 12  # radii; the spline's normals are then true to a hundredth of a degree


def unit_sphere() -> Surface:
    """The spline that interpolates the distance to it."""
    steps = CELL * np.arange(-round(1 / CELL) - MARGIN, round(1 / CELL) + MARGIN + 1)
    distances = np.linalg.norm(np.meshgrid(steps, steps, steps), axis=0) - 1
    return Surface(ndimage.spline_filter(distances, mode="nearest").astype(np.float32), np.full(3, steps[0]), CELL)
