"""Turning a world that PanoLess chose until its ground is level."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from ...formats.sphere import unit
from ..align.estimate import Estimate
from ..backdrop.ground import Plane
from ..capture.frame import Frame
from ..model import sensor

UP = np.array([0.0, 0.0, 1.0])
LEVEL = np.radians(0.1)  # a smaller tilt is not worth resampling the surface for


def levelled_frames(frames: list[Frame], ground: Plane) -> tuple[list[Frame], Plane]:
    """Turned about the object, by the least angle."""
    return _turned(frames, Rotation.align_vectors(UP, ground.normal)[0]), Plane(UP, ground.depth)


def levelled(estimate: Estimate) -> Estimate:
    """The same for the little that Align has tilted the ground. The shell and the layout are too coarse to turn."""
    plane = estimate.scene.surroundings.ground
    turn = Rotation.align_vectors(UP, -unit(plane))[0]
    if turn.magnitude() < LEVEL:
        return estimate
    listed = _turned(estimate.listed, turn)
    blocks = estimate.blocks | sensor.turned(estimate.blocks, listed, turn.as_matrix())
    found = estimate.found._replace(ground=turn.apply(plane) - blocks["ground"].value)
    surface = estimate.surface.resampled(1, turn.as_matrix())
    return replace(estimate, listed=listed, blocks=blocks, found=found, surface=surface)


def _turned(frames: list[Frame], turn: Rotation) -> list[Frame]:
    matrix = turn.as_matrix()
    return [replace(f, camera=f.camera.posed(matrix @ f.camera.axes, matrix @ f.camera.position)) for f in frames]
