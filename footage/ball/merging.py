"""Registered exposures to one picture of linear light, with no ghost of what moved between them."""

from dataclasses import dataclass

import cv2
import numpy as np

from ...parallel import each, lazily, together
from .brackets import Bracket, Exposure
from .registration import warped
from .response import Response
from .stills import Codes

CODE_NOISE = 2.0  # codes
TOLERANCE = 0.2  # share of the light by which exposures may differ, through the curve's error and the registration's
GHOST = 1.2  # root-mean-square deviations at which a patch of an exposure is half rejected
ALIKE = 0.15  # log exposure within which stills count as repeats of one another
GUIDE_SHARE = 0.01  # of a still's weight, for the median that the stills are first compared with
FAINTEST = np.float32(1e-25)  # weight; less is none
FADE = 20.0  # codes below the ceiling over which a pixel's weight falls to zero
RINGING = 0.2  # share by which cubic resampling may depart from linear, since it rings around highlights


@dataclass(frozen=True)
class Merged:
    light: np.ndarray  # (H, W, 3), as bright as the reference shows it
    ceiling: float  # from which it is only a lower bound


@dataclass(frozen=True)
class _Measurement:
    light: np.ndarray  # (H, W, 3)
    noise: np.ndarray  # (H, W), in the same units
    unclipped: np.ndarray  # (H, W), 0 to 1
    shown: np.ndarray  # (H, W), bool: inside this still's picture


def merge(bracket: Bracket, response: Response) -> tuple[Merged, Merged]:
    """The part around the ball, and the preview."""
    exposures = bracket.exposures
    reference = bracket.reference
    darkest = min(exposures, key=lambda exposure: response.exposures[exposure.still][1]).still
    top = response.light(np.array([min(darkest.ceiling, 1e12)], np.float32))[0] / response.exposures[darkest].max()
    ceiling = float(top) * reference.still.white if np.isfinite(darkest.ceiling) else np.inf

    def merged(parts: dict[Exposure, tuple[Codes, np.ndarray]]) -> Merged:
        def measured(exposure: Exposure) -> _Measurement:
            return _measured(*parts[exposure], parts[reference][0].clipped.shape, exposure, response)

        logs = {exposure: float(np.log(response.exposures[exposure.still][1])) for exposure in exposures}
        repeats = each(measured, [reference, *(e for e in exposures if abs(logs[e]) < ALIKE and e is not reference)])
        others = sorted((e for e in exposures if abs(logs[e]) >= ALIKE), key=lambda e: abs(logs[e]))
        total = _Total(_median(repeats))
        for measurement in repeats:
            total.add(measurement)
        for measurement in lazily(measured, others):
            total.add(measurement)
        return Merged(total.light() * np.float32(reference.still.white), ceiling)

    ball, preview = together(
        lambda: merged({exposure: (exposure.ball, exposure.to_ball) for exposure in exposures}),
        lambda: merged({exposure: (exposure.still.preview, exposure.to_preview) for exposure in exposures}),
    )
    return ball, preview


def _measured(
    codes: Codes, warp: np.ndarray, shape: tuple[int, ...], exposure: Exposure, response: Response
) -> _Measurement:
    """Light is resampled, not codes, so that a small highlight keeps its energy."""
    still = exposure.still
    gain = response.exposures[exposure.still].astype(np.float32)
    brightest = _greatest(codes.values)
    noise = (response.light(brightest + CODE_NOISE) - response.light((brightest - CODE_NOISE).clip(0))) / (2 * gain[1])
    unclipped = ((min(still.ceiling, 1e12) - brightest) / FADE).clip(0, 1) * (codes.clipped == 0)
    # A highlight's rim comes from the same still as its core.
    unclipped = cv2.erode(unclipped.astype(np.float32), np.ones((3, 3), np.uint8))
    light = response.light(codes.values) / gain
    sharp, smooth = (warped(light, warp, shape, method) for method in (cv2.INTER_CUBIC, cv2.INTER_LINEAR))
    planes = warped(np.dstack([noise, unclipped, np.ones_like(noise)]), warp, shape)
    light = sharp.clip((1 - RINGING) * smooth, (1 + RINGING) * smooth)
    return _Measurement(light, planes[..., 0], planes[..., 1], planes[..., 2] > 0.999)


def _median(repeats: list[_Measurement]) -> _Measurement:
    """What three or more repeats agree on, which leaves out a passer-by. Otherwise the first, the reference."""
    first = repeats[0]
    if len(repeats) < 3:
        return first
    light = np.stack([np.where(repeat.shown[..., None], repeat.light, first.light) for repeat in repeats], -1)
    light.sort()
    chosen = light[..., len(repeats) // 2]
    unclipped = np.median([repeat.unclipped for repeat in repeats], 0)
    return _Measurement(np.ascontiguousarray(chosen), first.noise, unclipped, first.shown)


class _Total:
    """A mean weighted by inverse variance. It takes only what agrees with the exposures that it has so far."""

    def __init__(self, guide: _Measurement) -> None:
        self._unit = float(np.mean(guide.noise)) + 1e-30  # keeps the weights within float32
        self._weights = GUIDE_SHARE * self._weights_of(guide)
        self._light = guide.light.copy()  # where there is no weight, the brightest that clipped pixels have shown

    def add(self, new: _Measurement) -> None:
        is_bound = self._weights < FAINTEST
        weights = self._weights_of(new) * self._agreement(new, is_bound)
        self._weights += weights
        shares = weights / (self._weights + FAINTEST)
        is_higher = (self._weights < FAINTEST) & new.shown & (_greatest(new.light) > _greatest(self._light))
        self._light += np.where(is_higher, np.float32(1), shares)[..., None] * (new.light - self._light)

    def light(self) -> np.ndarray:
        return self._light

    def _agreement(self, new: _Measurement, is_bound: np.ndarray) -> np.ndarray:
        """0 to 1. A clipped pixel on either side only says that the light is at least that bright."""
        excess = cv2.blur(new.light - self._light, (3, 3))
        brighter = _greatest(excess) * (_dilated(is_bound.view(np.uint8), 3) == 0)
        darker = _greatest(-excess) * (new.unclipped == 1)
        nearby = _dilated(_greatest(self._light), 3)
        known_noise = np.minimum(self._unit / np.sqrt(self._weights + FAINTEST), nearby) * ~is_bound
        allowed = TOLERANCE * nearby + new.noise + known_noise + np.float32(1e-30)
        deviations = cv2.blur(np.square((np.maximum(brighter, darker) / allowed).clip(0, 4 * GHOST)), (5, 5))
        deviations = cv2.GaussianBlur(_dilated(deviations, 5), (0, 0), 1.5)
        return new.shown * (1.5 - deviations / np.float32(GHOST**2)).clip(0, 1)

    def _weights_of(self, measurement: _Measurement) -> np.ndarray:
        return np.square(measurement.unclipped * self._unit / np.maximum(measurement.noise, 1e-6 * self._unit))


def _dilated(image: np.ndarray, side: int) -> np.ndarray:
    return cv2.dilate(image, np.ones((side, side), np.uint8))


def _greatest(colours: np.ndarray) -> np.ndarray:
    """Of the three channels; `max` is slow along so short an axis."""
    return np.maximum(np.maximum(colours[..., 0], colours[..., 1]), colours[..., 2])
