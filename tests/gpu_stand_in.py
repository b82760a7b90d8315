"""A GPU for machines without one: gsplat's compiled kernels in plain torch, under all of its real Python."""

import sys
from functools import partial
from types import SimpleNamespace

import oracle
import torch
from gsplat.cuda._torch_impl_2dgs import _fully_fused_projection_2dgs
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

GPU = torch.device("cpu", 1)  # what tensors there call their device; torch computes on any CPU index
FACTORIES = ("arange", "empty", "tensor", "zeros", "zeros_like")
CROSSING = (Tensor.to, Tensor.copy_, Tensor.__getitem__, Tensor.__setitem__)  # take tensors of both devices
COMPILED_CHANNELS = {1, 2, 3, 4, 5, 8, 9, 16, 17, 32, 33}


class OnGpu(Tensor):
    """As a CUDA tensor does, it refuses to become an array, or to be mixed with the CPU's tensors."""

    is_cuda = True
    device = GPU

    @classmethod
    def __torch_function__(cls, function, types, arguments=(), keywords=None):
        if function in (Tensor.numpy, Tensor.__array__):
            raise TypeError("can't convert a CUDA tensor to numpy")
        tensors = [leaf for leaf in tree_leaves((arguments, keywords)) if isinstance(leaf, Tensor)]
        if function not in CROSSING and any(type(tensor) is Tensor and tensor.dim() for tensor in tensors):
            raise RuntimeError(f"{function} expects all tensors to be on the same device")
        with torch._C.DisableTorchFunctionSubclass():
            found = function(*arguments, **keywords or {})
        if function is Tensor.cpu or (function is Tensor.to and arguments[1:] == ("cpu",)):
            return found.as_subclass(Tensor)
        return tree_map_only(Tensor, _on_gpu, found)


def _on_gpu(tensor):
    tensor.__class__ = OnGpu  # in place, so that a leaf stays one
    return tensor


def _is_gpu(device):
    return isinstance(device, str | torch.device) and device in ("cuda", GPU)


def _made(factory, *arguments, device=None, **keywords):
    return (
        _on_gpu(factory(*arguments, **keywords)) if _is_gpu(device) else factory(*arguments, device=device, **keywords)
    )


def _moved(tensor, target=None, *arguments, to=Tensor.to, **keywords):
    if _is_gpu(target) or isinstance(target, OnGpu):
        return _on_gpu(to(tensor.clone(), getattr(target, "dtype", tensor.dtype)))
    return to(tensor, target, *arguments, **keywords)


def _kernel(function):
    """With the checks of gsplat's C++ on what it is given."""

    def launch(*arguments):
        with torch._C.DisableTorchFunctionSubclass():
            for tensor in (argument for argument in arguments if isinstance(argument, Tensor)):
                assert tensor.is_contiguous() and tensor.dtype in (torch.float32, torch.int32, torch.int64)
            found = function(*tree_map_only(Tensor, Tensor.detach, arguments))
            return tree_map_only(Tensor, lambda tensor: _on_gpu(tensor.contiguous().clone()), found)

    return staticmethod(launch)


def _backward(function, inputs, cotangents):
    with torch.enable_grad():
        outputs = function(*(tensor.requires_grad_() for tensor in inputs))
        total = sum((output * cotangent).sum() for output, cotangent in zip(outputs, cotangents, strict=True))
        return torch.autograd.grad(total + 0 * inputs[0].sum(), inputs, materialize_grads=True)


def _images(width, height, offsets, ids, means2d, rows, colours, opacities, normals):
    bounds = [*offsets.flatten().tolist(), len(ids)]

    def touching(left, top):
        tile = top // 16 * offsets.shape[-1] + left // 16
        return ids[bounds[tile] : bounds[tile + 1]].long()

    assert colours.shape[-1] in COMPILED_CHANNELS
    image = oracle.blend(
        means2d[0], rows[0], opacities[0], torch.cat([normals, colours], 2)[0], width, height, touching
    )
    normal, colour, alpha, median = image.permute(1, 2, 0)[None].split([3, colours.shape[-1], 1, 1], 3)
    return colour, alpha, normal, torch.zeros_like(alpha), median  # PanoLess does not read the distortion


class Kernels:
    """The six functions of gsplat's extension that 2DGS calls, for one camera and tiles of 16 pixels."""

    @_kernel
    def projection_2dgs_fused_fwd(means, quats, scales, viewmats, intrinsics, width, height, _, near, far, _clip):
        return _fully_fused_projection_2dgs(means, quats, scales, viewmats, intrinsics, width, height, near, far)

    @_kernel
    def projection_2dgs_fused_bwd(
        means, quats, scales, viewmats, intrinsics, width, height, _radii, _rows, *cotangents
    ):
        def project(*surfels):
            return _fully_fused_projection_2dgs(*surfels, viewmats, intrinsics, width, height)[1:]

        by_centres, by_depths, by_normals, by_rows, _ = cotangents
        return *_backward(project, (means, quats, scales), (by_centres, by_depths, by_rows, by_normals)), None

    @_kernel
    def intersect_tile(means2d, radii, depths, _images, _ids, count, size, across, down, is_sorted, _segmented):
        assert (count, size, is_sorted) == (1, 16, True)
        corners = size * torch.cartesian_prod(torch.arange(down), torch.arange(across)).flip(1)[:, None]
        touched = ((means2d + radii > corners) & (means2d - radii < corners + size) & (radii > 0)).all(2)
        order = depths[0].argsort(stable=True)
        tiles, ranks = touched[:, order].nonzero().T
        return touched.sum(0, keepdim=True).int(), tiles << 32, order[ranks].int()

    @_kernel
    def intersect_offset(keys, count, across, down):
        return torch.searchsorted(keys >> 32, torch.arange(down * across)).int().view(count, down, across)

    @_kernel
    def rasterize_to_pixels_2dgs_fwd(*arguments):
        *surfels, _backgrounds, _masks, width, height, _size, offsets, ids = arguments
        unused = torch.zeros(1, height, width, dtype=torch.int32)
        return *_images(width, height, offsets, ids, *surfels), unused, unused

    @_kernel
    def rasterize_to_pixels_2dgs_bwd(*arguments):
        surfels, (densify, _backgrounds, _masks, width, height, _size, offsets, ids) = arguments[:5], arguments[5:13]
        gradients = _backward(partial(_images, width, height, offsets, ids), surfels, arguments[17:22])
        return None, *gradients, torch.zeros_like(densify)


def install(monkeypatch):
    """From now on, "cuda" is a device."""
    monkeypatch.setitem(sys.modules, "gsplat.cuda._backend", SimpleNamespace(_C=Kernels))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "stand-in")
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: None)  # or Adam would ask the driver
    monkeypatch.setattr(Tensor, "to", _moved)
    for name in FACTORIES:
        monkeypatch.setattr(torch, name, partial(_made, getattr(torch, name)))
