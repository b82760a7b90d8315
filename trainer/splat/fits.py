"""Each surfel's own small least-squares problems, from the sums of `terms` over two halves of the views.

A change is kept only as far as the halves agree on it, so a surface that is already right is left alone.
"""

import numpy as np

from ..model.material import PRINT
from ..model.reflector import TILT
from .terms import LEAST_NOISE, Terms

LEAST_TILT = 0.004  # radians; the fit is not good enough to ask for less
RIDGE = 0.01  # of the derivative's squares; under even light, a darker mirror passes for less diffuse colour
SYMMETRIC = np.array([[0, 1, 2], [1, 3, 4], [2, 4, 5]])


def fit_tilt(halves: np.ndarray) -> np.ndarray:
    """(N, 3), the change of each surfel's normal, from (2, N, COLUMNS) sums."""
    gradients = Terms.of(halves).gradient[..., None]
    hessians = Terms.of(halves).hessian[..., SYMMETRIC] + 0.5 * np.eye(3) / TILT.sigma[0] ** 2
    first, second = np.linalg.solve(hessians, gradients)
    hessian = hessians.sum(0)
    tilt = np.linalg.solve(hessian, gradients.sum(0))
    agreed = (first * (hessian @ second)).sum(1) / ((tilt * (hessian @ tilt)).sum(1) + 1e-20)
    worthwhile = 1 - LEAST_TILT**2 / ((tilt**2).sum(1) + 1e-20)
    return tilt[..., 0] * agreed.clip(0, 1) * worthwhile.clip(0, 1)


def fit_material(halves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(N, 1) factors on the reflectance and (N, 3) additions to the diffuse light, from (2, N, COLUMNS) sums."""
    first, second, both = map(Terms.of, (*halves, halves.sum(0)))
    left = _squared_error(first, *_regression(second)) + _squared_error(second, *_regression(first))
    kept = PRINT.support(both.error_squares - left, left + LEAST_NOISE**2 * both.derivative_squares + 1e-20)
    slope, offset = _regression(both)
    return 1 + kept * slope, kept * offset


def _regression(sums: Terms) -> tuple[np.ndarray, np.ndarray]:
    """The best `slope` and `offset` in error = slope * derivative + offset."""
    weight = sums.weight + 1e-9
    variance = sums.derivative_squares - (sums.derivative**2).sum(1, keepdims=True) / weight
    covariance = sums.products - (sums.derivative * sums.error).sum(1, keepdims=True) / weight
    slope = (covariance / (variance + RIDGE * sums.derivative_squares + 1e-20)).clip(-1, 1)
    return slope, (sums.error - slope * sums.derivative) / weight


def _squared_error(sums: Terms, slope: np.ndarray, offset: np.ndarray) -> np.ndarray:
    by_slope = slope * (slope * sums.derivative_squares - 2 * sums.products)
    by_offset = offset * (sums.weight * offset + 2 * slope * sums.derivative - 2 * sums.error)
    return sums.error_squares + by_slope + by_offset.sum(1, keepdims=True)
