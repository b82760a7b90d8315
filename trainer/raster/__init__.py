"""The 2D Gaussian surfel rasteriser: one interface, gsplat on CUDA and our own kernels on the CPU.

Both keep to the contract of gsplat's `rasterization_2dgs`; `layout` holds its constants.
"""

from torch import Tensor

from ...formats.camera import Camera
from . import cpu, cuda
from .buffers import Buffers


def rasterise(
    positions: Tensor,  # (N, 3), world
    rotations: Tensor,  # (N, 4), quaternions w, x, y, z of any length; a surfel's normal is its local Z
    scales: Tensor,  # (N, 2), standard deviations along local X and Y
    opacities: Tensor,  # (N,), 0 to 1
    features: Tensor,  # (N, C), blended into `Buffers.features`
    camera: Camera,
) -> Buffers:
    """Composite surfels front to back, on the device that holds them. Differentiable in all five tensors."""
    backend = cuda if positions.is_cuda else cpu
    return backend.rasterise(positions, rotations, scales, opacities, features, camera)
