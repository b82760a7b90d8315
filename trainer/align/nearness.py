"""The walls' nearness as unknowns of Align. They stay infinitely far unless the reflections insist."""

from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np
import scipy.sparse

from ..model import cubemap
from ..model import surroundings as walls
from ..model.poses import LEAST_SHARED_DOUBT, shared_doubt

NODES, NODE_OF = np.unique(cubemap.owners(walls.SIZE), return_inverse=True)  # a node that faces share counts once
MOST_DOUBT = 0.1
SLOPE = 0.15  # of the doubt: how much the nearness may differ from one node to the next
FARTHEST = 0.002  # further walls shift no reflection by more than a texel
LIMITS = (-0.05, 0.9)  # a little beyond infinity, so that errors there cancel


@cache
def _unevenness() -> np.ndarray:
    """The summed squares of the differences between neighbouring nodes, as a matrix."""
    grid = NODE_OF.reshape(walls.FAR.shape[:3])
    eye = scipy.sparse.eye_array(len(NODES), format="csr")
    steps = (eye[g[:, 1:].ravel()] - eye[g[:, :-1].ravel()] for g in (grid, grid.swapaxes(1, 2)))
    return np.sum([(step.T @ step).toarray() for step in steps], 0)


@dataclass(frozen=True)
class Nearness:
    values: np.ndarray = field(default_factory=lambda: np.zeros(len(NODES)))
    doubt: float = LEAST_SHARED_DOUBT  # of their mean

    @cached_property
    def atlas(self) -> np.ndarray:
        return self.values.astype(np.float32)[NODE_OF].repeat(4).reshape(walls.FAR.shape)

    @property
    def precision(self) -> np.ndarray:
        """The prior: their mean is near zero, and neighbours are alike."""
        return (len(NODES) ** -2.0 + _unevenness() / SLOPE**2) / self.doubt**2

    def settled(self) -> Nearness:
        """Infinitely far, unless they were let go."""
        return self if self.values.mean() > max(self.doubt / 2, FARTHEST) else Nearness()

    def updated(self, change: np.ndarray, variance: float) -> Nearness:
        values = (self.values + change).clip(*LIMITS)
        doubt = shared_doubt(max(float(values.mean()), 0), self.doubt, variance)
        return Nearness(values, min(doubt, MOST_DOUBT))


def wall_jacobian(directions: np.ndarray, per_nearness: np.ndarray) -> scipy.sparse.csr_array:
    """From every row's slope with the nearness; the last rows end in these `directions`, and the others nowhere."""
    shares, first = cubemap.interpolation_matrix(directions, walls.SIZE), len(per_nearness) - len(directions)
    parts = shares.data * per_nearness[first:].repeat(4), NODE_OF[shares.indices], np.pad(shares.indptr, (first, 0))
    return scipy.sparse.csr_array(parts, shape=(len(per_nearness), len(NODES)))
