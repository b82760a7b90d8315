"""The reconstructed object, and what a camera sees of it."""

from dataclasses import dataclass

import numpy as np
import torch

from ..formats.camera import Camera
from ..formats.sphere import unit
from .optics import fresnel, reflect
from .sight import COLUMNS, Sight, look, pixel_centres, rig_of
from .surface.grid import Surface
from .surfels import Surfels

MIN_ALPHA = 0.02  # less than this is not the object
SEARCH_MARGIN = 4.0  # surfel deviations in front of the median surfel's centre from which a ray seeks the surface


@dataclass(frozen=True)
class Appearance:
    """The pixels of one view that show the object."""

    pixels: np.ndarray  # (N,), flat indices
    sight: Sight
    alpha: np.ndarray  # (N,)
    diffuse: np.ndarray  # (N, 3)
    reflectance: np.ndarray  # (N, 3), head on

    @property
    def mirroring(self) -> np.ndarray:
        """(N, 3), the share of the reflected light that reaches the camera."""
        return fresnel(self.reflectance, self.sight.cosine[:, None])


@dataclass(frozen=True)
class Reflector:
    """Surfels, on a smooth surface or, from the paper's recipe, without one."""

    surfels: Surfels
    surface: Surface | None

    def transformed(self, scale: float, shift: np.ndarray) -> "Reflector":
        return Reflector(
            self.surfels.transformed(scale, shift), self.surface and self.surface.transformed(scale, shift)
        )

    @torch.no_grad()
    def seen_by(self, camera: Camera, wanted: np.ndarray | None = None) -> Appearance:
        """Rasterise the surfels, and shade the pixels that they cover, of those in the (H, W) mask `wanted`.

        Blended normals lean towards the camera, since the nearest tangent discs come first. So where there is a
        surface, the normal is the surface's at the rendered depth, plus the surfels' blended correction."""
        surfels = self.surfels
        buffers = surfels.rasterised(torch.cat([surfels.correction, surfels.diffuse, surfels.reflectance], 1), camera)
        alpha = buffers.alpha.cpu().numpy()
        pixels = np.flatnonzero((alpha > MIN_ALPHA) & (True if wanted is None else wanted))
        planes = torch.cat([buffers.median_depth[None], buffers.features / buffers.alpha.clamp(min=1e-6)]).flatten(1)
        values, alpha = planes.cpu().numpy().take(pixels, 1).T, alpha.take(pixels)
        centres = pixel_centres(pixels, camera.width)
        if self.surface is None:
            normals = unit(buffers.normal.flatten(1).cpu().numpy().take(pixels, 1).T)
            return Appearance(pixels, _unsurfaced(camera.rays(centres), normals), alpha, values[:, 4:7], values[:, 7:])
        hints = np.ascontiguousarray(values[:, :4])
        hints[:, 0] -= SEARCH_MARGIN * float(surfels.log_scales.max().exp())
        sight = look(self.surface, rig_of([camera]), np.zeros(len(pixels), np.int32), centres, hints)
        return Appearance(pixels, sight, np.float32(sight.distance > 0), values[:, 4:7], values[:, 7:])


def _unsurfaced(rays: np.ndarray, normals: np.ndarray) -> Sight:
    """Reflections with no footprint that never meet the object again."""
    sight = Sight(np.zeros((len(rays), COLUMNS), np.float32))
    sight.normal[:], sight.reflected[:] = normals, np.stack(reflect(rays.T, normals.T), 1)
    sight.cosine[:], sight.bounce[:] = np.abs((rays * normals).sum(1)), -1
    return sight
