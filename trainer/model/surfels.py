"""Surfels as a value, and how they are seeded on a surface."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from ...formats.camera import Camera
from ...formats.sphere import unit
from ..raster import Buffers, rasterise
from ..raster.projection import quaternion_axes
from .material import Material
from .surface import Surface, triangle_areas

SEED_OPACITY = 0.9
SEED_OVERLAP = 0.55  # a seed's deviation over the distance to its neighbours; less leaves pinholes


@dataclass(frozen=True)
class Surfels:
    positions: Tensor  # (N, 3)
    opacity_logits: Tensor  # (N, 1)
    log_scales: Tensor  # (N, 2)
    rotations: Tensor  # (N, 4), quaternions w, x, y, z
    diffuse: Tensor  # (N, 3), linear light that does not depend on the view
    reflectance: Tensor  # (N, 3), head on
    correction: Tensor  # (N, 3), added to the smooth surface's normal

    def __len__(self) -> int:
        return len(self.positions)

    def tensors(self) -> dict[str, Tensor]:
        return dict(vars(self))

    def to(self, device: str) -> Surfels:
        return Surfels(**{name: tensor.detach().to(device) for name, tensor in self.tensors().items()})

    def axes(self) -> Tensor:
        """(N, 3, 3): each surfel's two tangents and its normal."""
        axes = quaternion_axes(*torch.nn.functional.normalize(self.rotations).unbind(1))
        return torch.stack([part for axis in axes for part in axis], 1).view(-1, 3, 3)

    def rasterised(self, features: Tensor, camera: Camera) -> Buffers:
        opacities = self.opacity_logits[:, 0].sigmoid()
        return rasterise(self.positions, self.rotations, self.log_scales.exp(), opacities, features, camera)

    def transformed(self, scale: float, shift: np.ndarray) -> Surfels:
        positions = (self.positions.double() * scale + torch.from_numpy(shift)).float()
        return replace(self, positions=positions, log_scales=self.log_scales + float(np.log(scale)))


def seed_surfels(surface: Surface, spacing: float, material: Material, rng: np.random.Generator) -> Surfels:
    """Tangent discs about `spacing` apart, all over the surface."""
    vertices, _, triangles = surface.mesh()
    areas = triangle_areas(vertices, triangles)
    picks = np.searchsorted(np.cumsum(areas), np.arange(0, areas.sum() * (1 - 1e-6), spacing**2 / 8))
    mixes = rng.dirichlet(np.ones(3), len(picks))
    points = np.einsum("ni,nij->nj", mixes, vertices[triangles[picks.clip(0, len(areas) - 1)]])
    voxels = ((points - surface.origin) / (1.1 * spacing)).astype(np.int64) @ [1 << 40, 1 << 20, 1]
    _, voxel, counts = np.unique(voxels, return_inverse=True, return_counts=True)
    means = np.stack([np.bincount(voxel, axis) / counts for axis in points.T], 1)
    points, normals = surface.snapped(means[counts > 1])
    gaps = KDTree(points).query(points, [5])[0].clip(0.5 * spacing, 1.5 * spacing)
    rotations = unit(np.column_stack([1 + normals[:, 2], -normals[:, 1], normals[:, 0], np.zeros(len(normals))]))
    rotations[normals[:, 2] < -0.99999] = [0, 1, 0, 0]  # any half turn points Z straight down
    opacity_logits = np.full_like(gaps, np.log(SEED_OPACITY / (1 - SEED_OPACITY)))
    log_scales = np.log(SEED_OVERLAP * gaps).repeat(2, 1)
    reflectance = np.tile(material.reflectance, (len(points), 1))
    arrays = points, opacity_logits, log_scales, rotations, material.diffuse(normals), reflectance, 0 * points
    return Surfels(*(torch.tensor(np.ascontiguousarray(array), dtype=torch.float32) for array in arrays))
