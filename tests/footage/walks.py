"""The analytic scene as someone on foot films it."""

from dataclasses import dataclass

import analytic
import numpy as np
from scipy import ndimage

GRAIN = np.random.default_rng(2).normal(size=(96, 96, 96)).astype(np.float32)


@dataclass(frozen=True)
class Walk(analytic.Scene):
    distance: float = 4.6

    def world(self, directions):
        """With a mottle on the wall behind the object, in which features can be found."""
        light, behind = super().world(directions), directions[..., 0] < -0.7
        light[behind] *= np.exp(0.5 * ndimage.map_coordinates(GRAIN, 47 * (directions[behind].T + 1), order=1))[:, None]
        return light

    def poses(self):
        turns = np.linspace(-self.span, self.span, self.views)
        return [
            analytic.pose(turn, 12 + 7 * np.sin(turn / 8), self.distance + 0.3 * np.cos(turn / 5)) for turn in turns
        ]
