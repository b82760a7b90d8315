"""The light that the map already casts on the ground."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...formats.colour import LUMINANCE
from ...formats.sphere import unit
from ..align.estimate import Scene
from ..model import cubemap
from ..model.material import outgoing
from .outline import cast_lines

SIZE = 64  # of the cube face on whose nodes light is summed
TRACED_SIZE = 8  # of that towards whose nodes rays are traced


@dataclass(frozen=True)
class Flux:
    """An atlas's values times solid angle, summed on the nodes of a coarser one."""

    sums: np.ndarray

    @classmethod
    def of(cls, atlas: np.ndarray) -> Flux:
        return cls(atlas * cubemap.node_solid_angles(atlas.shape[1] - 1)[..., None]).gathered(SIZE)

    @property
    def size(self) -> int:
        return self.sums.shape[1] - 1

    def gathered(self, size: int) -> Flux:
        return self if self.size <= size else Flux(cubemap.halved(self.sums)).gathered(size)

    def times(self, factors: np.ndarray) -> Flux:
        """`factors` has a value for each node of the atlas."""
        return Flux(self.sums * factors[..., None].astype(np.float32))

    def cosines(self, direction: np.ndarray) -> np.ndarray:
        """Such factors."""
        return (cubemap.node_directions(self.size) @ direction).clip(0)

    @cached_property
    def nodes(self) -> tuple[np.ndarray, np.ndarray]:
        """(N, 3) directions and their (N, 4) sums. A node that faces share is there once."""
        rows = np.unique(cubemap.owners(self.size))
        return cubemap.node_directions(self.size).reshape(-1, 3)[rows], self.sums.reshape(-1, 4)[rows]

    def total(self) -> np.ndarray:
        return self.nodes[1][:, :3].sum(0)

    def illuminance(self, normal: np.ndarray) -> float:
        return float(self.times(self.cosines(normal)).total() @ LUMINANCE)


def skylight(points: np.ndarray, sky: Flux, atlas: np.ndarray, scene: Scene) -> np.ndarray:
    """The RGB irradiance at (N, 3) points of the ground. Where the object hides the `sky`, it reflects the `atlas`."""
    sums = sky.sums.copy()
    sums[..., 3] = cubemap.node_solid_angles(sky.size)
    directions, light = Flux(sums).times(sky.cosines(-unit(scene.surroundings.ground))).gathered(TRACED_SIZE).nodes
    directions, light = directions[light[:, 3] > 0], light[light[:, 3] > 0]
    origins, rays = points.repeat(len(directions), 0), np.tile(directions, (len(points), 1))
    hits = cast_lines(scene.surface, origins, rays, scene.surroundings)
    material = scene.material
    reflected = cubemap.sample(atlas, hits.direction)[:, :3] * hits.escapes[:, None]
    body = outgoing(reflected, material.reflectance, material.diffuse(hits.normal), hits.cosine[:, None], material.dip)
    is_hidden = (hits.distance > 0).reshape(len(points), -1, 1)
    return np.where(is_hidden, body.reshape(len(points), -1, 3) * light[:, 3:], light[:, :3]).sum(1)
