"""How well the views agree about the map: the map itself, each pixel's residual and weight, and the map's Jacobian."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse

from ...formats.colour import LUMINANCE
from ..model import cubemap
from ..model.footprints import CHANNEL_MIX, map_slopes
from ..trust.consistency import matte_voxels

TOE = 0.25  # of the median radiance: darker values are compared linearly, brighter ones by ratio
HIGHLIGHTS = 0.98  # quantile at which unclipped frames are clipped, so that a sun's few pixels do not steer
LEAST_RANGE = 30.0  # toes below which they are never clipped
LEAST_NOISE = 0.01  # in compressed values
OUTLIER = 2.0  # deviations at which a residual's weight is halved
MATTE_WEIGHT = 1e-5
FINEST_WARP = 24  # cells along a cube face; finer ones would hold too few samples


@dataclass(frozen=True)
class Tone:
    """The curve under which pixels are compared. All frames are clipped alike, whatever their exposure."""

    toe: float
    ceiling: float

    @classmethod
    def fitted(cls, radiance: np.ndarray, ceiling: float) -> Tone:
        """From some well-lit (N, 3) radiances, and the lowest at which any frame clips."""
        toe = TOE * max(float(np.median(radiance @ LUMINANCE)), 0.1 * float(radiance.mean()), 1e-12)
        return cls(toe, min(ceiling, max(float(np.quantile(radiance, HIGHLIGHTS)), LEAST_RANGE * toe)))

    def compress(self, radiance: np.ndarray) -> np.ndarray:
        return np.log(np.minimum(radiance, np.float32(self.ceiling)) * np.float32(1 / self.toe) + np.float32(1))


@dataclass(frozen=True)
class Agreement:
    """A row for each sample. Values are compressed, and all but `predicted` and `errors` are weighted."""

    atlas: np.ndarray  # RGB, and their mix
    predicted: np.ndarray  # (N, 3)
    errors: np.ndarray  # (N, 3)
    scales: np.ndarray  # (N,), the square roots of the weights
    slopes: np.ndarray  # (N, 3), the gradient of the mix by the direction

    @property
    def residual(self) -> np.ndarray:
        return self.scales * (self.errors @ CHANNEL_MIX)

    @property
    def per_log_gain(self) -> np.ndarray:
        """(N, 3), unweighted: the slope of the tone curve."""
        return 1 - np.exp(-self.predicted)


def fit_map(
    directions: np.ndarray, observed: np.ndarray, weights: np.ndarray, size: int, voxels: np.ndarray | None = None
) -> Agreement:
    """Three Jacobi steps of robust least squares for a map of `size`. Samples of matte `voxels` lose their weight."""
    reading = cubemap.interpolation_matrix(directions, size)
    nodes = np.zeros((reading.shape[1], 3), np.float32)
    errors = observed
    robust = weights
    for step in range(3):
        mass = reading.T @ robust
        nodes += reading.T @ (robust[:, None] * errors) / (mass[:, None] + np.float32(1e-20))
        errors = observed - reading @ nodes
        if step == 1 and voxels is not None:
            is_matte = matte_voxels(voxels, observed @ CHANNEL_MIX, errors @ CHANNEL_MIX)[voxels]
            weights = np.where(is_matte, MATTE_WEIGHT * weights, weights)
        if step > 0:
            squares = np.square(errors @ CHANNEL_MIX)
            typical = np.median(squares[::8]) + LEAST_NOISE**2
            relative = robust / np.float32(robust.mean())
            local = (reading.T @ (relative * squares) + 2 * typical) / (reading.T @ relative + 2)
            robust = weights / (reading @ local + np.float32(typical) + squares / OUTLIER**2)
    atlas = np.column_stack([nodes, nodes @ CHANNEL_MIX])[cubemap.owners(size)].reshape(cubemap.shape(size))
    atlas[..., 3] = _filled(atlas[..., 3], mass[cubemap.owners(size)].reshape(atlas.shape[:3]))
    scales = np.sqrt(robust)
    return Agreement(atlas, observed - errors, errors, scales, scales[:, None] * map_slopes(atlas, directions))


def _filled(values: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """Nodes that had few samples are drawn towards their neighbours, so that no slope leads into an empty texel."""
    sums = np.zeros((*values.shape, 4), np.float32)
    sums[..., 0], sums[..., 3] = values * mass, mass
    return cubemap.smooth_mean(sums, 0.02 * float(np.median(mass[mass > 0])))[..., 0]


def map_columns(directions: np.ndarray, agreement: Agreement) -> scipy.sparse.csr_array:
    """Orthonormal columns for the changes of the map that are eliminated.

    The map is refitted after every step, so it follows wherever all views move a direction alike. Each small cell of
    directions may therefore shift and brighten for free. Ignoring that makes such steps far too short."""
    cells = min(2 * (agreement.atlas.shape[1] - 1), FINEST_WARP)
    cell = cubemap.cell_of(directions, cells)
    tangent_axes = (cell[:, None] // (2 * cells**2) + [1, 2]) % 3
    basis: list[np.ndarray] = []
    for vector in (agreement.scales, *np.take_along_axis(agreement.slopes, tangent_axes, 1).T):
        least = 1e-4 * np.bincount(cell, vector * vector) + 1e-20
        for earlier in basis:
            vector = vector - earlier * np.bincount(cell, earlier * vector).take(cell)
        basis.append(vector / np.sqrt(np.bincount(cell, vector * vector) + least).take(cell))
    entries = np.stack(basis, 1, dtype=np.float32).ravel(), (3 * cell[:, None] + [0, 1, 2]).ravel()
    return scipy.sparse.csr_array((*entries, 3 * np.arange(len(cell) + 1)), shape=(len(cell), 18 * cells**2))
