"""The CUDA back end: gsplat."""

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
    from gsplat import rasterization_2dgs

    matrices = np.zeros((2, 4, 4), np.float32)  # one upload
    matrices[0] = np.linalg.inv(camera.to_world * [1, -1, -1, 1])
    matrices[1, :3, :3] = camera.intrinsics
    to_camera, intrinsics = torch.from_numpy(matrices).to(positions.device, non_blocking=True)
    # gsplat pads features and depth to a power of two with uninitialised memory, whose NaNs reach the gradients.
    count = features.shape[1]
    padded = F.pad(features, (0, (1 << count.bit_length()) - 1 - count))
    colours, alpha, normal, _, distortion, median, meta = rasterization_2dgs(
        means=positions,
        quats=rotations,
        scales=F.pad(scales, (0, 1), value=1.0),
        opacities=opacities,
        colors=padded[None],
        viewmats=to_camera[None],
        Ks=intrinsics[None, :3, :3],
        width=camera.width,
        height=camera.height,
        near_plane=NEAR_PLANE,
        tile_size=CULLING_TILE,
        packed=False,
        render_mode="RGB+D",
        distloss=True,
    )
    planes = colours[0].permute(2, 0, 1)
    return Buffers(
        features=planes[:count],
        normal=normal[0].permute(2, 0, 1),
        depth=planes[-1],
        alpha=alpha[0, ..., 0],
        median_depth=median[0, ..., 0],
        distortion=distortion[0, ..., 0],
        in_view=(meta["radii"][0] > 0).all(-1),
    )
