"""Surfels as a value, how they are seeded on a surface, and their PLY file."""

from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np
import torch
from plyfile import PlyData, PlyElement, PlyParseError
from scipy.spatial import KDTree
from torch import Tensor

from ...formats.camera import Camera
from ...formats.errors import PanoLessError
from ...formats.sphere import unit
from ..raster import Buffers, rasterise
from ..raster.projection import quaternion_axes
from .material import Material
from .surface import Surface, triangle_areas

SEED_OPACITY = 0.9
SEED_OVERLAP = 0.55  # a seed's deviation over the distance to its neighbours; less leaves pinholes
FLATNESS = 5.0  # viewers expect a third scale; it is this much smaller, in natural logarithms
SH_DC = 0.5 / np.sqrt(np.pi)  # viewers store colour as the first spherical harmonic's coefficient
PLY_PROPERTIES = {
    "positions": ["x", "y", "z"],
    "opacity_logits": ["opacity"],
    "log_scales": ["scale_0", "scale_1"],
    "rotations": [f"rot_{index}" for index in range(4)],
    **{name: [f"{name}_{index}" for index in range(3)] for name in ("diffuse", "reflectance", "correction")},
}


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
        return {field.name: getattr(self, field.name) for field in fields(self)}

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
    points, normals = surface.snapped(
        (np.stack([np.bincount(voxel, axis) for axis in points.T]) / counts).T[counts > 1]
    )
    gaps = KDTree(points).query(points, [5])[0].clip(0.5 * spacing, 1.5 * spacing)
    rotations = unit(np.column_stack([1 + normals[:, 2], -normals[:, 1], normals[:, 0], np.zeros(len(normals))]))
    rotations[normals[:, 2] < -0.99999] = [0, 1, 0, 0]  # any half turn points Z straight down
    opacity_logits = np.full_like(gaps, np.log(SEED_OPACITY / (1 - SEED_OPACITY)))
    log_scales, zeros = np.log(SEED_OVERLAP * gaps).repeat(2, 1), np.zeros_like(points)
    diffuse, reflectance = material.diffuse(normals), zeros + material.reflectance
    arrays = points, opacity_logits, log_scales, rotations, diffuse, reflectance, zeros
    return Surfels(*(torch.tensor(np.ascontiguousarray(array), dtype=torch.float32) for array in arrays))


def write_surfels(path: Path, surfels: Surfels, display_colours: np.ndarray) -> None:
    """The layout of 3D Gaussian splatting, with our own properties after it. Colours are sRGB from 0 to 1."""
    columns = dict(zip(PLY_PROPERTIES["positions"], surfels.positions.numpy().T, strict=True))
    columns |= zip(["nx", "ny", "nz"], surfels.axes()[:, 2].numpy().T, strict=True)
    columns |= zip([f"f_dc_{index}" for index in range(3)], (display_colours.T - 0.5) / SH_DC, strict=True)
    for name, tensor in surfels.tensors().items():
        columns |= zip(PLY_PROPERTIES[name], tensor.numpy().T, strict=True)
        if name == "log_scales":
            columns["scale_2"] = tensor.numpy().min(1) - FLATNESS
    table = np.rec.fromarrays(list(columns.values()), dtype=[(name, "<f4") for name in columns])
    PlyData([PlyElement.describe(table, "vertex")]).write(path)


def read_surfels(path: Path) -> Surfels:
    try:
        table = PlyData.read(path)["vertex"]
        arrays = {name: np.stack([table[key] for key in keys], 1) for name, keys in PLY_PROPERTIES.items()}
    except (OSError, PlyParseError, KeyError, ValueError) as error:
        raise PanoLessError(f"{path} is missing or damaged: {error}.") from error
    return Surfels(**{name: torch.tensor(array, dtype=torch.float32) for name, array in arrays.items()})
