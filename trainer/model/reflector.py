"""The reconstructed object, and what a camera sees of it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...formats.camera import Camera
from ...formats.sphere import unit
from ..raster import Buffers
from ..solver.blocks import Prior
from . import sensor
from .hits import Hits, cast
from .optics import reflect
from .spline import MISS
from .surface import Surface
from .surfels import Surfels
from .surroundings import FAR, Surroundings

TILT = Prior(sigma=(0.05,))  # radians, of one change to a surfel's correction of the normal
MIN_ALPHA = 0.02  # less than this is not the object
SEARCH_MARGIN = 4.0  # surfel deviations in front of the median surfel's centre from which a ray seeks the surface
TURNED_AWAY = 0.25  # cosine beyond edge-on at which a surfel on the surface is on its far side


class Appearance(NamedTuple):
    """The pixels of one view that show the object."""

    pixels: np.ndarray  # (N,), flat indices
    positions: np.ndarray  # (N, 2), their columns and rows
    alpha: np.ndarray  # (N,)
    diffuse: np.ndarray  # (N, 3)
    reflectance: np.ndarray  # (N, 3), head on
    hits: Hits
    shiniest: float  # the green reflectance of the object's clean parts
    dip: float  # of the Fresnel curve

    def take(self, rows: np.ndarray) -> Appearance:
        arrays: list[Any] = [array.take(rows, 0) for array in self[:5]]
        return Appearance._make([*arrays, self.hits.take(rows), self.shiniest, self.dip])


@dataclass(frozen=True)
class Reflector:
    """Surfels, on a smooth surface or, from the paper's recipe, without one."""

    surfels: Surfels
    surface: Surface | None
    surroundings: Surroundings = FAR  # always in the working frame
    dip: float = 0.0  # of the Fresnel curve

    def transformed(self, scale: float, shift: np.ndarray) -> Reflector:
        surface = self.surface and self.surface.transformed(scale, shift)
        return replace(self, surfels=self.surfels.transformed(scale, shift), surface=surface)

    def seen_by(self, camera: Camera, wanted: np.ndarray | None = None, pixel_size: float = 1.0) -> Appearance:
        """Rasterise the surfels, and shade the pixels that they cover, of those in the (H, W) mask `wanted`.

        Blended normals lean towards the camera, since the nearest tangent discs come first. So where there is a
        surface, the normal is the surface's at the rendered depth, plus the surfels' blended correction."""
        pixels = np.arange(camera.height * camera.width) if wanted is None else np.flatnonzero(wanted)
        pinhole, places = sensor.pinhole(camera, pixels)
        buffers = self._rasterised(self._features, pinhole)
        alpha = _at(buffers.alpha[None], places)[:, 0]
        pixels, places, alpha = (array[alpha > MIN_ALPHA] for array in (pixels, places, alpha))
        positions = sensor.pixel_centres(pixels, camera.width)
        rays = sensor.rays(camera, positions, pixel_size)
        blended = np.split(_at(buffers.features, places).T / alpha, 3)
        tilts, diffuse, reflectance = (np.stack(planes, 1) for planes in blended)
        if self.surface is None:
            hits = _unsurfaced(unit(rays.direction), unit(_at(buffers.normal, places)))
        else:
            depths = _at(buffers.median_depth[None], places)[:, 0] - self._margin
            hits = cast(self.surface, rays, self.surroundings, depths, tilts)
            alpha = (hits.distance > 0).astype(np.float32)
        return Appearance(pixels, positions, alpha, diffuse, reflectance, hits, self._shiniest, self.dip)

    def gathered(self, camera: Camera, pixels: np.ndarray, values: np.ndarray) -> Tensor:
        """The transpose of blending: for each surfel, the sum of the pixels' (N, C) values times its part in them."""
        pinhole, places = sensor.pinhole(camera, pixels)
        features = self._features.new_zeros(len(self.surfels), values.shape[1]).requires_grad_()
        blended = self._rasterised(features, pinhole).features
        index, source = (torch.from_numpy(array).to(blended.device) for array in (places, values))
        image = torch.zeros_like(blended).flatten(1).index_add_(1, index, source.T)
        return torch.autograd.grad(blended, features, image.view(blended.shape))[0]

    def _rasterised(self, features: Tensor, camera: Camera) -> Buffers:
        surfels = self.surfels
        if self.surface:  # the far side would show through faintly, and take as long to draw as the near one
            eye = surfels.positions.new_tensor(camera.position)
            hidden = self._offsets - self._normals @ eye > TURNED_AWAY * float(np.linalg.norm(camera.position))
            surfels = replace(surfels, opacity_logits=surfels.opacity_logits.masked_fill(hidden[:, None], -20))
        return surfels.rasterised(features, camera)

    @cached_property
    def _features(self) -> Tensor:
        return torch.cat([self.surfels.correction, self.surfels.diffuse, self.surfels.reflectance], 1)

    @cached_property
    def _normals(self) -> Tensor:
        return self.surfels.axes()[:, 2].contiguous()

    @cached_property
    def _offsets(self) -> Tensor:
        return (self._normals * self.surfels.positions).sum(1)

    @cached_property
    def _margin(self) -> np.float32:
        return np.float32(SEARCH_MARGIN * float(self.surfels.log_scales.max().exp()))

    @cached_property
    def _shiniest(self) -> float:
        return max(float(self.surfels.reflectance[:, 1].quantile(0.8)), 1e-3)


def _at(planes: Tensor, pixels: np.ndarray) -> np.ndarray:
    """(C, H, W) planes at flat pixel indices, as (N, C)."""
    return planes.cpu().numpy().reshape(len(planes), -1).take(pixels, 1).T


def _unsurfaced(rays: np.ndarray, normals: np.ndarray) -> Hits:
    """Reflections with no footprint that never meet the object again."""
    hits = Hits.blank(len(rays))
    hits.normal[:] = normals
    hits.direction[:] = np.stack(reflect(rays.T, normals.T), 1)
    hits.cosine[:] = np.abs((rays * normals).sum(1))
    hits.bounce[:] = MISS
    return hits
