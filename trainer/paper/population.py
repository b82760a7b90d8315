"""The surfels under training: their optimiser, and adaptive density control."""

import math
from dataclasses import replace

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from ...formats.camera import Camera
from ..model.surfels import Surfels
from .recipe import Recipe

START_REACH = 1.3  # half the side of the cube of random points, in object radii
START_OPACITY, START_ALBEDO = 0.1, 0.2
LEAST_ALBEDO = 1e-6
RESET_OPACITY = 0.01
SPLIT_SHRINK = 1.6
PROPAGATED_OPACITY, PROPAGATED_GROWTH = 0.9, 1.5
MAX_SURFELS = 2_000_000  # growth stops here


def _logit(probability: float) -> float:
    return math.log(probability / (1 - probability))


def random_surfels(count: int, rng: np.random.Generator) -> Surfels:
    positions, ones = rng.uniform(-START_REACH, START_REACH, (count, 3)), np.ones((count, 3))
    gaps = np.sqrt(np.square(KDTree(positions).query(positions, [2, 3, 4])[0]).mean(1, keepdims=True))
    opacity_logits, log_scales = ones[:, :1] * _logit(START_OPACITY), ones[:, :2] * np.log(gaps)
    arrays = positions, opacity_logits, log_scales, rng.normal(size=(count, 4)), START_ALBEDO * ones, ones, 0 * ones
    return Surfels(*(torch.tensor(array, dtype=torch.float32) for array in arrays))


class Population:
    def __init__(self, surfels: Surfels, recipe: Recipe, extent: float) -> None:
        self.recipe, self.extent, self.surfels = recipe, extent, surfels
        rates = {"positions": 0.0} | {name: rate for name, rate in recipe.rates.items() if name != "map"}
        groups = [
            {"params": [getattr(surfels, n).requires_grad_()], "lr": rate, "name": n} for n, rate in rates.items()
        ]
        self.optimiser = torch.optim.Adam(groups, eps=1e-15, fused=True)
        self.pulls = surfels.positions.new_zeros(2, len(surfels))  # summed screen-space gradient, and views counted

    @torch.no_grad()
    def step(self, step: int, camera: Camera, pose: Tensor, in_view: Tensor, rng: np.random.Generator) -> None:
        """Follow the gradients from one view, whose (3, 4) `pose` is its axes and position, and keep the schedule."""
        recipe, adapting = self.recipe, step < self.recipe.densify_until
        if adapting:
            self._record_pull(camera, pose, in_view)
        self.optimiser.param_groups[0]["lr"] = recipe.position_rate(step) * self.extent
        self._descend()
        if adapting and step > recipe.densify_from and step % recipe.densify_every == 0:
            self.densify(rng, prune_large=step > recipe.reset_every)
        if adapting and step % recipe.reset_every == 0:
            self.reset_opacity()
        elif adapting and step >= recipe.propagate_from and step % recipe.propagate_every == 0:
            self.propagate_normals()

    def _descend(self) -> None:
        """The albedo moves by its logarithm. Were it quicker, it would take the highlights before the map did."""
        albedo = self.surfels.diffuse
        assert albedo.grad is not None
        albedo.grad.mul_(albedo.clamp_(min=LEAST_ALBEDO))
        albedo.log_()
        self.optimiser.step()
        self.optimiser.zero_grad()
        albedo.exp_()

    def _record_pull(self, camera: Camera, pose: Tensor, in_view: Tensor) -> None:
        positions = self.surfels.positions
        assert positions.grad is not None
        depths = (positions - pose[:, 3]) @ pose[:, 2]
        self.pulls[0] += (positions.grad @ pose[:, :2]).norm(dim=1) * depths * (0.5 * camera.width / camera.focal[0])
        self.pulls[1] += in_view

    @torch.no_grad()
    def densify(self, rng: np.random.Generator, prune_large: bool) -> None:
        """Clone small surfels and split large ones where the image pulls hard; drop faint and huge ones."""
        recipe, surfels = self.recipe, self.surfels
        sizes = surfels.log_scales.amax(1).exp() / self.extent
        kept = surfels.opacity_logits[:, 0] >= _logit(recipe.prune_below)
        kept &= sizes < (recipe.prune_above if prune_large else math.inf)
        if not kept.any():
            return
        pulled = kept & (self.pulls[0] > recipe.densify_gradient * self.pulls[1]) & (len(surfels) < MAX_SURFELS)
        split = pulled & (sizes > recipe.split_above)
        survivors, clones, parents = (mask.nonzero()[:, 0] for mask in (kept & ~split, pulled & ~split, split))
        self._select(torch.cat([survivors, clones, parents, parents]), len(survivors))
        halves = slice(len(survivors) + len(clones), None)
        scales = self.surfels.log_scales[halves].exp()
        offsets = scales * torch.from_numpy(rng.normal(size=scales.shape)).to(scales)
        self.surfels.positions[halves] += (offsets[..., None] * self.surfels.axes()[halves, :2]).sum(1)
        self.surfels.log_scales[halves] -= math.log(SPLIT_SHRINK)

    @torch.no_grad()
    def reset_opacity(self) -> None:
        self._forget(self.surfels.opacity_logits.clamp_(max=_logit(RESET_OPACITY)))

    @torch.no_grad()
    def propagate_normals(self) -> None:
        """Large, opaque surfels share pixels with their neighbours, so a good normal spreads to them."""
        self._forget(self.surfels.opacity_logits.clamp_(min=_logit(PROPAGATED_OPACITY)))
        self._forget(self.surfels.log_scales.add_(math.log(PROPAGATED_GROWTH)))

    def _forget(self, parameter: Tensor) -> None:
        for moment in self.optimiser.state[parameter].values():
            if moment.dim():
                moment.zero_()

    def _select(self, rows: Tensor, old: int) -> None:
        """Keep these rows. All but the first `old` are new surfels, and start without momentum."""
        self.surfels = replace(self.surfels, **{name: tensor[rows] for name, tensor in self.surfels.tensors().items()})
        for group in self.optimiser.param_groups:
            state = self.optimiser.state.pop(group["params"][0], {})
            for name in state.keys() - {"step"}:
                state[name] = state[name][rows]
                state[name][old:] = 0
            group["params"] = [getattr(self.surfels, group["name"]).requires_grad_()]
            self.optimiser.state[group["params"][0]] = state
        self.pulls = self.pulls.new_zeros(2, len(rows))
