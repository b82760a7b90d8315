"""LPIPS (Zhang et al., CVPR 2018), version 0.1 on VGG16, without torchvision.

The backbone is torchvision's ImageNet VGG16 from the model hub, and the linear layers come with torchmetrics."""

import pickletools
from functools import cache
from importlib.metadata import distribution

import numpy as np
import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from torch import Tensor

from ..formats.errors import PanoLessError

BACKBONE = "timm/vgg16.tv_in1k"
BACKBONE_REVISION = "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f"  # pinned, so that scores are reproducible
LINEAR_LAYERS = "torchmetrics/functional/image/lpips_models/vgg.pth"
BLOCKS = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))  # the convolutions' places in VGG16's features
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_DEVIATION = (0.229, 0.224, 0.225)


@cache
def load_weights() -> dict[str, Tensor]:
    """Downloads 530 MB into the model hub's cache on first use."""
    try:
        path = hf_hub_download(BACKBONE, "model.safetensors", revision=BACKBONE_REVISION)
    except Exception as error:  # the hub's client raises its HTTP library's errors as well as its own
        raise PanoLessError(f"Cannot download {BACKBONE} for LPIPS: {' '.join(str(error).split())[:200]}") from error
    with safe_open(path, "pt") as file:
        weights = {name: file.get_tensor(name) for name in list(file.keys()) if name.startswith("features.")}
    return weights | _linear_layers()


def _linear_layers() -> dict[str, Tensor]:
    """The file has torch's old format, which torch reads only by running its pickles. This parses them instead.

    Five pickles come first: three of headers, the tensors with their storages' keys, and the keys in file order.
    Each storage follows, as a 64-bit count and that many floats."""
    with open(str(distribution("torchmetrics").locate_file(LINEAR_LAYERS)), "rb") as file:
        *_, tensors, keys = ([word for _, word, _ in pickletools.genops(file)] for _ in range(5))
        storages = {key: file.read(4 * int.from_bytes(file.read(8), "little")) for key in keys if isinstance(key, str)}
    layers = (torch.tensor(np.frombuffer(storages[word], "<f4")) for word in tensors if word in storages)
    return {f"lin{block}.model.1.weight": layer.view(1, -1, 1, 1) for block, layer in enumerate(layers)}


@torch.no_grad()
def lpips(image: np.ndarray, truth: np.ndarray, weights: np.ndarray, device: str = "cpu") -> float:
    """Of (H, W, 3) 8-bit images. Each layer's distances are averaged under the (H, W) `weights`."""
    network = {name: tensor.to(device) for name, tensor in load_weights().items()}
    pair = (np.stack([image, truth]) / 255 - IMAGENET_MEAN) / IMAGENET_DEVIATION
    features = torch.tensor(pair, dtype=torch.float32, device=device).permute(0, 3, 1, 2)
    shares = features.new_tensor(weights)[None, None]
    total = 0.0
    for block, layers in enumerate(BLOCKS):
        features = F.max_pool2d(features, 2) if block else features
        for layer in layers:
            kernel = network[f"features.{layer}.weight"]
            bias = network[f"features.{layer}.bias"]
            features = F.conv2d(features, kernel, bias, padding=1).relu_()
        first, second = F.normalize(features, eps=1e-10).chunk(2)
        distances = F.conv2d((first - second).square_(), network[f"lin{block}.model.1.weight"])
        coarse = F.adaptive_avg_pool2d(shares, (distances.shape[2], distances.shape[3]))
        total += float((distances * coarse).sum() / coarse.sum())
    return total
