"""An approximate inverse of the normal equations: exact but for the map, for how views differ from their neighbours,
and for how sparse blocks couple to the rest.

The other parameters can hide much of a change of shape. Conjugate gradients alone take hundreds of steps to find that.
"""

import numpy as np
import scipy.linalg
import scipy.sparse

from ...parallel import THREADS, each
from .blocks import Blocks
from .jacobian import Jacobian
from .skyline import PANEL


class Preconditioner:
    def __init__(
        self, jacobian: Jacobian, stiffness: scipy.sparse.csr_array, blocks: Blocks, group: np.ndarray, rounding: float
    ) -> None:
        """`stiffness` is the precision of the spline's prior. The views in one `group` move together with the spline.
        Diagonals are raised by the share `rounding`, to stay positive definite in single precision."""
        self._jacobian = jacobian
        self._blocks = blocks
        self._members = (group == np.arange(group.max() + 1)[:, None]).astype(float)  # (groups, views)
        skyline = jacobian.skyline
        entries, coupling = jacobian.spline_blocks(group)
        lower = scipy.sparse.tril(stiffness, format="coo")
        entries[skyline.column_offsets[lower.col] + PANEL * lower.row.astype(np.int64)] += lower.data
        self._factor = skyline.factorise(entries, rounding)
        self._add_border(coupling.reshape(skyline.count, -1), rounding)
        hessians = {name: (part.T @ part).toarray() + blocks[name].precision for name, part in jacobian.sparse.items()}
        self._sparse_inverses = {name: np.linalg.inv(hessian) for name, hessian in hessians.items()}
        self._add_gauge()

    def _add_border(self, coupling: np.ndarray, rounding: float) -> None:
        """Factor the Schur complement of the groups' and the shared parameters."""
        jacobian = self._jacobian
        dense = [block for name, block in self._blocks.items() if name not in jacobian.sparse]
        view_prior, shared_prior = (_diagonal([b.precision for b in dense if b.value.ndim == n]) for n in (2, 1))
        self._view_information = _raised(jacobian.view_blocks(), rounding)
        by_view = self._view_information + view_prior
        by_group = np.tensordot(self._members, by_view, 1)
        self._view_inverses, self._group_inverses = np.linalg.inv(by_view), np.linalg.inv(by_group)
        products = np.reshape([jacobian.transposed(column) for column in jacobian.shared.T], (-1, jacobian.size)).T
        joint = _diagonal([*by_group, _raised(products[jacobian.shared_places], rounding) + shared_prior])
        grouped = coupling.shape[1]
        joint[:grouped, grouped:] = self._joint_part(products)[:grouped]  # the factor reads the upper triangle
        border = np.hstack([coupling, products[: len(coupling)]], dtype=np.float32)
        self._border = np.hstack(each(self._factor.forward, np.array_split(border, min(THREADS, 4), 1)))
        self._schur = scipy.linalg.cho_factor(joint - self._border.T @ self._border)

    def _add_gauge(self) -> None:
        self._constraints = np.zeros((0, self._jacobian.size))
        for name, block in self._blocks.items():
            if block.gauge is not None and not block.is_held:
                rows = np.zeros((len(block.gauge), self._jacobian.size))
                rows[:, self._jacobian.places[name]] = block.gauge
                self._constraints = np.vstack([self._constraints, rows])
        responses = self._unconstrained(self._constraints.T)
        self._responses = responses @ np.linalg.pinv(self._constraints @ responses)

    def information(self, name: str) -> np.ndarray:
        """What the data alone say of a dense block: if all else were known where each view has its own, and with
        all else unknown where they share it."""
        places = self._jacobian.places[name]
        if places.ndim == 2:
            own = places[0] - self._jacobian.skyline.count
            return self._view_information[:, own[:, None], own]
        own = places - self._jacobian.shared_places[-1] - 1  # counted from the end
        covariance = scipy.linalg.cho_solve(self._schur, np.eye(len(self._schur[0]))[:, own])[own]
        return np.linalg.inv(covariance) - self._blocks[name].precision + np.eye(len(own))

    def __call__(self, gradient: np.ndarray) -> np.ndarray:
        """Every step that this returns keeps the gauge, so the solution that is built from them does too."""
        step = self._unconstrained(gradient[:, None])[:, 0]
        return step - self._responses @ (self._constraints @ step)

    def _joint_part(self, vectors: np.ndarray) -> np.ndarray:
        """Of (unknowns, n) vectors: the sums over each group's views, and then the shared entries."""
        by_group = np.tensordot(self._members, vectors[self._jacobian.by_view], 1)
        return np.vstack([*by_group, vectors[self._jacobian.shared_places]])

    def _unconstrained(self, gradients: np.ndarray) -> np.ndarray:
        jacobian = self._jacobian
        halfway = self._factor.forward(gradients[: jacobian.skyline.count])
        joint = scipy.linalg.cho_solve(self._schur, self._joint_part(gradients) - self._border.T @ halfway)
        grouped, shared = np.split(joint, [len(joint) - len(jacobian.shared_places)])
        by_view = gradients[jacobian.by_view]
        alone = self._group_inverses @ np.tensordot(self._members, by_view, 1)
        coupled = np.tensordot(self._members.T, grouped.reshape(alone.shape) - alone, 1)
        spline = self._factor.backward(halfway - self._border @ joint.astype(np.float32))
        sparse = [inverse @ gradients[jacobian.places[name]] for name, inverse in self._sparse_inverses.items()]
        return np.vstack([spline, *(self._view_inverses @ by_view + coupled), shared, *sparse])


def _diagonal(matrices: list[np.ndarray]) -> np.ndarray:
    return scipy.linalg.block_diag(np.zeros((0, 0)), *matrices)


def _raised(matrices: np.ndarray, share: float) -> np.ndarray:
    identity = np.eye(matrices.shape[-1])
    return matrices * (1 + share * identity) + 1e-9 * identity
