"""The analytic scene as someone on foot films it."""

from dataclasses import dataclass

import analytic
import numpy as np
from scipy import ndimage

GRAIN = np.random.default_rng(2).normal(size=(96, 96, 96)).astype(np.float32)


@dataclass(frozen=True)
class Walk(analytic.Scene):
    distance: float = 4.6
    height: float = 12  # degrees

    def world(self, directions):
        """With a mottle on the wall behind the object, in which features can be found."""
        light, behind = super().world(directions), directions[..., 0] < -0.7
        light[behind] *= np.exp(0.5 * ndimage.map_coordinates(GRAIN, 47 * (directions[behind].T + 1), order=1))[:, None]
        return light

    def poses(self):
        turns = np.linspace(-self.span, self.span, self.views)
        return [
            analytic.pose(turn, self.height + 7 * np.sin(turn / 8), self.distance + 0.3 * np.cos(turn / 5))
            for turn in turns
        ]


@dataclass(frozen=True)
class OnTable(Walk):
    """The ellipsoid stands on a square table with a faint mottle, under a distant sky."""

    height: float = 20
    half_width: float = 3.0

    def on_table(self, points, rays):
        """Which rays meet the table, and where they cross its plane."""
        reach = (-np.linalg.norm(analytic.SHAPE[2]) - points[..., 2:]) / rays[..., 2:]
        places = (points + reach * rays)[..., :2]
        return (reach[..., 0] > 0) & (np.abs(places) < self.half_width).all(-1), places

    def light(self, points, rays):
        light, (hit, places) = self.world(rays), self.on_table(points, rays)
        mottle = ndimage.map_coordinates(GRAIN[0], 48 + 5 * places[hit].T, order=3)
        light[hit] = np.exp(0.3 * mottle)[:, None] * [0.3, 0.2, 0.12]
        return light
