"""The training loop, and the visibility that it accumulates (section 3.6)."""

import json
import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import cache, lru_cache

import numpy as np
import torch
from torch import Tensor

from ...formats.triton import without_triton
from ..capture.frame import Frame
from ..model import cubemap
from ..model.surfels import Surfels
from ..output.progress import Progress
from . import objective
from .checkpoint import Checkpoint, State
from .population import Population, random_surfels
from .recipe import Recipe
from .roughness import RoughSurfels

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

    def rays(self, view: int, rows: slice, columns: slice) -> Tensor:
        camera, (right, down, forward, _) = self.cameras[view], self.poses[view].T[..., None, None]
        x = (self._pixels(camera.width)[columns] - camera.centre[0]) / camera.focal[0]
        y = (self._pixels(camera.height)[rows] - camera.centre[1]) / camera.focal[1]
        return (forward + x * right) + y[:, None] * down


class Training:
    """What a run has learned so far. Every random choice comes from `rng`."""

    def __init__(self, frames: list[Frame], recipe: Recipe, device: str, rng: np.random.Generator) -> None:
        self.views, self.recipe, self.rng, self.steps_done = Views(frames, device), recipe, rng, 0
        eyes = np.array([camera.position for camera in self.views.cameras])
        extent = 1.1 * float(np.linalg.norm(eyes - eyes.mean(0), axis=1).max())
        surfels = random_surfels(recipe.points, rng).to(device)
        self.population = Population(RoughSurfels.of(surfels) if recipe.learns_roughness else surfels, recipe, extent)
        self.owners = torch.from_numpy(cubemap.owners(recipe.map_size)).long().to(device)
        self.logits = surfels.positions.new_tensor(rng.uniform(-MAP_START, MAP_START, (3, len(self.owners))))
        self.optimiser = torch.optim.Adam([self.logits.requires_grad_()], recipe.rates["map"], eps=1e-15, fused=True)
        self.counts = self.logits.new_zeros(len(self.owners))
        self.silhouette_weights = self.logits.new_tensor([0, recipe.silhouette_weight])
        self.backgrounds = self.logits.new_tensor(rng.random((recipe.steps + 1, 3, 1, 1)))
        epochs = range(recipe.steps // len(frames) + 1)
        self.order = np.concatenate([rng.permutation(len(frames)) for _ in epochs]).tolist()

    def step(self) -> None:
        """Learn from one view."""
        step, recipe, views, surfels = self.steps_done + 1, self.recipe, self.views, self.population.surfels
        view = self.order[step]
        camera, pose = views.cameras[view], views.poses[view]
        buffers = surfels.rasterised(objective.surfel_features(surfels, pose[:, 3]), camera)
        image = views.image(view)
        window = objective.busy_window(buffers.alpha.detach() + image[3])
        buffers, share = buffers.cropped(*window), image[3][window].numel() / image[3].numel()
        target = objective.Target(image[:, *window], views.rays(view, *window), self.backgrounds[step])
        strip = self.logits.index_select(1, self.owners).view(3, -1, recipe.map_size + 1)
        silhouette = self.silhouette_weights[int(step < recipe.silhouette_until)]
        loss, nodes = objective.loss(buffers, strip, target, recipe, silhouette)
        (share * loss).backward()
        self.optimiser.step()
        self.optimiser.zero_grad()
        alpha = buffers.alpha.detach().flatten()
        self.counts.index_add_(0, nodes.flatten(), alpha * (alpha > recipe.visible_alpha))
        self.population.step(step, camera, pose, buffers.in_view, self.rng)
        self.steps_done = step

    def atlas(self) -> np.ndarray:
        nodes = objective.radiance(self.logits.detach()[:, self.owners]).T.contiguous().cpu().numpy()
        return np.pad(nodes, ((0, 0), (0, 1)), constant_values=1).reshape(cubemap.shape(self.recipe.map_size))

    def state(self) -> State:
        """All that a step changes."""
        tensors = self.population.surfels.tensors() | {"pulls": self.population.pulls}
        tensors |= {"map": self.logits, "counts": self.counts}
        for owner, optimiser in self._optimisers().items():
            for index, moments in optimiser.state_dict()["state"].items():
                tensors |= {f"{owner}.{index}.{name}": moment for name, moment in moments.items()}
        arrays = {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}
        return arrays | {"step": np.array(self.steps_done), "rng": np.array(json.dumps(self.rng.bit_generator.state))}

    def restore(self, state: State) -> None:
        """Continue from the `state` of a run that began as this one did."""
        self.steps_done, self.rng.bit_generator.state = int(state["step"]), json.loads(str(state["rng"]))
        stored, old = self.logits.new_tensor, self.population
        surfels = replace(old.surfels, **{name: stored(state[name]) for name in old.surfels.tensors()})
        self.population = Population(surfels, self.recipe, old.extent)
        self.population.pulls, self.counts = stored(state["pulls"]), stored(state["counts"])
        self.logits.detach().copy_(stored(state["map"]))
        for owner, optimiser in self._optimisers().items():
            moments = defaultdict[int, dict[str, Tensor]](dict)
            for key in filter(lambda key: key.startswith(owner + "."), state):
                _, index, name = key.split(".")
                moments[int(index)][name] = stored(state[key])
            optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})

    def _optimisers(self) -> dict[str, torch.optim.Optimizer]:
        return {"surfel_adam": self.population.optimiser, "map_adam": self.optimiser}


def train(
    frames: list[Frame], recipe: Recipe, device: str, seed: int, progress: Progress, checkpoint: Checkpoint
) -> tuple[Surfels, np.ndarray, np.ndarray]:
    """The surfels, the map's atlas, and an atlas of its visibility."""
    recipe, state = recipe.for_width(frames[0].whole_camera.width), checkpoint.load()
    if state:
        recipe = replace(recipe, map_size=math.isqrt(len(state["counts"]) // 6) - 1)
    with without_triton():  # the first optimiser imports torch's compiler
        training = Training(frames, recipe, device, np.random.default_rng(seed))
    if state:
        training.restore(state)
        progress.timings["interrupted"] = round(checkpoint.earlier_seconds, 2)
        progress.note(f"Resuming from step {training.steps_done} of {recipe.steps}.")
    for step in range(training.steps_done + 1, recipe.steps + 1):
        training.step()
        if checkpoint.is_due:
            checkpoint.save(training.state())
        if step % REPORT_EVERY == 0:
            progress.advance(step / recipe.steps, training.atlas() if step % (4 * REPORT_EVERY) == 0 else None)
    visibility = _visibility(training.counts.cpu().numpy(), recipe.map_size)
    return training.population.surfels.to("cpu"), training.atlas(), visibility


def _visibility(counts: np.ndarray, size: int) -> np.ndarray:
    evidence = np.log1p(cubemap.weld(counts.reshape(6, size + 1, size + 1, 1)))
    return (evidence / max(np.quantile(evidence, 0.9), 1.0)).clip(0, 1).repeat(4, -1).astype(np.float32)
