"""How well the views agree about the map: the map itself, each pixel's residual, and how far to trust it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse

from ...formats.colour import LUMINANCE
from ..capture.frame import Frame, well_lit
from ..model import cubemap
from ..model.hits import Sight
from ..trust.voxels import matte_pieces, pieces_at
from .observations import Samples

TOE = 0.25  # of the median radiance: darker values are compared linearly, brighter ones by ratio
HIGHLIGHTS = 0.98  # quantile at which unclipped frames are clipped, so that a sun's few pixels do not steer
CODE_STEP = 1 / 255 / 12.92  # linear size of the darkest 8-bit step
LEAST_NOISE = 0.01  # in compressed values
OUTLIER = 2.0  # deviations at which a residual's weight is halved
GRAZING = 0.3  # cosine at which a pixel's weight is halved
MATTE_TRUST = 1e-5
MATCHING_SIZE = 96  # cells along a cube face, within which two directions count as the same
FINEST_WARP = 24  # cells along a cube face; finer ones would hold too few samples
CHANNEL_MIX = np.array([0.3, 0.5, 0.2], np.float32)  # of compressed values


@dataclass(frozen=True)
class Tone:
    """The curve under which pixels are compared. All frames are clipped alike, whatever their exposure."""

    toe: float
    ceiling: float

    @classmethod
    def fitted(cls, frames: list[Frame], exposures: np.ndarray, radiance: np.ndarray, gains: np.ndarray) -> Tone:
        """From the frames' (V, 3) exposures, and the samples' radiances and exposures."""
        some = slice(None, None, 1 + len(gains) // 20_000)
        radiance = radiance[some][well_lit(gains[some, 1])]
        clip = min(frame.ceiling / exposure.max() for frame, exposure in zip(frames, exposures, strict=True))
        toe = TOE * max(float(np.median(radiance @ LUMINANCE)), 0.1 * float(radiance.mean()), 1e-12)
        return cls(toe, min(clip, max(float(np.quantile(radiance, HIGHLIGHTS)), 30 * toe)))

    def compress(self, radiance: np.ndarray) -> np.ndarray:
        return np.log(np.minimum(radiance, np.float32(self.ceiling)) * np.float32(1 / self.toe) + np.float32(1))


@dataclass(frozen=True)
class Agreement:
    atlas: np.ndarray  # compressed RGB, and their mix
    predicted: np.ndarray  # (N, 3), compressed
    residuals: np.ndarray  # (N, 3)
    weights: np.ndarray  # (N,), inverse variances

    @property
    def residual(self) -> np.ndarray:
        return self.residuals @ CHANNEL_MIX


def compare(
    samples: Samples, sight: Sight, radiance: np.ndarray, gains: np.ndarray, tone: Tone, size: int, rim: float
) -> Agreement:
    """Fit a map of `size` to the samples' `radiance`, which is their colour over `gains`. Pixels within about
    `rim` pixels of the outline may be background."""
    observed, texel = tone.compress(radiance), 1.6 / size
    trust = sight.cosine**2 / (sight.cosine**2 + GRAZING**2) / (1 + (sight.footprint / texel) ** 2)
    trust *= ((samples.insets - rim) / (rim + 1)).clip(1e-3, 1)
    rounding = (CODE_STEP / tone.toe / gains) ** 2 if np.isfinite(tone.ceiling) else 0
    trust /= 1 + rounding / 0.1**2
    reading, pieces = cubemap.interpolation_matrix(sight.reflected, size), pieces_at(sight.point)
    nodes, residuals, weights = np.zeros((reading.shape[1], 3), np.float32), observed, trust
    for fit in range(3):
        mass = reading.T @ weights
        nodes += reading.T @ (weights[:, None] * residuals) / (mass[:, None] + np.float32(1e-20))
        residuals = observed - reading @ nodes
        if fit == 1:
            trust[matte_pieces(pieces, observed @ CHANNEL_MIX, residuals @ CHANNEL_MIX)[pieces]] *= MATTE_TRUST
        if fit > 0:
            squares = np.square(residuals @ CHANNEL_MIX)
            typical = np.median(squares[::8]) + LEAST_NOISE**2
            steady = weights / np.float32(weights.mean())
            local = (reading.T @ (steady * squares) + 2 * typical) / (reading.T @ steady + 2)
            variance = reading @ local + np.float32(typical)
            weights = trust / (variance + squares / OUTLIER**2)
    atlas = np.column_stack([nodes, nodes @ CHANNEL_MIX])[cubemap.owners(size)].reshape(cubemap.shape(size))
    mass = mass[cubemap.owners(size)].reshape(*atlas.shape[:3])
    atlas[..., 3] = _filled(atlas[..., 3], mass)
    return Agreement(atlas, observed - residuals, residuals, weights)


def _filled(values: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """Values whose nodes had few samples lean on their neighbours, so that no slope leads into an empty texel."""
    sums = np.zeros((*values.shape, 4), np.float32)
    sums[..., 0], sums[..., 3] = values * mass, mass
    return cubemap.smooth_mean(sums, 0.02 * float(np.median(mass[mass > 0])))[..., 0]


def map_eliminator(
    directions: np.ndarray, scales: np.ndarray, slopes: np.ndarray, size: int, first_row: int
) -> Callable[[np.ndarray], np.ndarray]:
    """The projection that removes, from values on the rows from `first_row` on, what a change of the map explains.

    The map is refitted after every step, so it follows wherever all views move a direction alike. Each small cell of
    directions may therefore shift and brighten for free. Ignoring that makes such steps far too short."""
    cells = min(2 * size, FINEST_WARP)
    cell = cubemap.cell_of(directions, cells)
    basis: list[np.ndarray] = []
    across = np.take_along_axis(
        slopes, (cell[:, None] // (2 * cells**2) + [1, 2]) % 3, 1
    )  # two axes span the tangent plane
    for vector in (scales, *across.T):
        least = 1e-4 * np.bincount(cell, vector * vector) + 1e-20
        for earlier in basis:
            vector = vector - earlier * np.bincount(cell, earlier * vector).take(cell)
        basis.append(vector / np.sqrt(np.bincount(cell, vector * vector) + least).take(cell))
    parts = np.stack(basis, 1, dtype=np.float32).ravel(), (3 * cell[:, None] + [0, 1, 2]).ravel()
    starts = 3 * np.arange(-first_row, len(cell) + 1).clip(0)
    orthonormal = scipy.sparse.csr_array((*parts, starts), shape=(first_row + len(cell), 18 * cells**2))
    return lambda values: values - orthonormal @ (orthonormal.T @ values)


def disagreement(directions: np.ndarray, values: np.ndarray, views: np.ndarray) -> float:
    """How much two pixels from views that are far apart differ where they reflect the same direction, over how much
    any two do. Unlike a map's residual, this is fair between shapes that spread their reflections differently."""
    cells = cubemap.cell_of(directions, MATCHING_SIZE)
    order = np.lexsort((views, cells))
    cells, values, views = cells[order], values[order], views[order]
    first, last = np.searchsorted(cells, cells), np.searchsorted(cells, cells, "right")
    partners = first + (np.arange(len(cells)) - first + (last - first) // 2) % (last - first)
    apart = np.abs(views - views[partners]) > 0.05 * views.max(initial=0)
    if np.count_nonzero(apart) < 200:
        return 1.0
    chance = np.abs(values[apart] - values[apart][np.random.default_rng(0).permutation(np.count_nonzero(apart))]).mean()
    return float(np.abs(values - values[partners])[apart].mean() / (chance + 1e-12))
