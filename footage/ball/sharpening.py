"""The camera's sharpening, measured and taken out. It acts on codes, so it multiplies a small sun's light.

Cameras add an unsharp mask after their response curve. That commutes with a change of exposure only where the curve is
a pure power, so the rims of highlights in two exposures show how strong and how wide it is.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import cv2
import numpy as np
from scipy.optimize import minimize_scalar

from ...parallel import each
from .brackets import Bracket, Exposure
from .registration import warped_codes
from .response import Response

WIDTHS = (0.8, 1.2, 1.8)  # pixels: deviations of the mask's blur that are tried
STRONGEST = 1.5  # amount
TILE = 24  # pixels a side, of the parts of the ball that are compared
TILES = 24  # of those parts, in each pair of exposures
TILE_BORDER = 3  # pixels that are not compared, since the blur reaches beyond the tile
LEAST_EFFECT = 5.0  # codes by which a mask of amount 1 must change a pixel's prediction, for it to be compared
DIM, BRIGHT = 8.0, 245.0  # codes between which it must lie
EVIDENCE = 0.03  # share of the misfit that sharpening must explain
PRIOR = 0.05  # and the share that a mask whose amount times its width is 1 costs
OUTLIER = 6.0  # codes of error that halve a pixel's weight
INVERTING_STEPS = 4  # of the fixed-point iteration that removes the mask
REWEIGHTINGS = 3  # of the robust fit
AMOUNT_TOLERANCE = 0.03  # at which the search for the amount stops


@dataclass(frozen=True)
class Sharpening:
    amount: float = 0.0
    width: float = 1.0

    def applied(self, codes: np.ndarray) -> np.ndarray:
        return codes + self.amount * (codes - self._blurred(codes))

    def removed(self, codes: np.ndarray) -> np.ndarray:
        """Black and white pixels stay so, since it is not known how far the mask pushed them."""
        plain = codes
        is_free = (codes > 0.5) & (codes < 254.5)
        for _ in range(INVERTING_STEPS if self.amount else 0):
            share = 1 / (1 + self.amount)
            plain = np.where(is_free, cv2.addWeighted(codes, share, self._blurred(plain), 1 - share, 0), codes)
        return plain

    def _blurred(self, codes: np.ndarray) -> np.ndarray:
        return cv2.GaussianBlur(codes, (0, 0), self.width)


def measure_sharpening(brackets: list[Bracket], response: Response) -> Sharpening:
    pairs: list[_Pair] = []
    for bracket in brackets if response.is_solved else ():
        known = [exposure for exposure in bracket.exposures if exposure.still in response.exposures]
        pairs += filter(None, each(lambda pair: _Pair.of(*pair, response), pairwise(known)))
    if not pairs:
        return Sharpening()

    plain = sum(pair.misfit(Sharpening()) for pair in pairs) + 1e-9

    def cost(amount: float, width: float) -> float:
        return (
            sum(pair.misfit(Sharpening(float(amount), width)) for pair in pairs) / plain + PRIOR * (amount * width) ** 4
        )

    def best(width: float) -> tuple[float, Sharpening]:
        found = minimize_scalar(cost, bounds=(0, STRONGEST), args=(width,), options={"xatol": AMOUNT_TOLERANCE})
        return found.fun, Sharpening(float(found.x), width)

    least, sharpening = min(each(best, WIDTHS), key=lambda found: found[0])
    return sharpening if least < 1 - EVIDENCE else Sharpening()


def unsharpened(bracket: Bracket, sharpening: Sharpening) -> Bracket:
    balls = each(lambda e: replace(e.ball, values=sharpening.removed(e.ball.values)), bracket.exposures)
    return replace(bracket, exposures=[replace(e, ball=ball) for e, ball in zip(bracket.exposures, balls, strict=True)])


@dataclass(frozen=True)
class _Pair:
    """Tiles of two exposures, on the darker one's pixels and stacked into one column each."""

    bright: np.ndarray  # (N * TILE, TILE): grey, since a JPEG keeps colour at half the size
    dark: np.ndarray  # (N * TILE, TILE, 3)
    compared: np.ndarray  # bool
    transfer: np.ndarray  # (256,): the bright code for each dark one

    @classmethod
    def of(cls, brighter: Exposure, darker: Exposure, response: Response) -> _Pair | None:
        """None unless the brighter one nears white somewhere that the darker does not."""
        dark = darker.ball
        near = np.ones((5, 5), np.uint8)
        bright = warped_codes(brighter.ball, brighter.to_ball @ np.linalg.inv(darker.to_ball), dark.clipped.shape)
        light = response.light(np.arange(256, dtype=np.float32))
        ratio = response.exposures[brighter.still][1] / response.exposures[darker.still][1]
        transfer = np.interp(ratio * light, light, np.arange(256)).astype(np.float32)
        bright_grey, dark_grey = (cv2.cvtColor(codes.values, cv2.COLOR_RGB2GRAY) for codes in (bright, dark))
        levels = dark_grey.clip(0, 255).astype(np.uint8)
        commutator = np.gradient(transfer)[levels] * _detail(dark_grey) - _detail(transfer[levels])
        is_affected = (np.abs(commutator) > LEAST_EFFECT) & (dark_grey > DIM) & (transfer[levels] < BRIGHT)
        is_affected &= (cv2.dilate(dark.clipped, near) == 0) & (cv2.erode(bright_grey, near) > 0)
        compared = _tiled(is_affected) & np.pad(np.ones((TILE - 2 * TILE_BORDER,) * 2, bool), TILE_BORDER)
        counts = compared.sum((1, 2))
        chosen = np.argsort(-counts)[: min(TILES, np.count_nonzero(counts))]
        if not len(chosen):
            return None
        tiles = _tiled(bright_grey)[chosen], _tiled(dark.values)[chosen], compared[chosen]
        bright_tiles, dark_tiles, compared = map(np.concatenate, tiles)
        return cls(bright_tiles, dark_tiles, compared, transfer)

    def misfit(self, sharpening: Sharpening) -> float:
        """What is left once a difference in focus and a small shift are allowed for."""
        plain = np.interp(sharpening.removed(self.dark), np.arange(256), self.transfer).astype(np.float32)
        predicted = cv2.cvtColor(sharpening.applied(plain).clip(0, 255), cv2.COLOR_RGB2GRAY)
        errors = (self.bright - predicted)[self.compared]
        weights = np.ones(np.count_nonzero(self.compared))
        others = np.array([cv2.Laplacian(predicted, -1), *np.gradient(predicted)])[:, self.compared]
        for _ in range(REWEIGHTINGS):
            normal = (others * weights) @ others.T + np.eye(len(others))
            left = errors - np.linalg.solve(normal, others @ (weights * errors)) @ others
            weights = 1 / (1 + (left / OUTLIER) ** 2)
        return float(-np.log(weights).sum())


def _detail(grey: np.ndarray) -> np.ndarray:
    return grey - cv2.GaussianBlur(grey, (0, 0), WIDTHS[1])


def _tiled(image: np.ndarray) -> np.ndarray:
    """(N, TILE, TILE, ...)"""
    rows = len(image) // TILE
    columns = image.shape[1] // TILE
    rest = image.shape[2:]
    tiles = image[: rows * TILE, : columns * TILE].reshape(rows, TILE, columns, TILE, *rest)
    return tiles.swapaxes(1, 2).reshape(-1, TILE, TILE, *rest)
