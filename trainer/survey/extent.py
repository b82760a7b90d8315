"""How far the ground extends at each azimuth, and how far away the shell is."""

from dataclasses import dataclass

import numpy as np

from ...formats.sphere import unit
from ...parallel import each
from ..model import cubemap
from ..model.footprints import tangents
from ..model.hits import Hits
from ..model.surroundings import GROUND, HIDDEN, PROP, SHELL, Surroundings
from .labelling import around_ring
from .sweep import Sightlines, Trial

AZIMUTHS = 180
STEP, STEPS = 0.005, 160  # of the inverse depth of the edge
PENALTIES = (0.3, 30.0)  # for one such step between neighbouring azimuths, and for a jump
FEW = 2.0  # rays at which a cell's evidence counts half
LIKENESS = 0.3  # weight of a ray's colour beside its parallax, of which an edge along the camera's path has none
COLOUR_BINS = (8, 8, 8)
LOW = 0.2  # slope above the horizon, up to which the shell's colours could be taken for the ground's
SHELLS = np.linspace(0, 0.2, 11)  # inverse depths that are tried
VOTERS = 4  # cells along a cube face


@dataclass(frozen=True)
class Edge:
    plane: np.ndarray
    inverse_depths: np.ndarray  # (AZIMUTHS,)

    def encloses(self, directions: np.ndarray) -> np.ndarray:
        return directions @ self.plane.astype(np.float32) > self.inverse_depths[_azimuths(self.plane, directions)]


def find_edge(
    plane: np.ndarray, lines: Sightlines, ends: Hits, shell: Trial, ground: Trial, weights: np.ndarray
) -> Edge:
    """Within it, the rays that cross the plane fit the ground better than the shell."""
    parallax = shell.support * ground.support * (ground.surprise - shell.surprise)
    losses = weights * (parallax + LIKENESS * _unlikeness(plane, lines.colours, ends, weights))
    rows = np.flatnonzero(ground.inverse_depth > 0)
    steps = (ground.inverse_depth[rows] / STEP).astype(int).clip(max=STEPS - 1)
    cells = _azimuths(plane, ground.direction[rows]) * STEPS + steps
    loss, count = (np.bincount(cells, one[rows], AZIMUTHS * STEPS).reshape(AZIMUTHS, -1) for one in (losses, weights))
    costs = np.cumsum((loss / (count + FEW))[:, ::-1], 1)[:, ::-1]
    return Edge(plane, STEP * around_ring(costs, *PENALTIES).argmin(1))


def shell_depth(around: Surroundings, lines: Sightlines, size: int) -> float:
    """The inverse depth of the sphere that best explains the rays that miss the ground. Each part of it has one vote,
    or props before the camera would decide."""
    weights = lines.weights(size) * (lines.ends(around).layer % HIDDEN == SHELL)
    trials = each(lambda level: lines.tried(around, PROP, weights, size, level), SHELLS)
    counted = weights * np.min([trial.support for trial in trials], 0)
    cells = cubemap.cell_of(lines.rays, VOTERS)
    costs = np.array([np.bincount(cells, counted * trial.surprise) for trial in trials])
    votes = np.ptp(costs / (np.bincount(cells, counted) + 100), axis=0).clip(1e-9, 0.3)
    return float(np.quantile(SHELLS[costs.argmin(0)], 0.4, weights=votes, method="inverted_cdf"))


def _azimuths(plane: np.ndarray, directions: np.ndarray) -> np.ndarray:
    first, second = (directions @ np.float32(axis) for axis in tangents(unit(plane)))
    return np.floor(np.arctan2(second, first) * (AZIMUTHS / 2 / np.pi)).astype(int) % AZIMUTHS


def _unlikeness(plane: np.ndarray, colours: np.ndarray, ends: Hits, weights: np.ndarray) -> np.ndarray:
    """-1 for a colour that only the ground has so far, and 1 for one that only the shell has near the horizon."""
    red, green, blue = colours.T
    features = 2 * green, 8 * (red - green) + 4, 8 * (blue - green) + 4
    bins = np.ravel_multi_index([one.astype(int) for one in features], COLOUR_BINS, mode="clip")
    kinds = ends.layer == GROUND, (ends.layer == SHELL) & (ends.direction @ unit(plane) > -LOW)
    near, far = (np.bincount(bins, weights * kind) / (weights @ kind + 1) for kind in kinds)
    return ((far - near) / (far + near + 1e-4))[bins]
