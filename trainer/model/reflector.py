"""The reconstructed object, and what a camera sees of it."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ...formats.camera import Camera
from ...formats.sphere import unit
from ..raster import Buffers
from .hits import COLUMNS, Sight, look, pixel_centres, rig_of
from .optics import reflect
from .surface import Surface
from .surfels import Surfels
from .surroundings import FAR

MIN_ALPHA = 0.02  # less than this is not the object
SEARCH_MARGIN = 4.0  # surfel deviations in front of the median surfel's centre from which a ray seeks the surface
TURNED_AWAY = 0.25  # cosine beyond edge-on at which a surfel on the surface is on its far side


@dataclass(frozen=True)
class Appearance:
    """The pixels of one view that show the object."""

    pixels: np.ndarray  # (N,), flat indices
    sight: Sight
    alpha: np.ndarray  # (N,)
    material: np.ndarray  # (N, 6): diffuse light and head-on reflectance
    shiniest: float  # the green reflectance of the object's clean parts
    dip: float  # of the Fresnel curve

    @property
    def diffuse(self) -> np.ndarray:
        return self.material[:, :3]

    @property
    def reflectance(self) -> np.ndarray:
        return self.material[:, 3:]


@dataclass(frozen=True)
class Reflector:
    """Surfels, on a smooth surface or, from the paper's recipe, without one."""

    surfels: Surfels
    surface: Surface | None
    walls: np.ndarray = field(default_factory=FAR.copy)  # always in the working frame
    dip: float = 0.0  # of the Fresnel curve

    def transformed(self, scale: float, shift: np.ndarray) -> Reflector:
        surface = self.surface and self.surface.transformed(scale, shift)
        return replace(self, surfels=self.surfels.transformed(scale, shift), surface=surface)

    def seen_by(self, camera: Camera, wanted: np.ndarray | None = None, pixel_size: float = 1.0) -> Appearance:
        """Rasterise the surfels, and shade the pixels that they cover, of those in the (H, W) mask `wanted`.

        Blended normals lean towards the camera, since the nearest tangent discs come first. So where there is a
        surface, the normal is the surface's at the rendered depth, plus the surfels' blended correction."""
        buffers = self._rasterised(self._features, camera)
        alpha = buffers.alpha.cpu().numpy()
        pixels = np.flatnonzero((alpha > MIN_ALPHA) & (True if wanted is None else wanted))
        centres, alpha = pixel_centres(pixels, camera.width), alpha.take(pixels)
        values = _at(buffers.features, pixels) / alpha[:, None]
        if self.surface is None:
            sight = _unsurfaced(camera.rays(centres), unit(_at(buffers.normal, pixels)))
        else:
            hints = np.column_stack([_at(buffers.median_depth[None], pixels) - self._margin, values[:, :3]])
            sight = look(
                self.surface,
                rig_of([camera]),
                np.zeros(len(pixels), np.int32),
                centres,
                np.ascontiguousarray(hints),
                pixel_size,
                self.walls,
            )
            alpha = (sight.distance > 0).astype(np.float32)
        return Appearance(pixels, sight, alpha, np.ascontiguousarray(values[:, 3:]), self._shiniest, self.dip)

    def gathered(self, camera: Camera, pixels: np.ndarray, values: np.ndarray) -> Tensor:
        """The transpose of blending: for each surfel, the sum of the pixels' (N, C) values times its part in them."""
        features = self._features.new_zeros(len(self.surfels), values.shape[1]).requires_grad_()
        image = np.zeros((values.shape[1], camera.height * camera.width), np.float32)
        image[:, pixels] = values.T
        blended = self._rasterised(features, camera).features
        return torch.autograd.grad(blended, features, torch.from_numpy(image).to(blended).view(blended.shape))[0]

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


def _unsurfaced(rays: np.ndarray, normals: np.ndarray) -> Sight:
    """Reflections with no footprint that never meet the object again."""
    sight = Sight(np.zeros((len(rays), COLUMNS), np.float32))
    sight.normal[:], sight.reflected[:] = normals, np.stack(reflect(rays.T, normals.T), 1)
    sight.cosine[:], sight.bounce[:] = np.abs((rays * normals).sum(1)), -1
    return sight
