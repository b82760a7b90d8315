"""Turning a world that PanoLess chose until its ground is level."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from ...formats.camera import Camera
from ...formats.sphere import unit
from ..align.estimate import Estimate
from ..backdrop.ground import Plane
from ..capture.frame import Frame
from ..model import sensor

UP = np.array([0.0, 0.0, 1.0])
LEVEL = np.radians(0.1)  # a smaller tilt is not worth resampling the surface for


def levelled_frames(frames: list[Frame], ground: Plane) -> tuple[list[Frame], Plane]:
    return _turned(frames, levelling(ground.normal)), Plane(UP, ground.depth)


def levelling(normal: np.ndarray) -> np.ndarray:
    """The least turn about the object that makes it +Z, as a matrix."""
    return Rotation.align_vectors(UP, normal)[0].as_matrix()


def turned(camera: Camera, turn: np.ndarray) -> Camera:
    return camera.posed(turn @ camera.axes, turn @ camera.position)


def levelled(estimate: Estimate) -> Estimate:
    """The same for the little that Align has tilted the ground. The shell and the layout are too coarse to turn."""
    plane = estimate.scene.surroundings.ground
    if -unit(plane) @ UP > np.cos(LEVEL):
        return estimate
    turn = levelling(-unit(plane))
    listed = _turned(estimate.listed, turn)
    blocks = estimate.blocks | sensor.turned(estimate.blocks, listed, turn)
    found = estimate.found._replace(ground=turn @ plane - blocks["ground"].value)
    surface = estimate.surface.resampled(1, turn)
    return replace(estimate, listed=listed, blocks=blocks, found=found, surface=surface)


def _turned(frames: list[Frame], turn: np.ndarray) -> list[Frame]:
    return [replace(frame, camera=turned(frame.camera, turn)) for frame in frames]
