"""Splines of shapes that have formulas."""

import numpy as np
from analytic import ANGLE, SHAPE, pose
from panoless.formats.camera import Camera
from panoless.trainer.model.surface import Surface
from scipy import ndimage

CELL = 0.1
CAMERA = Camera.from_angle(pose(20, 10), 128, 128, ANGLE)
POINTS = np.moveaxis(np.indices((27, 27, 27)), 0, -1) * CELL - 1.3


def spline_of(values):
    return Surface(ndimage.spline_filter(values, mode="nearest").astype(np.float32), np.full(3, -1.3), CELL)


ELLIPSOID = spline_of(0.6 * (np.linalg.norm(POINTS @ np.linalg.inv(SHAPE).T, axis=-1) - 1))


def two_balls():
    """Their surface, centres and radius."""
    centres = np.array([[0, 0.55, 0], [0, -0.55, 0]])
    return spline_of(np.linalg.norm(POINTS[..., None, :] - centres, axis=-1).min(-1) - 0.4), centres, 0.4
