"""The CPU back end: the Numba kernels as one autograd function."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...formats.camera import Camera
from ...parallel import each
from ..compute.threads import spread
from .blending import bin_into_tiles, blend, blend_backward
from .buffers import Buffers
from .layout import ALPHA, BLENDED, CHANNELS, MEDIAN, OPACITY, TILE_HEIGHT, TILE_WIDTH
from .projection import project, project_backward

# Where each of `Buffers`' images lies among the planes that the kernels fill.
PLANES: tuple[slice | int, ...] = (slice(BLENDED, -4), slice(-4, -1), -1, ALPHA, MEDIAN)


def rasterise(
    positions: Tensor, rotations: Tensor, scales: Tensor, opacities: Tensor, features: Tensor, camera: Camera
) -> Buffers:
    return Buffers(*_Rasterise.apply(camera, positions, rotations, scales, opacities, features))


def project_surfels(camera: Camera, *arrays: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`projection.project`'s three outputs, for the five arrays of `rasterise`."""
    count, channels = arrays[-1].shape
    projected = np.empty((count, CHANNELS + channels + 4), np.float32)
    bounds = np.zeros((count, 4), np.int32)
    in_view = np.zeros(count, bool)
    spread(project, count, *arrays, *_optics(camera), (camera.width, camera.height), projected, bounds, in_view)
    return projected, bounds, in_view


def _optics(camera: Camera) -> tuple[Any, Any]:
    view = tuple(tuple(map(float, vector)) for vector in (*camera.axes.T, camera.position))
    return view, tuple(map(float, (*camera.focal, *camera.centre)))


def _front_to_back(depths: np.ndarray) -> np.ndarray:
    """A stable sort, as gsplat's is, by two radix passes over the bits of positive floats."""
    low, high = np.ascontiguousarray(depths).view(np.uint16).reshape(-1, 2).T
    return np.lexsort((low, high))


class _Rasterise(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, camera: Camera, *tensors: Tensor) -> tuple[Tensor, ...]:
        arrays = [tensor.detach().contiguous().numpy() for tensor in tensors]
        projected, bounds, in_view = project_surfels(camera, *arrays)
        across, down = -(-camera.width // TILE_WIDTH), -(-camera.height // TILE_HEIGHT)
        first_entry, entries, first_slot = bin_into_tiles(_front_to_back(projected[:, -1]), bounds, across, down)
        image = np.empty((BLENDED + projected.shape[1] - CHANNELS, down * TILE_HEIGHT, across * TILE_WIDTH), np.float32)
        context.drawing = projected, bounds, first_entry, entries, image
        spread(blend, across * down, *context.drawing)
        context.projection = *arrays[:3], *_optics(camera), first_slot
        context.shown = np.s_[:, : camera.height, : camera.width]
        context.set_materialize_grads(False)
        return *(torch.from_numpy(image[context.shown][planes]) for planes in PLANES), torch.from_numpy(in_view)

    @staticmethod
    def backward(context: Any, *outputs: Tensor | None) -> tuple[Tensor | None, ...]:
        projected, _, first_entry, entries, image = context.drawing
        image_gradient = np.zeros(image.shape, np.float32)
        given = [(planes, output) for planes, output in zip(PLANES, outputs, strict=False) if output is not None]
        each(lambda pair: np.copyto(image_gradient[context.shown][pair[0]], pair[1].numpy()), given)
        slots = np.empty((len(entries), projected.shape[1]), np.float32)
        spread(blend_backward, len(first_entry) - 2, *context.drawing, image_gradient, slots)
        gradient = np.zeros(projected.shape, np.float32)
        pose = np.zeros((len(projected), 9), np.float32)  # the gradients of position, rotation and scale
        spread(project_backward, len(pose), *context.projection, slots, gradient, pose)
        parts = pose[:, :3], pose[:, 3:7], pose[:, 7:], gradient[:, OPACITY], gradient[:, CHANNELS:-4]
        return None, *map(torch.from_numpy, parts)
