"""The outline of the shadow that the object casts under a distant light."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...formats.sphere import unit
from ..model.hits import Hits, cast
from ..model.sensor import Rays
from ..model.surface import Surface
from ..model.surroundings import FAR, Surroundings

SHORTEST_THROW = 0.25  # object radii; nearer to the object, its shadow merges with the contact shadow
CLEARANCE = 0.03  # object radii outside the outline, at which a ray must pass the rest of the object too


class Outline(NamedTuple):
    """Points at which the light grazes the object. Lengths are in object radii."""

    point: np.ndarray  # (N, 3)
    normal: np.ndarray  # (N, 3), perpendicular to the light
    light: np.ndarray  # (N, 3), unit, towards it
    throw: np.ndarray  # (N,), how far the ray goes on to the ground
    source: np.ndarray  # (N,), the light's index

    def take(self, rows: np.ndarray | slice) -> Outline:
        return Outline(*(array[rows] for array in self))

    def on_ground(self, ground: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Where the rays land that pass (N, M) `offsets` outside the points: (N, M, 3)."""
        ground = ground.astype(np.float32)
        outwards = self.normal - self.light * (self.normal @ ground / (self.light @ ground))[:, None]
        edge = self.point - self.throw[:, None] * self.light
        return edge[:, None] + offsets[..., None].astype(np.float32) * outwards[:, None]


@dataclass(frozen=True)
class Caster:
    """The edges of the object's mesh."""

    surface: Surface
    points: np.ndarray  # (2, E, 3), at each end
    normals: np.ndarray  # (2, E, 3)

    @classmethod
    def of(cls, surface: Surface) -> Caster:
        vertices, normals, triangles = surface.mesh()
        edges = np.stack([triangles.ravel(), np.roll(triangles, 1, 1).ravel()])
        edges = edges[:, edges[0] < edges[1]]
        return cls(surface, vertices[edges].astype(np.float32), normals[edges].astype(np.float32))

    def thinned(self, count: int) -> Caster:
        """At most so many edges, from all over the object."""
        kept = np.random.default_rng(0).permutation(self.points.shape[1])[:count]
        return Caster(self.surface, self.points[:, kept], self.normals[:, kept])

    def outline(self, lights: np.ndarray, ground: np.ndarray) -> Outline:
        """Under each of (L, 3) lights above the plane `ground . x = 1`: the edges whose normal turns away from it."""
        lights, ground = lights.astype(np.float32), ground.astype(np.float32)
        first, second = (lights @ normals.T for normals in self.normals)
        index, edge = np.nonzero((first > 0) != (second > 0))
        share = (first[index, edge] / (first[index, edge] - second[index, edge]))[:, None]
        point, normal = (
            ends[0, edge] + share * (ends[1, edge] - ends[0, edge]) for ends in (self.points, self.normals)
        )
        throw = (point @ ground - 1) / (lights @ ground)[index]
        return Outline(point, unit(normal), lights[index], throw, index).take(throw > SHORTEST_THROW)

    def exposed(self, outline: Outline, ground: np.ndarray) -> Outline:
        """Without the points that land in the shadow of another part."""
        beside = outline.on_ground(ground, np.full((len(outline.throw), 1), CLEARANCE))[:, 0]
        return outline.take(cast_lines(self.surface, beside, outline.light).distance == 0)


def cast_lines(surface: Surface, origins: np.ndarray, rays: np.ndarray, surroundings: Surroundings = FAR) -> Hits:
    """`cast` for (N, 3) rays that have no width."""
    origins, rays = (np.ascontiguousarray(array, np.float32) for array in (origins, rays))
    return cast(surface, Rays(origins, rays, np.zeros_like(rays), np.zeros_like(rays)), surroundings)
