"""The ablation that weights the map by (1 - roughness) squared, as earlier methods do: the paper's section 4.4."""

from dataclasses import dataclass, fields, replace

import torch
from scipy.special import logit
from torch import Tensor

from ..model.surfels import Surfels

START_ROUGHNESS = 0.1  # the paper says only that it is near zero


@dataclass(frozen=True)
class RoughSurfels(Surfels):
    roughness_logits: Tensor  # (N, 1)

    @classmethod
    def of(cls, surfels: Surfels) -> RoughSurfels:
        start = torch.full_like(surfels.opacity_logits, logit(START_ROUGHNESS))
        return cls(**surfels.tensors(), roughness_logits=start)

    def map_weights(self) -> Tensor:
        return (1 - self.roughness_logits.sigmoid()).square()

    def to(self, device: str) -> Surfels:
        """Plain surfels, which draw the same: their reflectance is the weight."""
        plain = Surfels(*(getattr(self, field.name) for field in fields(Surfels)))
        return replace(plain, reflectance=self.map_weights().repeat(1, 3)).to(device)
