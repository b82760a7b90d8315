"""What is known of the scene so far, and what it makes of sampled pixels."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..capture.frame import Frame
from ..model import depths, sensor
from ..model.crew import without_crew
from ..model.hits import Hits, cast, cast_past
from ..model.material import Material
from ..model.material import blocks as material_blocks
from ..model.surface import Surface
from ..model.surroundings import FAR, Surroundings
from ..solver.blocks import Blocks
from .observations import Samples, rays_of

GROUPS = 32  # of neighbouring cameras that are solved together with the surface; it bounds the cost for long clips


class Observed(NamedTuple):
    """Samples as measurements of the map."""

    hits: Hits
    views: np.ndarray  # (N,)
    insets: np.ndarray  # (N,), as in `Samples`
    colours: np.ndarray  # (N, 3), the same
    radiance: np.ndarray  # (N, 3)
    ceiling: np.ndarray  # (N, 3), as in `Reading`

    def take(self, rows: np.ndarray) -> Observed:
        return Observed(self.hits.take(rows), *(array.take(rows, 0) for array in self[1:]))


@dataclass(frozen=True)
class Scene:
    """The model's four parts, in one frame of reference."""

    frames: list[Frame]
    surface: Surface
    material: Material
    surroundings: Surroundings

    def cast(self, samples: Samples) -> Hits:
        hits = cast(self.surface, rays_of(samples, self.frames), self.surroundings)
        return without_crew(hits, self.frames, samples.views)

    def observe(self, reflected: Samples, direct: Samples | None = None) -> Observed:
        """Samples of the object, and then those of the backdrop."""
        hits = self.cast(reflected)
        light, ceiling = reflected.read(self.frames)
        radiance = self.material.incoming(light, hits.normal, hits.cosine)
        seen = Observed(hits, reflected.views, reflected.insets, reflected.colours, radiance, ceiling)
        if not direct:
            return seen
        past = cast_past(rays_of(direct, self.frames), self.surroundings)
        more = direct.views, direct.insets, direct.colours, *direct.read(self.frames)
        hits = Hits(*map(np.concatenate, zip(hits, past, strict=True)))
        return Observed(hits, *map(np.concatenate, zip(seen[1:], more, strict=True)))


@dataclass(frozen=True)
class Estimate:
    listed: list[Frame]
    surface: Surface
    material: Material
    blocks: Blocks
    group: np.ndarray  # of each view
    found: Surroundings = FAR  # by searches; the blocks add the shell, and refine the ground
    has_backdrop: bool = False  # the frames show one, and the object reflects it
    has_own_world: bool = True  # or else it may be turned
    mask_error: float = np.inf  # pixels
    turn: float = np.inf  # how far the last step turned the typical normal, radians
    atlas: np.ndarray | None = None  # the map before that step, for previews

    @classmethod
    def first(cls, frames: list[Frame], surface: Surface, material: Material) -> Estimate:
        return cls(
            frames, surface, material, sensor.blocks(frames) | depths.blocks() | material_blocks(), _groups(frames)
        )

    def with_solved_poses(self) -> Estimate:
        """Poses that PanoLess found are never exact, so they are always free. Their world may be turned."""
        pose = replace(self.blocks["pose"], prior=replace(sensor.POSE, evidence=0))
        return replace(self, blocks=self.blocks | {"pose": pose}, has_own_world=False)

    @cached_property
    def scene(self) -> Scene:
        """In the working frame as it has grown with the zoom."""
        frames = sensor.corrected(self.listed, self.blocks)
        return Scene(
            frames, self.surface, self.material.corrected(self.blocks), depths.corrected(self.found, self.blocks)
        )

    def finished(self) -> Scene:
        """In the listed cameras' frame."""
        scale = 1 / sensor.growth(self.blocks)
        cameras = (frame.camera.posed(frame.camera.axes, scale * frame.camera.position) for frame in self.scene.frames)
        frames = [replace(one, camera=sensor.settled(new)) for one, new in zip(self.scene.frames, cameras, strict=True)]
        surface = self.surface.transformed(scale, np.zeros(3))
        return Scene(frames, surface, self.material, self.scene.surroundings.scaled(scale))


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
