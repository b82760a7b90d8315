"""A Blender object's surface as arrays, with its modifiers applied."""

from dataclasses import dataclass
from functools import cached_property

import bpy
import numpy as np
from mathutils.bvhtree import BVHTree

from ..formats.errors import PanoLessError
from ..formats.sphere import unit
from .arcs import Ball

SURFACE_TYPES = ("MESH", "CURVE", "SURFACE", "META", "FONT")
RAY_LIFT = 0.01  # of the reflector's radius: a reflected ray starts clear of the facet that it leaves


@dataclass(frozen=True)
class Geometry:
    """In world space."""

    vertices: np.ndarray  # (v, 3)
    triangles: np.ndarray  # (t, 3) indices
    normals: np.ndarray  # (t, 3, 3) shading normals at each triangle's corners

    @classmethod
    def of(cls, reflector: bpy.types.Object) -> "Geometry":
        if reflector.type not in SURFACE_TYPES:
            raise PanoLessError(f"{reflector.name!r} is a {reflector.type.lower()} object; the reflector needs faces.")
        evaluated = reflector.evaluated_get(bpy.context.evaluated_depsgraph_get())
        try:
            mesh = evaluated.to_mesh()
            if not mesh or not mesh.polygons:
                raise PanoLessError(f"{reflector.name!r} has no faces to reflect anything.")
            mesh.calc_loop_triangles()
            vertices = _read(mesh.vertices, "co", (3,), np.float32)
            triangles = _read(mesh.loop_triangles, "vertices", (3,), np.int32)
            normals = _read(mesh.loop_triangles, "split_normals", (3, 3), np.float32)
        finally:
            evaluated.to_mesh_clear()
        to_world = np.array(evaluated.matrix_world)
        linear = to_world[:3, :3]
        geometry = cls(vertices @ linear.T + to_world[:3, 3], triangles, unit(normals @ np.linalg.pinv(linear)))
        if not geometry._areas.sum() > 0:
            raise PanoLessError(f"{reflector.name!r} has no area to reflect anything.")
        return geometry

    @cached_property
    def ball(self) -> Ball:
        return Ball.around(self.vertices)

    @property
    def floor(self) -> float:
        """The height of the lowest point."""
        return float(self.vertices[:, 2].min())

    def sample(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Points spread evenly over the surface, and their normals."""
        rng = np.random.default_rng(0)
        chosen = rng.choice(len(self.triangles), count, p=self._areas / self._areas.sum())
        weights = rng.dirichlet(np.ones(3), count)[..., None]
        return (weights * self.vertices[self.triangles[chosen]]).sum(1), unit((weights * self.normals[chosen]).sum(1))

    def blocked(self, points: np.ndarray, normals: np.ndarray, rays: np.ndarray) -> np.ndarray:
        """Whether each ray that leaves a point on the surface meets the surface again."""
        starts = points + RAY_LIFT * self.ball.radius * normals
        cast = self._tree.ray_cast
        pairs = zip(starts.tolist(), rays.tolist(), strict=True)
        return np.array([cast(start, ray)[0] is not None for start, ray in pairs], bool)

    @cached_property
    def _areas(self) -> np.ndarray:
        first, second, third = self.vertices[self.triangles.T]
        return np.linalg.norm(np.cross(second - first, third - first), axis=1) / 2

    @cached_property
    def _tree(self) -> BVHTree:
        return BVHTree.FromPolygons(self.vertices.tolist(), self.triangles.tolist(), all_triangles=True)


def _read(items: bpy.types.bpy_prop_collection, name: str, shape: tuple[int, ...], dtype: type) -> np.ndarray:
    values: np.ndarray = np.empty((len(items), *shape), dtype)
    items.foreach_get(name, values.ravel())
    return values
