"""The planned cameras as lines, and what they would see. Both are cached, since the interface asks on every redraw."""

from dataclasses import dataclass
from functools import lru_cache

import bpy
import numpy as np

from ..benchmark_gen.arcs import Ball, plan_views
from ..benchmark_gen.geometry import Geometry
from ..benchmark_gen.recipe import Recipe
from ..benchmark_gen.visibility import estimate_coverage
from ..formats.errors import PanoLessError

SURFACE_POINTS = 3000  # fill the estimate's cells, in a few milliseconds
PYRAMID_SIZE = 0.1  # half the width of a drawn camera, in reflector radii
PYRAMID_EDGES = [0, 1, 0, 2, 0, 3, 0, 4, 1, 2, 2, 3, 3, 4, 4, 1]  # the apex, then the frame's corners


@dataclass(frozen=True)
class ArcPreview:
    lines: np.ndarray  # (2 * n, 3): the two ends of each
    coverage: float  # a share of the sphere


def preview_arc(context: bpy.types.Context) -> ArcPreview:
    """Raises PanoLessError with the reason why there is no arc."""
    settings = context.scene.panoless
    reflector = settings.chosen_reflector(context)
    if reflector is None:
        raise PanoLessError("Select the shiny object.")
    shape = reflector.session_uid, *map(tuple, reflector.matrix_world), *map(tuple, reflector.bound_box)
    return _preview(shape, Recipe(**settings.arc(), test_views=settings.test_views))


@lru_cache(1)
def _surface(shape: tuple) -> tuple[Ball, np.ndarray, np.ndarray]:
    geometry = Geometry.of(next(one for one in bpy.data.objects if one.session_uid == shape[0]))
    return geometry.ball, *geometry.sample(SURFACE_POINTS)


@lru_cache(1)
def _preview(shape: tuple, recipe: Recipe) -> ArcPreview:
    ball, points, normals = _surface(shape)
    cameras = plan_views(recipe, ball)["train"]
    frame = cameras[0].unproject(recipe.size * np.array([[0, 0], [1, 0], [1, 1], [0, 1]]))
    pyramid = np.vstack([np.zeros(3), frame * PYRAMID_SIZE * ball.radius / max(frame[2, 0], 1 / 3)])[PYRAMID_EDGES]
    lines = np.vstack([camera.position + pyramid @ camera.axes.T for camera in cameras])
    return ArcPreview(lines.astype(np.float32), estimate_coverage(points, normals, cameras))
