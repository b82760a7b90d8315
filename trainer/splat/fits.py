"""Each surfel's own small least-squares problems, from the sums of `terms` over two halves of the views.

A change is kept only as far as the halves agree on it, so a surface that is already right is left alone.
"""

import numpy as np

from .terms import LEAST_NOISE, PULL, STIFFNESS, WEIGHT

TILT_DOUBT = 0.05  # radians
LEAST_TILT = 0.004  # radians; the fit is not good enough to ask for less
MATTE_EVIDENCE = (0.25, 0.5)  # share of the other half's squared error explained: none of the change is kept, and all


def fit_tilt(halves: np.ndarray) -> np.ndarray:
    """(N, 3), the change of each surfel's normal, from (2, N, TERMS) sums."""
    pulls = halves[..., PULL : PULL + 3, None]
    stiffness = halves[..., STIFFNESS + np.array([[0, 1, 2], [1, 3, 4], [2, 4, 5]])] + 0.5 * np.eye(3) / TILT_DOUBT**2
    (first, second), both = np.linalg.solve(stiffness, pulls), stiffness.sum(0)
    tilt = np.linalg.solve(both, pulls.sum(0))
    agreed = (first * (both @ second)).sum(1) / ((tilt * (both @ tilt)).sum(1) + 1e-20)
    worthwhile = 1 - LEAST_TILT**2 / ((tilt**2).sum(1) + 1e-20)
    return tilt[..., 0] * agreed.clip(0, 1) * worthwhile.clip(0, 1)


def fit_material(halves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(N, 1) factors on the reflectance and (N, 3) additions to the diffuse light, from (2, N, TERMS) sums."""
    first, second = halves[..., WEIGHT:]
    both = first + second
    left = _squared_error(first, *_regression(second)) + _squared_error(second, *_regression(first))
    explained = (both[:, 9:] - left) / (both[:, 9:] + LEAST_NOISE**2 * both[:, 7:8] + 1e-20)
    kept, (slope, offset) = np.interp(explained, MATTE_EVIDENCE, (0, 1)), _regression(both)
    return 1 + kept * slope, kept * offset


def _regression(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The best `slope` and `offset` in error = slope * mirrored + offset."""
    weight, mirrored, error, squares, products, _ = np.split(sums, [1, 4, 7, 8, 9], 1)
    weight = weight + 1e-9
    spread = squares - (mirrored**2).sum(1, keepdims=True) / weight
    together = products - (mirrored * error).sum(1, keepdims=True) / weight
    slope = (together / (spread + 0.01 * squares + 1e-20)).clip(-1, 1)
    return slope, (error - slope * mirrored) / weight


def _squared_error(sums: np.ndarray, slope: np.ndarray, offset: np.ndarray) -> np.ndarray:
    weight, mirrored, error, squares, products, errors = np.split(sums, [1, 4, 7, 8, 9], 1)
    by_offset = offset * (weight * offset + 2 * slope * mirrored - 2 * error)
    return errors + slope * (slope * squares - 2 * products) + by_offset.sum(1, keepdims=True)
