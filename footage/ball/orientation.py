"""Turning several positions into one world, in which their reflections lie on each other."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.spatial.transform import Rotation

from ...formats.errors import PanoLessError
from ...formats.sphere import unit
from ...parallel import each
from ...trainer.model import cubemap
from .stills import shrunk
from .views import BallView, headings, pixel_grid

RADIUS = 220  # pixels of the ball, at most, that are compared
RIM = 0.975  # radii; beyond this the reflection is too squeezed to compare
TRIED = 24_000  # rotations, which leaves none more than about 7 degrees from the truth
FINALISTS = 6  # of those rotations, which are refined
SIZES = (8, 16, 32, 64, 64)  # cube faces at which the maps are compared, from the search to the last step
DENSEST = 40  # the same, of the directions that are compared
ITERATIONS = 4  # at each size
OVERSHOOT = 1.5  # on each step; detail that only one view has inflates the slopes, and shortens the steps
CONTRAST = 0.4  # log light at which detail saturates
OUTLIER = 0.25  # difference of detail that halves a weight
DIFFERENCE_STEP = 0.3  # radians, over the cube face's side, for the finite differences
MAX_INVERSE_DEPTH = 0.3  # per radius; bounds the fit
SAME_PLACE = 0.3  # correlation of two reflections' detail, below which they are of different surroundings


def orient(views: list[BallView], is_lens_known: bool) -> tuple[list[BallView], float]:
    """Two or more views in the first one's world, and one over the surroundings' usual distance in radii.

    An unknown focal length has the same effect as that distance, so the focal length is corrected instead."""
    maps = each(_Unwrapped, views)
    placed = {0: Rotation.identity()}
    inverse_depths: list[list[float]] = [[] for _ in views]

    @cache
    def searched(one: int, other: int) -> _Fit:
        return _searched(maps[one], maps[other])

    while len(placed) < len(views):
        pairs = [(known, new) for known in placed for new in range(len(views)) if new not in placed]
        known, new = max(pairs, key=lambda pair: searched(*pair).likeness)
        fit = searched(known, new)
        for size in SIZES[2:]:
            fit = _refined(fit, maps[known], maps[new], size)
        if fit.likeness < SAME_PLACE:
            names = [views[index].bracket.reference.still.name for index in (known, new)]
            raise PanoLessError(
                f"The balls in {names[0]} and {names[1]} do not reflect the same surroundings; leave the ball in "
                "place and move only the camera, or reconstruct each on its own."
            )
        placed[new] = placed[known] * fit.rotation.inv()
        for index, inverse_depth in zip((known, new), fit.inverse_depths, strict=True):
            inverse_depths[index].append(inverse_depth)
    means = [float(np.mean(found)) for found in inverse_depths]
    if not is_lens_known:
        views = [_facing(view.absorbing(mean), view) for view, mean in zip(views, means, strict=True)]
    turned = [view.turned(placed[index].as_matrix()) for index, view in enumerate(views)]
    return turned, max(float(np.mean(means)), 0.0) if is_lens_known else 0.0


def _facing(view: BallView, other: BallView) -> BallView:
    """Turned until the ball is seen from the same side as in the `other`, and with the same side up."""
    frames = [
        [unit(one.camera.position), one.ball_camera.rays(one.ellipse.centre + np.array([1, 0]))]
        for one in (other, view)
    ]
    return view.turned(Rotation.align_vectors(*frames, weights=[np.inf, 1])[0].as_matrix())


@dataclass(frozen=True)
class _Fit:
    rotation: Rotation  # from the first view's world to the second's
    inverse_depths: np.ndarray  # (2,): each view has its own, which also takes up an error in its lens
    likeness: float = 0.0


class _Unwrapped:
    def __init__(self, view: BallView) -> None:
        scale = min(RADIUS / view.ellipse.radius, 1.0)
        light = shrunk(view.ball.light, scale)
        directions, passing = headings(view.ball_camera, pixel_grid(*light.shape[:2]) / scale)
        values = np.log(light[passing < RIM] + view.toe)
        self._values = np.column_stack([values, np.ones(len(values))])
        self._directions = directions[passing < RIM]
        self._camera = view.camera
        self.detail = cache(self._detail)

    def _detail(self, size: int) -> np.ndarray:
        """An atlas of bounded contrast for far surroundings, with the share that is seen in its last channel."""
        sums = cubemap.scatter(self._directions, self._values, size)
        usual = float(np.median(sums[..., 3])) + 1e-6
        coarse = cubemap.smooth_mean(cubemap.halved(cubemap.halved(sums)), usual)
        contrast = np.tanh((cubemap.smooth_mean(sums, 0.1 * usual) - cubemap.enlarged(coarse, size)) / CONTRAST)
        seen = (sums[..., 3:] / (0.3 * usual)).clip(0, 1)
        return np.concatenate([contrast[..., :3] * seen, seen], -1)

    def seen(self, directions: np.ndarray, size: int, inverse_depth: float) -> np.ndarray:
        """(N, 4) of that atlas. With parallax: a ray passes the centre at the sine of half its turn."""
        towards = np.float32(unit(self._camera.position))
        cosines = (directions @ towards).clip(-1, 1)[:, None]
        half_angle = np.arcsin(1 / np.linalg.norm(self._camera.position))
        turns = np.arccos(cosines)
        turns += np.float32(inverse_depth) * np.sin(
            turns / 2 + np.float32((half_angle + inverse_depth) / 2) * np.sin(turns / 2)
        )
        far = np.cos(turns) * towards + np.sin(turns) * unit(directions - cosines * towards)
        return cubemap.sample(self.detail(size), far)


def _searched(one: _Unwrapped, other: _Unwrapped) -> _Fit:
    directions = _spread_directions(SIZES[0])
    tried = Rotation.random(TRIED, rng=0)
    fixed = cubemap.sample(one.detail(SIZES[0]), directions)
    moving = other.detail(SIZES[0])

    def likenesses(matrices: np.ndarray) -> np.ndarray:
        return _likeness(fixed, cubemap.sample(moving, directions @ matrices.astype(np.float32).swapaxes(1, 2)))

    scores = np.concatenate(each(likenesses, np.array_split(tried.as_matrix(), 32)))
    fits = [_refined(_Fit(tried[best], np.zeros(2)), one, other, SIZES[1]) for best in np.argsort(-scores)[:FINALISTS]]
    return max(fits, key=lambda fit: fit.likeness)


def _refined(fit: _Fit, one: _Unwrapped, other: _Unwrapped, size: int) -> _Fit:
    """Robust Gauss-Newton steps on the rotation and both inverse depths."""
    directions = _spread_directions(min(size, DENSEST))
    steps = np.eye(5) * DIFFERENCE_STEP / size

    def moved(change: np.ndarray) -> _Fit:
        inverse_depths = (fit.inverse_depths + change[3:]).clip(-MAX_INVERSE_DEPTH, MAX_INVERSE_DEPTH)
        return _Fit(Rotation.from_rotvec(change[:3]) * fit.rotation, inverse_depths)

    def sides(tried: _Fit) -> tuple[np.ndarray, np.ndarray]:
        turned = directions @ np.float32(tried.rotation.as_matrix().T)
        return one.seen(directions, size, tried.inverse_depths[0]), other.seen(turned, size, tried.inverse_depths[1])

    def errors(change: np.ndarray) -> np.ndarray:
        first, second = sides(moved(change))
        return (first[:, :3] * second[:, 3:] - second[:, :3] * first[:, 3:]).ravel()

    for _ in range(ITERATIONS):
        here, *nearby = each(errors, [np.zeros(5), *steps, *-steps])
        slopes = np.subtract(nearby[:5], nearby[5:]) / 2
        weighted = slopes / (1 + (here / OUTLIER) ** 2)
        fit = moved(-OVERSHOOT * steps @ np.linalg.solve(weighted @ slopes.T + 1e-3 * np.eye(5), weighted @ here))
    return replace(fit, likeness=float(_likeness(*sides(fit))))


def _likeness(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The correlation of (..., N, 4) samples of `detail`, where both are seen."""
    a, b = one[..., :3] * other[..., 3:], other[..., :3] * one[..., 3:]
    products = (np.einsum("...nc,...nc->...", x, y) for x, y in ((a, b), (a, a), (b, b)))
    shared, first, second = products
    return shared / np.sqrt(first * second + 1e-12)


def _spread_directions(size: int) -> np.ndarray:
    """About one for each node of an atlas."""
    return cubemap.node_directions(size)[:, :-1, :-1].reshape(-1, 3)
