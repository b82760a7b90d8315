"""The CUDA back end: the stages of gsplat's `rasterization_2dgs`, without its depth normals and its two inverses."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ...formats.camera import Camera
from .buffers import Buffers
from .layout import CULLING_TILE, NEAR_PLANE


def rasterise(
    positions: Tensor, rotations: Tensor, scales: Tensor, opacities: Tensor, features: Tensor, camera: Camera
) -> Buffers:
    import gsplat

    matrices = np.zeros((2, 1, 4, 4), np.float32)  # one upload
    matrices[0] = np.linalg.inv(camera.to_world * [1, -1, -1, 1])
    matrices[1, 0, :3, :3] = camera.intrinsics
    to_camera, intrinsics = torch.from_numpy(matrices).to(positions.device, non_blocking=True)
    size = camera.width, camera.height
    discs = positions, rotations, F.pad(scales, (0, 1), value=1.0)
    radii, centres, depths, rows, normals = gsplat.fully_fused_projection_2dgs(
        *discs, to_camera, intrinsics[:, :3, :3], *size, near_plane=NEAR_PLANE
    )
    tiles = [-(-pixels // CULLING_TILE) for pixels in size]
    _, keys, order = gsplat.isect_tiles(centres, radii, depths, CULLING_TILE, *tiles)
    first_entries = gsplat.isect_offset_encode(keys, 1, *tiles)
    # gsplat would pad the channels to a power of two with uninitialised memory, whose NaNs reach the gradients.
    count = features.shape[1]
    padding = (1 << count.bit_length()) - 1 - count
    channels = torch.cat([features, features.new_zeros(len(features), padding), depths.T], 1)
    surfels = centres, rows, channels[None], opacities[None], normals @ to_camera[0, :3, :3], torch.zeros_like(centres)
    images = gsplat.rasterize_to_pixels_2dgs(*surfels, *size, CULLING_TILE, first_entries, order)
    blended, alpha, normal, _, median = (image.squeeze(0).permute(2, 0, 1) for image in images)
    shown, _, depth = blended.split([count, padding, 1])
    return Buffers(shown, normal, depth.squeeze(0), alpha.squeeze(0), median.squeeze(0), (radii[0] > 0).all(-1))
