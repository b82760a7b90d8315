"""The training loop, and the visibility that it accumulates (section 3.6)."""

import json
import math
from collections import defaultdict
from dataclasses import asdict, replace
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
from .population import Population, adam, random_surfels
from .recipe import Recipe
from .roughness import RoughSurfels

MAP_START = 5.0  # logits start uniform within this of zero, as published; a short schedule starts nearer
EXTENT_MARGIN = 1.1  # the cameras' extent over their greatest distance from their mean, as in 3D Gaussian splatting
FULL_VISIBILITY = 0.9  # the quantile of the logarithmic counts that is shown as 1, as published
REPORT_EVERY = 25  # steps; a few seconds on a CPU
PREVIEW_EVERY = 100  # steps; a preview copies the map from the device
CACHED_BYTES = 2 << 30  # of training images kept on the device


class Views:
    """The frames as whole images on the device."""

    def __init__(self, frames: list[Frame], device: str) -> None:
        self.frames = frames
        self.cameras = [frame.whole_camera for frame in frames]
        poses = np.array([np.column_stack([camera.axes, camera.position]) for camera in self.cameras], np.float32)
        self.poses = torch.from_numpy(poses).to(device)
        self.image = lru_cache(CACHED_BYTES // (16 * math.prod(map(int, frames[0].window[2:]))))(self._image)
        self._pixels = cache(lambda count: torch.arange(count, device=device) + 0.5)

    def _image(self, view: int) -> Tensor:
        frame = self.frames[view]
        left, top, width, height = frame.window
        image = np.zeros((4, height, width), np.float32)
        part = image[:, top : top + len(frame.mask), left : left + frame.mask.shape[1]]
        part[3] = frame.mask / np.float32(255)
        part[:3] = np.moveaxis(frame.linear() / frame.exposure, -1, 0).clip(0, 1) * part[3]
        return torch.from_numpy(image).to(self.poses.device)

    def rays(self, view: int, rows: slice, columns: slice) -> Tensor:
        camera = self.cameras[view]
        right, down, forward, _ = self.poses[view].T[..., None, None]
        x = (self._pixels(camera.width)[columns] - camera.centre[0]) / camera.focal[0]
        y = (self._pixels(camera.height)[rows] - camera.centre[1]) / camera.focal[1]
        return (forward + x * right) + y[:, None] * down


class Training:
    """What a run has learned so far. Every random choice comes from `rng`."""

    def __init__(self, frames: list[Frame], recipe: Recipe, device: str, rng: np.random.Generator) -> None:
        self.views = Views(frames, device)
        self.recipe = recipe
        self.rng = rng
        self.steps_done = 0
        eyes = np.array([camera.position for camera in self.views.cameras])
        extent = EXTENT_MARGIN * float(np.linalg.norm(eyes - eyes.mean(0), axis=1).max())
        surfels = random_surfels(recipe.points, rng).to(device)
        self.population = Population(RoughSurfels.of(surfels) if recipe.learns_roughness else surfels, recipe, extent)
        self.owners = torch.from_numpy(cubemap.owners(recipe.map_size)).long().to(device)
        logits = rng.uniform(-MAP_START, MAP_START, (3, len(self.owners))) / recipe.haste
        self.logits = surfels.positions.new_tensor(logits).requires_grad_()
        self.optimiser = adam([self.logits], recipe.rates["map"])
        self.counts = self.logits.new_zeros(len(self.owners))
        self.silhouette_weights = self.logits.new_tensor([0, recipe.silhouette_weight])
        self.backgrounds = self.logits.new_tensor(rng.random((recipe.steps + 1, 3, 1, 1)))
        self.order = np.ravel([rng.permutation(len(frames)) for _ in range(recipe.steps // len(frames) + 1)]).tolist()

    def step(self) -> None:
        """Learn from one view."""
        step = self.steps_done + 1
        view = self.order[step]
        camera = self.views.cameras[view]
        pose = self.views.poses[view]
        image = self.views.image(view)
        surfels = self.population.surfels
        buffers = surfels.rasterised(objective.surfel_features(surfels, pose[:, 3]), camera)
        # Finding the window would make a GPU's host wait for the rasteriser.
        window = np.s_[:, :] if image.is_cuda else objective.busy_window(buffers.alpha.detach() + image[3])
        buffers = buffers.cropped(*window)
        target = objective.Target(image[:, *window], self.views.rays(view, *window), self.backgrounds[step])
        strip = self.logits.index_select(1, self.owners).view(3, -1, self.recipe.map_size + 1)
        silhouette = self.silhouette_weights[int(step < self.recipe.silhouette_until)]
        loss, nodes = objective.loss(buffers, strip, target, self.recipe, silhouette)
        (loss * (nodes.numel() / (camera.width * camera.height))).backward()
        self.optimiser.step()
        self.optimiser.zero_grad()
        alpha = buffers.alpha.detach().flatten()
        self.counts.index_add_(0, nodes.flatten(), alpha * (alpha > self.recipe.visible_alpha))
        self.population.step(step, camera, pose, buffers.in_view, self.rng)
        self.steps_done = step

    def atlas(self) -> np.ndarray:
        nodes = objective.radiance(self.logits.detach()[:, self.owners]).T.contiguous().cpu().numpy()
        return np.pad(nodes, ((0, 0), (0, 1)), constant_values=1).reshape(cubemap.shape(self.recipe.map_size))

    def state(self) -> State:
        """All that a step changes."""
        tensors = self.population.surfels.tensors() | {"pulls": self.population.gradients}
        tensors |= {"map": self.logits, "counts": self.counts}
        for owner, optimiser in self._optimisers().items():
            for index, moments in optimiser.state_dict()["state"].items():
                tensors |= {f"{owner}.{index}.{name}": moment for name, moment in moments.items()}
        arrays = {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}
        records = {"rng": self.rng.bit_generator.state, "recipe": asdict(self.recipe)}
        return arrays | {"step": np.array(self.steps_done)} | {n: np.array(json.dumps(r)) for n, r in records.items()}

    def restore(self, state: State) -> None:
        """Continue from the `state` of a run that began as this one did."""
        self.steps_done = int(state["step"])
        self.rng.bit_generator.state = json.loads(str(state["rng"]))
        stored = self.logits.new_tensor
        tensors = {name: stored(state[name]) for name in self.population.surfels.tensors()}
        self.population = Population(replace(self.population.surfels, **tensors), self.recipe, self.population.extent)
        self.population.gradients = stored(state["pulls"])
        self.counts = stored(state["counts"])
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
    recipe = recipe.for_width(frames[0].whole_camera.width)
    if not (state := checkpoint.load()):
        recipe = recipe.hastened()
    elif "recipe" in state:
        recipe = Recipe(**json.loads(str(state["recipe"])))
    else:  # the first release did not store it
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
            progress.advance(step / recipe.steps, training.atlas() if step % PREVIEW_EVERY == 0 else None)
    visibility = _visibility(training.counts.cpu().numpy(), recipe.map_size)
    return training.population.surfels.to("cpu"), training.atlas(), visibility


def _visibility(counts: np.ndarray, size: int) -> np.ndarray:
    evidence = np.log1p(cubemap.weld(counts.reshape(6, size + 1, size + 1, 1)))
    return (evidence / max(np.quantile(evidence, FULL_VISIBILITY), 1.0)).clip(0, 1).repeat(4, -1).astype(np.float32)
