"""Which directions were seen sharply enough, by views that agree."""

from dataclasses import dataclass, replace

import numpy as np

from ...parallel import each
from ..fuse.radiance import Solution
from ..fuse.reflections import Reflections
from ..model import cubemap
from ..model.surroundings import Surroundings

SHARP = np.radians(3.2)  # footprint at which a pixel counts half
ENOUGH = 0.35  # sharp pixels per square degree at which a direction is as likely wrong as right
TOLERATED_ERROR = 0.12  # root-mean-square disagreement, as (a - b) / (a + b), at which the same is so
DENSE = 1.0  # pixels to a texel
DIM = 0.05  # of the usual exposure; a darker frame shows little but highlights
COARSENING = 8  # of the map; disagreement is judged twice as coarsely again
SAMPLED = 2_000_000  # pixels are enough to count by
EDGE_ERRORS = np.radians([2.2, 3.6])  # how far inside and outside a prop's outline its true one may lie
DISPUTED = 0.1  # share of the seen directions above which their disagreement is worth a warning


@dataclass(frozen=True)
class Trust:
    """Atlases of the map's size, from 0 to 1 in every channel."""

    reached: np.ndarray  # by any pixel at all
    dense: np.ndarray  # by enough pixels for the map's size
    visibility: np.ndarray
    clipped: np.ndarray  # where the map is only a lower bound
    disputed: float  # share of the sharply seen solid angle that the views disagree about

    @property
    def complaint(self) -> str | None:
        cause = f"The views disagree about {self.disputed:.0%} of what they show, which is not trusted."
        return f"{cause} Something may have moved, or be near the object." if self.disputed > DISPUTED else None

    def enlarged(self, size: int) -> Trust:
        masks: dict = {name: cubemap.enlarged(mask, size) for name, mask in vars(self).items() if np.ndim(mask)}
        return replace(self, **masks)


def _soft_step(ratio: np.ndarray, power: int) -> np.ndarray:
    return 1 - 1 / (1 + np.minimum(ratio, 1e4) ** power)


def assess(views: list[Reflections], solution: Solution) -> Trust:
    full = solution.atlas.shape[1] - 1
    size = max(full // COARSENING, 32)
    skip = 1 + sum(len(view.weight) for view in views) // SAMPLED

    def tallies(index: int) -> tuple[np.ndarray, ...]:
        view = views[index]
        some = slice(index % skip, None, skip)
        sharp = (1 - _soft_step(view.footprint[some] / np.float32(SHARP), 6)) * solution.reliability[index][some]
        lit = np.float32(min(view.gain / DIM, 1))
        weight = solution.weights[index][some] * lit
        columns = sharp * lit, weight**2, weight * solution.errors[index][some] ** 2, weight
        return view.direction[some], np.stack(columns, 1)

    directions, counts = each(np.concatenate, zip(*each(tallies, range(len(views))), strict=True))
    sums = cubemap.scatter(directions, counts, size)
    counted = np.stack([sums[..., 0], sums[..., 3] ** 2 / (sums[..., 1] + 1e-30)], -1)  # sharp pixels; effective pixels
    thinning = skip * np.average([view.stride**2 for view in views], weights=[len(view.weight) for view in views])
    densities = counted * thinning / (cubemap.node_solid_angles(size)[..., None] * np.degrees(1) ** 2)
    errors = cubemap.halved(sums)
    errors = np.sqrt(cubemap.doubled(cubemap.smooth_mean(errors, 1e-3 * float(errors[..., 3].mean()) + 1e-20))[..., 2])
    covered = _soft_step(densities[..., 0] / ENOUGH, 2)
    agreed = 1 - _soft_step(errors / TOLERATED_ERROR, 4)
    area = covered * cubemap.node_solid_angles(size)
    disputed = float((area * (1 - agreed)).sum() / (area.sum() + 1e-12))
    reached = _soft_step(densities[..., 1] / (0.2 * ENOUGH), 2)
    dense = _soft_step(densities[..., 1] * np.degrees(1.5 / full) ** 2 / DENSE, 4)
    reached, dense, visibility = np.array([reached, dense, covered * agreed], np.float32)[..., None].repeat(4, -1)
    return Trust(reached, dense, visibility, _clipped(views, solution), disputed).enlarged(full)


def clear_of_edges(around: Surroundings, size: int) -> np.ndarray | float:
    """0 along the props' outlines, and 1 elsewhere. The views agree there even if the outline is off, since each
    shows a little of both sides."""
    if not around.reach[0]:
        return 1.0
    outside = cubemap.dilated((around.layout <= 0).astype(np.float32), EDGE_ERRORS[0])
    clear = 1 - outside * (cubemap.dilated(around.layout, EDGE_ERRORS[1]) > 0)
    return cubemap.sample(clear[..., None].repeat(4, -1), cubemap.node_directions(size))


def _clipped(views: list[Reflections], solution: Solution) -> np.ndarray:
    """Where the map is at least as bright as the darkest frame could record."""
    ceiling = max(view.ceiling for view in views)
    over = solution.atlas[..., :3].max(-1, keepdims=True) / np.float32(ceiling)
    return ((over - 0.95) / 0.05).clip(0, 1).repeat(4, -1)
