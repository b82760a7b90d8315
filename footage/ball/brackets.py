"""One position's stills, cut down to the ball and registered on it."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from ...parallel import each
from .outline import Ellipse
from .positions import Position
from .registration import mapped, register, scaling, translation, warped, warped_codes
from .stills import Codes, Still

LARGEST_RADIUS = 700  # pixels; a larger ball is shrunk by a whole factor, since the map holds no more than 600
MARGIN = 0.12  # radii around the ball that are merged
SLACK = 0.35  # radii by which the ball may shift against the backdrop when the camera is held by hand
REGISTERED_SIDE = 480  # pixels
NOISE_FLOOR = 10.0  # codes


@dataclass(frozen=True, eq=False)
class Exposure:
    still: Still
    ball: Codes  # the part around the ball, on its own pixels
    to_ball: np.ndarray  # (3, 3), from the pixels of the reference's part to those
    to_still: np.ndarray  # from the pixels of the reference's part to this whole still's
    to_preview: np.ndarray  # from the reference's preview to this still's

    def ball_on(self, reference: Exposure) -> Codes:
        return self.ball if self is reference else warped_codes(self.ball, self.to_ball, reference.ball.clipped.shape)

    def preview_on(self, reference: Exposure) -> Codes:
        return warped_codes(self.still.preview, self.to_preview, reference.still.preview.clipped.shape)


@dataclass(frozen=True)
class Bracket:
    exposures: list[Exposure]  # brightest first
    reference_index: int  # of the one that shows the ball best, whose pixels the others are laid on
    ellipse: Ellipse  # in the reference's part

    @property
    def reference(self) -> Exposure:
        return self.exposures[self.reference_index]

    def in_still(self, ellipse: Ellipse) -> Ellipse:
        """From the reference's part to its whole picture."""
        to_still = self.reference.to_still
        return ellipse.transformed(to_still[0, 0], to_still[:2, 2])


def cut_bracket(position: Position, found_in: Still, ellipse: Ellipse) -> Bracket:
    """`ellipse` is the ball in the still `found_in`, which becomes the reference."""
    shrink = int(np.ceil(ellipse.radius / LARGEST_RADIUS))
    window = _window(ellipse, MARGIN + 8 / ellipse.radius, found_in, shrink)
    from_part = _from_part(window, shrink)

    def cut(still: Still) -> Exposure:
        warp = position.warp(found_in, still)
        moved = replace(ellipse, centre=mapped(warp, ellipse.centre[None])[0])
        own = window if still is found_in else _window(moved, MARGIN + SLACK, still, shrink)
        scale = max(still.preview.clipped.shape) / max(still.size)
        to_ball = np.linalg.inv(_from_part(own, shrink)) @ warp @ from_part
        to_preview = scaling(scale) @ warp @ scaling(1 / scale)
        return Exposure(still, still.codes(own, shrink), to_ball, warp @ from_part, to_preview)

    exposures = each(cut, position.stills)
    exposures.sort(key=_brightness, reverse=True)
    reference = [exposure.still for exposure in exposures].index(found_in)
    local = ellipse.transformed(1 / shrink, -from_part[:2, 2] / shrink)
    return _registered(Bracket(exposures, reference, local))


def _registered(bracket: Bracket) -> Bracket:
    """Each exposure is laid on its neighbour in brightness, outwards from the reference."""
    exposures = list(bracket.exposures)
    reference = bracket.reference
    disc = np.zeros_like(reference.ball.clipped)
    cv2.fillPoly(disc, [bracket.ellipse.points(np.linspace(0, 2 * np.pi, 90), 1.02).astype(np.int32)], (1,))

    def follow(indices: range) -> None:
        fixed = reference.ball.values
        for index in indices:
            exposure = exposures[index]
            moving = warped(exposure.ball.values, exposure.to_ball, disc.shape)
            warp = register(fixed, moving, SLACK / 2, REGISTERED_SIDE, disc).warp
            exposures[index] = replace(exposure, to_ball=exposure.to_ball @ warp, to_still=exposure.to_still @ warp)
            fixed = warped(exposure.ball.values, exposures[index].to_ball, disc.shape)

    each(follow, (range(bracket.reference_index + 1, len(exposures)), range(bracket.reference_index - 1, -1, -1)))
    return replace(bracket, exposures=exposures)


def _window(ellipse: Ellipse, margin: float, still: Still, shrink: int) -> tuple[slice, slice]:
    """Never empty, even if the ball has left the picture."""
    rows, columns = ellipse.window(margin, *still.size)

    def whole(part: slice, side: int) -> slice:
        start = min(part.start, side - shrink)
        return slice(start, start + max((part.stop - start) // shrink, 1) * shrink)

    return whole(rows, still.size[1]), whole(columns, still.size[0])


def _from_part(window: tuple[slice, slice], shrink: int) -> np.ndarray:
    return translation(window[1].start, window[0].start) @ scaling(shrink)


def _brightness(exposure: Exposure) -> float:
    """The ball's highlights tell apart the exposures that are otherwise black."""
    above_noise = sum(
        np.mean(cv2.mean(cv2.threshold(codes.values, NOISE_FLOOR, 0, cv2.THRESH_TOZERO)[1]))
        for codes in (exposure.still.preview, exposure.ball)
    )
    return float(above_noise) * exposure.still.white ** (1 / 2.4)
