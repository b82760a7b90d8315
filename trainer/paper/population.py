"""The surfels under training: their optimiser, and adaptive density control."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from scipy.spatial import KDTree
from scipy.special import logit
from torch import Tensor

from ...formats.camera import Camera
from ..model.surfels import Surfels
from .recipe import Recipe

START_REACH = 1.3  # half the side of the cube of random points, in object radii
START_OPACITY = 0.1  # the published start
START_ALBEDO = 0.2  # linear light; the published start
LEAST_ALBEDO = 1e-6  # linear light; keeps the logarithm finite
RESET_OPACITY = 0.01  # as in 3D Gaussian splatting
SPLIT_SHRINK = 1.6  # a split surfel's scale over that of its halves, as in 3D Gaussian splatting
PROPAGATED_OPACITY = 0.9  # as in 3DGS-DR
PROPAGATED_GROWTH = 1.5  # factor on the scales, as in 3DGS-DR
MAX_SURFELS = 2_000_000  # growth stops here, which bounds the memory

adam = partial(torch.optim.Adam, eps=1e-15, fused=True)  # the default epsilon would swamp one surfel's gradient


def random_surfels(count: int, rng: np.random.Generator) -> Surfels:
    positions = rng.uniform(-START_REACH, START_REACH, (count, 3))
    gaps = np.sqrt(np.square(KDTree(positions).query(positions, [2, 3, 4])[0]).mean(1, keepdims=True))
    rotations = rng.normal(size=(count, 4))
    colours = (np.full((count, 3), value) for value in (START_ALBEDO, 1, 0))  # diffuse, reflectance and correction
    arrays = positions, np.full_like(gaps, logit(START_OPACITY)), np.log(gaps).repeat(2, 1), rotations, *colours
    return Surfels(*(torch.tensor(array, dtype=torch.float32) for array in arrays))


class Population:
    def __init__(self, surfels: Surfels, recipe: Recipe, extent: float) -> None:
        self.surfels = surfels
        self.recipe = recipe
        self.extent = extent
        rates = {"positions": 0.0} | {name: rate for name, rate in recipe.rates.items() if name != "map"}
        learned = {name: getattr(surfels, name).requires_grad_() for name in rates}
        self.optimiser = adam([{"params": [learned[name]], "lr": rate, "name": name} for name, rate in rates.items()])
        self.gradients = surfels.positions.new_zeros(2, len(surfels))  # the sum in screen space, and its count of views

    @torch.no_grad()
    def step(self, step: int, camera: Camera, pose: Tensor, in_view: Tensor, rng: np.random.Generator) -> None:
        """Follow the gradients from one view, whose (3, 4) `pose` is its axes and position, and keep the schedule."""
        recipe = self.recipe
        adapting = step < recipe.densify_until
        if adapting:
            self._record_gradient(camera, pose, in_view)
        self.optimiser.param_groups[0]["lr"] = recipe.position_rate(step) * self.extent
        self._descend()
        if adapting and step > recipe.densify_from and step % recipe.densify_every == 0:
            self.densify(rng, prune_large=step > recipe.reset_every)
        if adapting and step % recipe.reset_every == 0:
            self.reset_opacity()
        elif adapting and step >= recipe.propagate_from and step % recipe.propagate_every == 0:
            self.propagate_normals()

    def _descend(self) -> None:
        """The albedo steps by its logarithm. With linear steps it would fit the highlights before the map does."""
        albedo = self.surfels.diffuse
        assert albedo.grad is not None
        albedo.grad.mul_(albedo.clamp_(LEAST_ALBEDO, 1))  # no gradient brings one back from above white
        albedo.log_()
        self.optimiser.step()
        self.optimiser.zero_grad()
        albedo.exp_()

    def _record_gradient(self, camera: Camera, pose: Tensor, in_view: Tensor) -> None:
        positions = self.surfels.positions
        assert positions.grad is not None
        depths = (positions - pose[:, 3]) @ pose[:, 2]
        half_widths = depths * (0.5 * camera.width / camera.focal[0])
        self.gradients[0] += (positions.grad @ pose[:, :2]).norm(dim=1) * half_widths
        self.gradients[1] += in_view

    @torch.no_grad()
    def densify(self, rng: np.random.Generator, prune_large: bool) -> None:
        """Clone small surfels and split large ones where the gradient is high; drop faint and huge ones."""
        recipe = self.recipe
        sizes = self.surfels.log_scales.amax(1).exp() / self.extent
        kept = self.surfels.opacity_logits[:, 0] >= logit(recipe.prune_below)
        kept &= sizes < (recipe.prune_above if prune_large else math.inf)
        if not kept.any():
            return
        grown = kept & (self.gradients[0] > recipe.densify_gradient * self.gradients[1]) & (len(kept) < MAX_SURFELS)
        split = grown & (sizes > recipe.split_above)
        survivors, clones, parents = (mask.nonzero()[:, 0] for mask in (kept & ~split, grown & ~split, split))
        self._select(torch.cat([survivors, clones, parents, parents]), len(survivors))
        halves = slice(len(survivors) + len(clones), None)
        scales = self.surfels.log_scales[halves].exp()
        offsets = scales * torch.from_numpy(rng.normal(size=scales.shape)).to(scales)
        self.surfels.positions[halves] += (offsets[..., None] * self.surfels.axes()[halves, :2]).sum(1)
        self.surfels.log_scales[halves] -= math.log(SPLIT_SHRINK)

    @torch.no_grad()
    def reset_opacity(self) -> None:
        self._forget(self.surfels.opacity_logits.clamp_(max=logit(RESET_OPACITY)))

    @torch.no_grad()
    def propagate_normals(self) -> None:
        """Large, opaque surfels share pixels with their neighbours, so a good normal spreads to them."""
        self._forget(self.surfels.opacity_logits.clamp_(min=logit(PROPAGATED_OPACITY)))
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
        self.gradients = self.gradients.new_zeros(2, len(rows))
