"""The table under a ball. A still camera gives no parallax, but it sees the table both directly and in the ball, and
the two show one pattern only on the right plane."""

from itertools import product

import numpy as np
from scipy import optimize

from ...formats.sphere import unit
from ..align.estimate import Scene
from ..align.observations import draw_backdrop, draw_samples
from ..backdrop.ground import Plane
from ..model import cubemap
from ..model.footprints import CHANNEL_MIX
from .layout import laid_out, with_ground
from .sweep import Sightlines

RAYS = 40_000  # of each kind
SIZES = (4, 16)  # of the maps between which the pattern is compared
PITCHES, ROLLS = np.radians(np.arange(-40, 41, 5)), np.radians([-5, 0, 5])  # by which the world's up may be off
NEAR = 0.2  # inverse depth; the table is taken to reach five radii
WIDEST_FOOTPRINT = 0.1  # radians
FEWEST = 40  # nodes that both kinds of ray reach
LEAST_CORRELATION = (0.5, 0.65)  # of a first guess, and of the best plane; chance gives 0.4, and a table 0.9
EDGE_SIZE, EDGE_ROUNDS = 32, 2


def find_table(scene: Scene, rim: float, rng: np.random.Generator) -> Plane | None:
    """None unless the unit ball lies on a plane with a pattern. The scene's surroundings are not used."""
    if not any(frame.backdrop for frame in scene.frames):
        return None
    lines = _sightlines(scene, rim, rng)
    lines = lines.take(np.flatnonzero((lines.footprints < WIDEST_FOOTPRINT) & (lines.rays[:, 2] < 0.5)))
    axes = scene.frames[0].camera.axes
    ahead = np.cross([0, 0, 1], axes[:, 0])

    def normal(tilt: np.ndarray) -> np.ndarray:
        return unit([0, 0, 1] + np.tan(tilt[0]) * ahead + np.tan(tilt[1]) * axes[:, 0])

    def cost(tilt: np.ndarray) -> float:
        return -_correlation(lines, -normal(tilt).astype(np.float32))

    best = min(map(np.array, product(PITCHES, ROLLS)), key=cost)
    if -cost(best) < LEAST_CORRELATION[0]:
        return None
    options = {"initial_simplex": best + 0.04 * np.eye(3, 2), "xatol": 1e-3, "fatol": 1e-3}
    found = optimize.minimize(cost, best, method="Nelder-Mead", options=options)
    return Plane(normal(found.x), 1.0) if -found.fun > LEAST_CORRELATION[1] else None


def on_table(scene: Scene, table: Plane, rim: float, rng: np.random.Generator) -> Scene:
    """With that ground, as far as it extends."""
    around = with_ground(scene.surroundings, table, EDGE_SIZE)
    lines = _sightlines(scene, rim, rng)
    for _ in range(EDGE_ROUNDS):
        around = laid_out(around, lines, 2 * EDGE_SIZE, 0.0, finds_new=False)
    return Scene(scene.frames, scene.surface, scene.material, around)


def _sightlines(scene: Scene, rim: float, rng: np.random.Generator) -> Sightlines:
    return Sightlines.of(scene.observe(*(draw(scene.frames, RAYS, rng) for draw in (draw_samples, draw_backdrop))), rim)


def _correlation(lines: Sightlines, plane: np.ndarray) -> float:
    """Between the detail of the direct rays and of the reflected ones, where both meet the plane near the ball."""
    slopes = lines.rays @ plane
    places = lines.origins + ((1 - lines.origins @ plane) / slopes.clip(1e-6))[:, None] * lines.rays
    is_near = np.einsum("ni,ni->n", places, places) < NEAR**-2
    places, tones, is_direct = places[is_near], lines.colours[is_near] @ CHANNEL_MIX, lines.is_direct[is_near]
    columns = np.stack([tones * is_direct, is_direct, tones * ~is_direct, ~is_direct], 1)
    sums = cubemap.scatter(places, columns, SIZES[1])
    weights = np.minimum(sums[..., 1::2].min(-1, keepdims=True), 3)
    means = sums[..., ::2] / (sums[..., 1::2] + 1e-9)
    coarse = np.concatenate([weights * means, weights, weights], -1)
    while coarse.shape[1] > SIZES[0] + 1:
        coarse = cubemap.halved(coarse)
    detail = (means - cubemap.enlarged(coarse / (coarse[..., 3:] + 1e-9), SIZES[1])[..., :2]).reshape(-1, 2)
    if weights.any():  # with the same contrast everywhere, or one edge, such as the horizon, would fit some plane
        usual = np.quantile(np.abs(detail).mean(1), 0.5, weights=weights.ravel(), method="inverted_cdf")
        detail = np.tanh(detail / (usual + 1e-6))
    products = detail.T @ (weights.reshape(-1, 1) * detail)
    return float(products[0, 1] / (np.trace(products) / 2 + 1e-9) * min(weights.sum() / (3 * FEWEST), 1))
