"""An approximate inverse of Align's normal equations: exact but for the map, and for how cameras differ from their
neighbours.

The unknowns are the free coefficients, six for each view, the zoom, and the walls' mean nearness. Much of a change of
shape can be hidden by moving the others, and conjugate gradients alone would take hundreds of steps to find that.
"""

import numpy as np
import scipy.linalg
import scipy.sparse

from ...parallel import THREADS, each
from ..align.rows import Rows
from ..compute.lanes import WIDTH
from ..compute.threads import accumulate
from ..model.poses import Poses
from .products import camera_blocks, shape_blocks
from .skyline import PANEL, Skyline

SHARED = 2  # the last unknowns
GROUPS = 32  # of neighbouring cameras that are solved together with the surface; it bounds the cost for long clips


class Preconditioner:
    def __init__(
        self,
        rows: Rows,
        skyline: Skyline,
        stiffness: scipy.sparse.csr_array,
        poses: Poses,
        wall_doubt: float,
        rounding: float,
    ) -> None:
        """`rounding` is the share by which diagonals are raised, to stay positive definite in single precision."""
        self.count, self.shared_priors = skyline.count, np.array([poses.zoom_doubt, wall_doubt]) ** -2
        group = poses.groups(1 if poses.is_held else GROUPS)
        groups = int(group.max()) + 1
        order = (np.sort(rows.first.astype(np.int64) << 32 | np.arange(len(rows.first))) & 0xFFFFFFFF).astype(np.int32)
        layout = skyline.unknown, skyline.column_offsets, skyline.size, group, groups
        size = (skyline.size + self.count * groups * WIDTH,)
        entries, coupling = np.split(
            accumulate(shape_blocks, len(order), size, rows.jacobian, order, *layout), [skyline.size]
        )
        lower = scipy.sparse.tril(stiffness, format="coo")
        entries[skyline.column_offsets[lower.col] + PANEL * lower.row.astype(np.int64)] += lower.data
        self.factor = skyline.factorise(entries, rounding)
        self._add_cameras(rows, poses, group, coupling.reshape(self.count, groups, WIDTH), rounding)

    def _add_cameras(self, rows: Rows, poses: Poses, group: np.ndarray, coupling: np.ndarray, rounding: float) -> None:
        blocks = accumulate(camera_blocks, len(rows.first), (len(group), WIDTH, WIDTH), rows.jacobian).astype(float)
        blocks *= 1 + rounding * np.eye(WIDTH)
        blocks[:, :6, :6] += np.diag(poses.precisions)
        self.members = (group == np.arange(coupling.shape[1])[:, None]).astype(float)  # (groups, views)
        shared = np.tensordot(self.members, blocks, 1)
        self.view_inverses, self.group_inverses = np.linalg.inv(blocks[:, :6, :6]), np.linalg.inv(shared[:, :6, :6])
        joint = scipy.linalg.block_diag(*shared[:, :6, :6], shared[:, 6:, 6:].sum(0) + np.diag(self.shared_priors))
        joint[:-SHARED, -SHARED:] = shared[:, :6, 6:].reshape(-1, SHARED)  # the factor reads the upper triangle
        border = np.column_stack([coupling[..., :6].reshape(self.count, -1), coupling[..., 6:].sum(1)])
        self.border = np.hstack(each(self.factor.forward, np.array_split(border, min(THREADS, 4), 1)))
        self.schur = scipy.linalg.cho_factor(joint - self.border.T @ self.border)
        self.constraints = np.pad(poses.frame_constraints(), ((0, 0), (self.count, SHARED)))
        responses = self._unconstrained(self.constraints.T)
        self.responses = responses @ np.linalg.pinv(self.constraints @ responses)

    @property
    def variances(self) -> tuple[np.ndarray, float, float]:
        """Of each camera's corrections if all else were known, (V, 6); of the zoom and nearness, by the data alone."""
        corner = np.triu(self.schur[0][-SHARED:, -SHARED:])
        zoom, nearness = 1 / (1 / np.linalg.inv(corner.T @ corner).diagonal() - self.shared_priors).clip(1)
        return np.einsum("vii->vi", self.view_inverses), zoom, nearness

    def __call__(self, pull: np.ndarray) -> np.ndarray:
        """Every step that this returns keeps the world frame, so the solution that is built from them does too."""
        step = self._unconstrained(pull[:, None])[:, 0]
        return step - self.responses @ (self.constraints @ step)

    def _unconstrained(self, pulls: np.ndarray) -> np.ndarray:
        by_view = pulls[self.count : -SHARED].reshape(-1, 6, pulls.shape[1])
        by_group = np.tensordot(self.members, by_view, 1)
        halfway = self.factor.forward(pulls[: self.count])
        joint_pull = np.vstack([by_group.reshape(-1, pulls.shape[1]), pulls[-SHARED:]]) - self.border.T @ halfway
        joint = scipy.linalg.cho_solve(self.schur, joint_pull)
        shape = self.factor.backward(halfway - self.border @ joint.astype(np.float32))
        together = joint[:-SHARED].reshape(by_group.shape) - self.group_inverses @ by_group
        cameras = self.view_inverses @ by_view + np.tensordot(self.members.T, together, 1)
        return np.vstack([shape, cameras.reshape(-1, pulls.shape[1]), joint[-SHARED:]])
