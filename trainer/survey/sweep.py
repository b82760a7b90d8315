"""Rays with the light that they brought, and how well a trial surface explains that light."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..align.agreement import Tone
from ..align.estimate import Observed
from ..compute.jit import kernel
from ..compute.lanes import pack
from ..compute.vectors import along, dot, rejected, row_of, set_row
from ..model import cubemap
from ..model.hits import Hits, cast_past
from ..model.sensor import Rays
from ..model.surroundings import CREW, FAR, GROUND, SHELL, Surroundings, exit_direction, ground_end, shell_end

PARTS = 3  # of the camera's path
SORTED = 16  # cells along a cube face; rays are in their order, so that the maps stay in the cache
ERRORS = (0.015, 0.6)  # of compressed colours: one that is as good as none, and one that is as bad as any
GRAZING = 0.8  # squared sine between a ray and a sphere's radius, beyond which it does not count as meeting it


class Trial(NamedTuple):
    """A row for each ray."""

    direction: np.ndarray  # (N, 3), in the map, of where it ends on the trial surface
    inverse_depth: np.ndarray  # (N,), there; negative if it does not get there
    surprise: np.ndarray  # (N,), the logarithm of its squared difference from the other groups' rays that end there
    support: np.ndarray  # (N,), 0 to 1: how far there are any


@dataclass(frozen=True)
class Sightlines:
    """In groups, each of which is the reflected or the direct rays of one part of the camera's path. A ray is compared
    with the other groups only, since its neighbours agree with it at any distance."""

    origins: np.ndarray  # (N, 3)
    rays: np.ndarray  # (N, 3), unit
    colours: np.ndarray  # (N, 3), compressed
    footprints: np.ndarray  # (N,)
    groups: np.ndarray  # (N,), in order

    @classmethod
    def of(cls, seen: Observed, rim: float) -> Sightlines:
        """Pixels within `rim` of the outline may be background."""
        hits = seen.hits
        groups = seen.views * PARTS // (seen.views.max() + 1) + PARTS * hits.is_direct
        rows = np.flatnonzero((hits.bounce < 0) & (hits.layer != CREW) & (seen.insets > rim + 1))
        keys = groups[rows] * 6 * SORTED**2 + cubemap.cell_of(hits.direction[rows], SORTED)
        colours = Tone.fitted(seen.radiance[::16], float(seen.ceiling.min())).compress(seen.radiance)
        whole = cls(hits.point, hits.leaving, colours, hits.footprint, groups)
        return whole.take(rows[np.argsort(keys.astype(np.uint16), kind="stable")])

    @property
    def is_direct(self) -> np.ndarray:
        return self.groups >= PARTS

    def take(self, rows: np.ndarray) -> Sightlines:
        return Sightlines(*(array.take(rows, 0) for array in vars(self).values()))

    def ends(self, around: Surroundings) -> Hits:
        return cast_past(Rays(self.origins, self.rays, self.rays, self.rays), around)

    def weights(self, size: int) -> np.ndarray:
        return 1 / (1 + (self.footprints * np.float32(size / cubemap.TEXEL)) ** 2)

    def compared(self, directions: np.ndarray, weights: np.ndarray, size: int) -> Trial:
        """Where it is known already in which directions the rays end."""
        return replace(self, rays=directions).tried(FAR, SHELL, weights, size)

    def tried(self, around: Surroundings, layer: int, weights: np.ndarray, size: int, level: float = 0.0) -> Trial:
        """The shell, the unbounded ground, or a prop at the inverse depth `level`. Rays of no weight are skipped."""
        trial = Trial(np.zeros_like(self.rays), *np.zeros((3, len(self.rays)), np.float32))
        starts = np.searchsorted(self.groups, np.arange(2 * PARTS + 1))
        sums = np.zeros((2 * PARTS, *cubemap.shape(size)), np.float32)
        _deposit(around, layer, float(level), self.origins, self.rays, self.colours, weights, starts, trial, sums)
        np.subtract(sums.sum(0), sums, out=sums)
        _compare(self.colours, starts, sums, trial)
        np.log(trial.surprise + np.float32(ERRORS[0] ** 2), out=trial.surprise)
        return trial


@kernel
def _deposit(
    around: Surroundings,
    layer: int,
    level: float,
    origins: np.ndarray,
    rays: np.ndarray,
    colours: np.ndarray,
    weights: np.ndarray,
    starts: np.ndarray,
    trial: Trial,  # out
    sums: np.ndarray,  # out, an atlas for each group
) -> None:
    for group in range(len(sums)):
        own = sums[group]
        for row in range(starts[group], starts[group + 1]):
            trial.inverse_depth[row] = -1
            if not weights[row]:
                continue
            point, ray = row_of(origins, row), row_of(rays, row)
            if layer == SHELL:
                direction, _, reached, _ = shell_end(around.shell, point, ray)
                reached = max(reached, 0.0)
            elif layer == GROUND:
                direction, _, reached, _ = ground_end(around.ground, point, ray)
                reached = reached or -1.0
            else:
                aside = rejected(point, ray)
                direction = exit_direction(point, ray, level)
                reached = level if dot(aside, aside) * level**2 < GRAZING else -1.0
            if reached >= 0:
                trial.inverse_depth[row] = reached
                set_row(trial.direction, row, direction)
                red, green, blue = row_of(colours, row)
                cubemap.deposit(own, direction, pack((red, green, blue, 1.0)) * weights[row])


@kernel
def _compare(colours: np.ndarray, starts: np.ndarray, sums: np.ndarray, trial: Trial) -> None:
    for group in range(len(sums)):
        others = sums[group]
        for row in range(starts[group], starts[group + 1]):
            if trial.inverse_depth[row] >= 0:
                found = cubemap.look_up(others, row_of(trial.direction, row))
                weight = max(cubemap.channel(found, 3), 0.0)
                error = along(row_of(colours, row), cubemap.colour(found), -1 / (weight + 1e-4))
                trial.surprise[row] = min(dot(error, error) / 3, ERRORS[1] ** 2)
                trial.support[row] = weight / (weight + 0.03)
