"""Blocks of parameters, their priors, and the one rule that decides when a parameter may leave its default."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

HELD_SIGMA = 1e-7  # stands for zero in the preconditioner
SIGMA_CHANGE = 2.0  # the largest factor by which one step changes a prior's sigma


@dataclass(frozen=True)
class Prior:
    """Spike and slab: the parameters are exactly zero unless the data insist, and are Gaussian if they do."""

    sigma: tuple[float, ...] = (np.inf,)  # at first; a block's columns are split evenly among several
    evidence: float = 0.0  # the squared error that they must explain, over the squared error that they leave
    coarsest_map: int = 0  # held until the map's faces are this wide; 0 also solves them from outlines alone
    is_positive: bool = False

    def support(self, explained: Any, unexplained: Any) -> Any:
        """0 until there is enough evidence, rising to 1 at twice as much."""
        return np.clip(2 - 2 * self.evidence * unexplained / (np.maximum(explained, 0) + 1e-30), 0, 1)


@dataclass(frozen=True)
class Block:
    prior: Prior
    value: np.ndarray  # (views, k) if each view has its own, or (k,) if all share them
    sigma: np.ndarray | None = None  # None holds the value at zero
    stiffness: np.ndarray | None = None  # (k, k): the prior's precision at a sigma of 1; by default the identity
    gauge: np.ndarray | None = None  # (constraints, views, k): the value stays perpendicular to these

    @property
    def is_held(self) -> bool:
        return self.sigma is None

    @property
    def precision(self) -> np.ndarray:
        """(k, k), the inverse covariance of the prior."""
        count = self.value.shape[-1]
        sigma = np.array([HELD_SIGMA]) if self.sigma is None else self.sigma
        stiffness = np.eye(count) if self.stiffness is None else self.stiffness
        return stiffness / sigma.repeat(count // len(sigma)) ** 2

    def explained(self, information: np.ndarray, gradient: np.ndarray) -> tuple[float, float]:
        """How much lower the squared error is at the data's own best value than at zero, and than at this value.

        `information` is the data's (..., k, k) Gauss-Newton Hessian, and `gradient` their descent direction here."""
        step = np.linalg.solve(information, gradient[..., None])[..., 0]
        best = (self.value + step).clip(0 if self.prior.is_positive else None)
        return float(np.sum(best * np.matvec(information, best))), float(np.sum(step * gradient))

    def freed(self, information: np.ndarray) -> Block:
        """With the sigma that its values suggest, counting only those that the data determine (MacKay's rule)."""
        if self.sigma is None:
            return replace(self, sigma=np.array(self.prior.sigma))
        determined = np.linalg.solve(information + self.precision, information).diagonal(0, -2, -1)
        grouped = -1, len(self.sigma), self.value.shape[-1] // len(self.sigma)
        squares, counts = (array.reshape(grouped).sum((0, 2)) for array in (self.value**2, determined.clip(1e-6)))
        return replace(self, sigma=np.sqrt(squares / counts).clip(self.sigma / SIGMA_CHANGE, self.sigma * SIGMA_CHANGE))


Blocks = dict[str, Block]
