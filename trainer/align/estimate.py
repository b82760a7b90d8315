"""What is known of the scene so far, and what it makes of sampled pixels."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..capture.frame import Frame
from ..model import sensor, surroundings
from ..model.hits import Hits, cast
from ..model.material import Material
from ..model.surface import Surface
from ..solver.blocks import Blocks
from .observations import Samples, rays_of

GROUPS = 32  # of neighbouring cameras that are solved together with the surface; it bounds the cost for long clips


@dataclass(frozen=True)
class Scene:
    """The model's four parts, in one frame of reference."""

    frames: list[Frame]
    surface: Surface
    material: Material
    inverse_depths: np.ndarray

    def cast(self, samples: Samples) -> Hits:
        return cast(self.surface, rays_of(samples, self.frames), self.inverse_depths)


@dataclass(frozen=True)
class Estimate:
    listed: list[Frame]
    surface: Surface
    material: Material
    blocks: Blocks
    group: np.ndarray  # of each view
    mask_error: float = np.inf  # pixels
    turn: float = np.inf  # how far the last step turned the typical normal, radians
    atlas: np.ndarray | None = None  # the map before that step, for previews

    @classmethod
    def first(cls, frames: list[Frame], surface: Surface, material: Material) -> Estimate:
        return cls(frames, surface, material, sensor.blocks(frames) | surroundings.blocks(), _groups(frames))

    @cached_property
    def scene(self) -> Scene:
        """In the working frame as it has grown with the zoom."""
        frames = sensor.corrected(self.listed, self.blocks)
        return Scene(frames, self.surface, self.material, surroundings.inverse_depths(self.blocks))

    def finished(self) -> Scene:
        """In the listed cameras' frame."""
        scale = 1 / sensor.growth(self.blocks)
        cameras = (frame.camera.posed(frame.camera.axes, scale * frame.camera.position) for frame in self.scene.frames)
        frames = [replace(frame, camera=camera) for frame, camera in zip(self.scene.frames, cameras, strict=True)]
        surface = self.surface.transformed(scale, np.zeros(3))
        return Scene(frames, surface, self.material, self.scene.inverse_depths / scale)


def _groups(frames: list[Frame]) -> np.ndarray:
    """By farthest-point sampling of the cameras."""
    positions = np.array([frame.camera.position for frame in frames])
    gaps = np.full(len(frames), np.inf)
    group = np.zeros(len(frames), np.int32)
    for number in range(GROUPS):
        distances = np.linalg.norm(positions - positions[gaps.argmax()], axis=1)
        group[distances < gaps] = number
        gaps = np.minimum(gaps, distances)
    return group
