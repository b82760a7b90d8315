"""Corrections to the listed cameras, and how far they are allowed to go."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from ...formats.camera import Camera
from .hits import rig_of

FIRST_DOUBT = (0.005, 0.01)  # radians and object radii: what the listed poses may be off by, until measured
LEAST_DOUBT = (1e-5, 3e-5)
LEAST_SHARED_DOUBT, MOST_ZOOM_DOUBT = 1e-5, 0.03
SIGNIFICANCE = 8.0  # deviations; so many, because neighbouring pixels err together
TURN_SHARE = 0.1  # orientations' say in where the world frame is, beside positions'; it matters on a straight path


def shared_doubt(value: float, doubt: float, variance: float) -> float:
    """The next doubt for a `value` that all views share, and that a prior of this `doubt` held towards zero. The data
    alone give it that `variance`. It is let go only as far as it is significant."""
    unheld = value * (1 + variance / doubt**2)
    return float(np.sqrt(max(unheld**2 - SIGNIFICANCE**2 * variance, 0.1 * variance)))


@dataclass(frozen=True)
class Poses:
    """A longer lens looks almost like a larger object, and telling them apart by cancellation is beyond single
    precision. So the zoom is a dolly zoom: it also moves the cameras back, and the working frame grows with it."""

    listed: list[Camera]
    corrections: np.ndarray  # (V, 6): a rotation vector about the world's axes, and a shift
    zoom: float = 0.0  # logarithm of the factor on every focal length
    doubt: tuple[float, float] = LEAST_DOUBT
    zoom_doubt: float = LEAST_SHARED_DOUBT

    @classmethod
    def as_listed(cls, cameras: list[Camera]) -> Poses:
        return cls(cameras, np.zeros((len(cameras), 6)))

    def cameras(self, dollied: bool = True) -> list[Camera]:
        """In the frame that has grown with the zoom, or else in the listed cameras' frame."""
        turns, factor = Rotation.from_rotvec(self.corrections[:, :3]).as_matrix(), float(np.exp(self.zoom))
        dolly = factor if dollied else 1.0
        return [
            replace(c.posed(turn @ c.axes, (c.position + shift) * dolly), focal=tuple(np.multiply(c.focal, factor)))
            for c, turn, shift in zip(self.listed, turns, self.corrections[:, 3:], strict=True)
        ]

    @cached_property
    def rig(self) -> np.ndarray:
        return rig_of(self.cameras())

    @property
    def precisions(self) -> np.ndarray:
        """The prior's weight on each of a view's six corrections."""
        return np.repeat(self.doubt, 3) ** -2.0

    @property
    def is_held(self) -> bool:
        return self.doubt == LEAST_DOUBT

    def groups(self, most: int) -> np.ndarray:
        """Each view's group, numbered from 0; a group's cameras are close together."""
        positions = np.array([camera.position for camera in self.listed])
        gaps, group = np.full(len(positions), np.inf), np.zeros(len(positions), np.int32)
        for number in range(most):
            distances = np.linalg.norm(positions - positions[gaps.argmax()], axis=1)
            group[distances < gaps], gaps = number, np.minimum(gaps, distances)
        return group

    def frame_constraints(self) -> np.ndarray:
        """(7, 6 V): corrections with no component along these neither turn, shift nor scale the world."""
        positions = np.array([camera.position for camera in self.listed])
        positions -= positions.mean(0)
        rows = np.zeros((7, len(positions), 6))
        for axis, unit in enumerate(np.eye(3)):
            rows[axis, :, :3] = TURN_SHARE * np.mean(positions**2) * unit
            rows[axis, :, 3:], rows[3 + axis, :, 3:] = np.cross(unit, positions), unit
        rows[6, :, 3:] = positions
        return rows.reshape(7, -1)

    def updated(self, change: np.ndarray, zoom: float, variances: np.ndarray, zoom_variance: float) -> Poses:
        """Apply a step, and measure the doubt anew from the corrections that the data, not the prior, decided
        (MacKay's rule). Good poses thereby come to be held where they were listed."""
        corrections = self.corrections + change
        decided = (1 - variances * self.precisions).clip(1e-6).reshape(-1, 2, 3).sum((0, 2))
        spread = np.sqrt((corrections**2).reshape(-1, 2, 3).sum((0, 2)) / decided)
        turn, shift = np.maximum(spread.clip(np.divide(self.doubt, 2), np.multiply(self.doubt, 2)), LEAST_DOUBT)
        if self.is_held:
            turn, shift = LEAST_DOUBT
        zoom_doubt = shared_doubt(self.zoom + zoom, self.zoom_doubt, zoom_variance)
        if self.zoom_doubt**2 > zoom_variance:  # it stays free, or it and the walls would take turns at one error
            zoom_doubt = max(zoom_doubt, abs(self.zoom + zoom))
        zoom_doubt = min(zoom_doubt, MOST_ZOOM_DOUBT)
        return Poses(self.listed, corrections, self.zoom + zoom, (turn, shift), zoom_doubt)
