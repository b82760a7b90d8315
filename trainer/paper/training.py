"""The training loop, and the visibility that it accumulates (section 3.6)."""

from collections.abc import Callable
from functools import cache, lru_cache

import numpy as np
import torch
from torch import Tensor

from .. import cubemap
from ..capture import Frame
from ..progress import Progress
from ..surfels import Surfels
from . import objective
from .population import Population, random_surfels
from .recipe import Recipe

MAP_START = 5.0  # logits start uniform within this of zero
REPORT_EVERY = 25  # steps
CACHED_BYTES = 2 << 30  # of training images kept on the device


class Views:
    """The frames as whole images on the device."""

    def __init__(self, frames: list[Frame], device: str) -> None:
        self.frames, self.device, self.cameras = frames, device, [frame.whole_camera for frame in frames]
        poses = np.array([np.column_stack([camera.axes, camera.position]) for camera in self.cameras], np.float32)
        self.poses = torch.from_numpy(poses).to(device)
        self.image: Callable[[int], Tensor] = lru_cache(CACHED_BYTES // (16 * np.prod(frames[0].window[2:])).item())(
            self._image
        )
        self._pixels = cache(lambda count: torch.arange(count, device=device) + 0.5)

    def _image(self, view: int) -> Tensor:
        frame = self.frames[view]
        left, top, width, height = frame.window
        alpha, image = frame.mask / np.float32(255), np.zeros((4, height, width), np.float32)
        part = image[:, top : top + len(alpha), left : left + alpha.shape[1]]
        part[:3], part[3] = np.moveaxis(frame.linear() / frame.exposure, -1, 0).clip(0, 1) * alpha, alpha
        return torch.from_numpy(image).to(self.device)

    def rays(self, view: int) -> Tensor:
        camera, (right, down, forward, _) = self.cameras[view], self.poses[view].T[..., None, None]
        x = (self._pixels(camera.width) - camera.centre[0]) / camera.focal[0]
        y = (self._pixels(camera.height) - camera.centre[1]) / camera.focal[1]
        return (forward + x * right) + y[:, None] * down


def train(
    frames: list[Frame], recipe: Recipe, device: str, rng: np.random.Generator, progress: Progress
) -> tuple[Surfels, np.ndarray, np.ndarray]:
    """The surfels, the map's atlas, and an atlas of its visibility."""
    views, size = Views(frames, device), recipe.map_size
    eyes = np.array([camera.position for camera in views.cameras])
    extent = 1.1 * float(np.linalg.norm(eyes - eyes.mean(0), axis=1).max())
    population = Population(random_surfels(recipe.points, rng).to(device), recipe, extent)
    owners = torch.from_numpy(cubemap.owners(size)).long().to(device)
    logits = torch.tensor(rng.uniform(-MAP_START, MAP_START, (3, len(owners))), dtype=torch.float32, device=device)
    optimiser = torch.optim.Adam([logits.requires_grad_()], recipe.rates["map"], eps=1e-15, fused=True)
    counts, weights = logits.new_zeros(len(owners)), logits.new_tensor([0, recipe.silhouette_weight])
    backgrounds = logits.new_tensor(rng.random((recipe.steps + 1, 3, 1, 1)))
    order = np.concatenate([rng.permutation(len(frames)) for _ in range(recipe.steps // len(frames) + 1)]).tolist()

    def atlas() -> np.ndarray:
        nodes = objective.radiance(logits.detach()[:, owners]).T.contiguous().cpu().numpy()
        return np.pad(nodes, ((0, 0), (0, 1)), constant_values=1).reshape(cubemap.shape(size))

    for step in range(1, recipe.steps + 1):
        view, surfels = order[step], population.surfels
        camera, pose = views.cameras[view], views.poses[view]
        buffers = surfels.rasterised(objective.surfel_features(surfels, pose[:, 3]), camera)
        target = objective.Target(views.image(view), views.rays(view), backgrounds[step])
        strip = logits.index_select(1, owners).view(3, -1, size + 1)
        loss, nodes = objective.loss(buffers, strip, target, recipe, weights[int(step < recipe.silhouette_until)])
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        alpha = buffers.alpha.detach().flatten()
        counts.index_add_(0, nodes.flatten(), alpha * (alpha > recipe.visible_alpha))
        population.step(step, camera, pose, buffers.in_view, rng)
        if step % REPORT_EVERY == 0:
            progress.advance(step / recipe.steps, atlas)
    return population.surfels.to("cpu"), atlas(), _visibility(counts.cpu().numpy(), size)


def _visibility(counts: np.ndarray, size: int) -> np.ndarray:
    evidence = np.log1p(cubemap.weld(counts.reshape(6, size + 1, size + 1, 1)))
    return (evidence / max(np.quantile(evidence, 0.9), 1.0)).clip(0, 1).repeat(4, -1).astype(np.float32)
