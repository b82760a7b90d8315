"""Camera paths inside one hemisphere. A path is built around +X, then turned to its azimuth and elevation."""

from dataclasses import dataclass

import numpy as np

from ..formats.camera import Camera
from ..formats.errors import PanoLessError
from ..formats.sphere import unit
from .recipe import Recipe

PAPER_FOV = 39.6  # degrees: Blender's 50 mm lens, which the paper's dataset uses
FRAME_MARGIN = 1.08  # the frame's half-width over the bounding ball's, so that a shaky aim still holds the outline
SPIRAL_TURNS = 4  # neighbouring turns are then about as far apart as the neighbouring views of a short capture
STEEPEST = np.radians(85)  # a walk stays this far from the horizon at most, so its camera has a level
SHAKE_DISTANCE = 0.05  # a hand's drift toward and away from the object, as a share of the distance
SHAKE_AIM = 0.03  # its aim's drift, as a share of the object's radius; within FRAME_MARGIN
SHAKE_ROLL = np.radians(3)  # its largest roll, as of a camera that is held level by eye
SHAKE_WAVES = np.arange(2, 7)  # half periods along the path, so that the drift is slow next to the views' spacing


@dataclass(frozen=True)
class Ball:
    """A sphere that holds the reflector."""

    centre: np.ndarray
    radius: float

    @classmethod
    def around(cls, points: np.ndarray) -> "Ball":
        centre = (points.min(0) + points.max(0)).astype(float) / 2
        return cls(centre, float(np.linalg.norm(points - centre, axis=1).max()))


def plan_views(recipe: Recipe, ball: Ball) -> dict[str, list[Camera]]:
    """The "train" and "test" cameras. Training views are spread evenly along the path: every third of 100 + 200."""
    count = recipe.train_views + recipe.test_views
    distance, fov = _framing(recipe, ball.radius)
    rng = np.random.default_rng(recipe.seed)
    span = np.radians(recipe.span)
    tilt = np.radians(recipe.elevation)
    if recipe.path == "walk":  # it circles the vertical, where the other paths are tilted as a whole
        positions = distance * _handheld(count, span, rng, rise=tilt)
        tilt = 0.0
    else:
        positions = distance * _PATHS[recipe.path](count, span, rng)
    targets = np.zeros((count, 3))
    up = np.tile([0.0, 0.0, 1.0], (count, 1))
    if recipe.path in ("handheld", "walk"):
        targets = SHAKE_AIM * ball.radius * np.stack([_wander(count, rng) for _ in range(3)], -1)
        up += SHAKE_ROLL * _wander(count, rng)[:, None] * unit(np.cross(up, positions))
    forward = unit(targets - positions)
    right = unit(np.cross(forward, up))
    turn = rotation(np.radians([0, 0, recipe.azimuth])) @ rotation(np.array([0, -tilt, 0]))
    axes = turn @ np.stack([right, np.cross(forward, right), forward], -1)

    lens = Camera.from_angle(np.eye(4), recipe.size, recipe.size, fov)
    views: dict[str, list[Camera]] = {"train": [], "test": []}
    for index in range(count):
        split = "train" if index * recipe.train_views % count < recipe.train_views else "test"
        views[split].append(lens.posed(axes[index], ball.centre + turn @ positions[index]))
    return views


def jittered(cameras: list[Camera], degrees: float, seed: int) -> list[Camera]:
    """Each camera turned in place about a random axis, by an angle whose root mean square is `degrees`."""
    turns = np.random.default_rng([seed, 1]).normal(0, np.radians(degrees) / np.sqrt(3), (len(cameras), 3))
    return [one.posed(one.axes @ rotation(turn), one.position) for one, turn in zip(cameras, turns, strict=True)]


def _framing(recipe: Recipe, radius: float) -> tuple[float, float]:
    """The distance and the field of view in radians. Whichever is not given makes the reflector fill the frame."""
    reach = FRAME_MARGIN * radius
    if recipe.distance is None:
        fov = np.radians(recipe.fov or PAPER_FOV)
        return reach / np.sin(fov / 2), fov
    if recipe.distance <= reach:
        raise PanoLessError(f"The cameras would touch the reflector; the distance must be over {reach:.3g}.")
    return recipe.distance, np.radians(recipe.fov) if recipe.fov else 2 * np.arcsin(reach / recipe.distance)


def _arms(count: int) -> np.ndarray:
    """(count, 2) steps from -1 to 1 along a horizontal arm, then a vertical one. No view is repeated at the centre."""
    across = 2 * ((count + 2) // 4)  # about half, and even, so that this arm skips the centre
    steps = np.zeros((count, 2))
    steps[:across, 0] = np.linspace(-1, 1, across)
    steps[across:, 1] = np.linspace(-1, 1, count - across)
    return steps


def _on_sphere(angles: np.ndarray) -> np.ndarray:
    side, rise = angles.T
    return np.stack([np.cos(side) * np.cos(rise), np.sin(side) * np.cos(rise), np.sin(rise)], -1)


def _plus(count: int, span: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.column_stack([np.ones(count), _arms(count) * np.tan(span)])


def _cross(count: int, span: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return _on_sphere(_arms(count) * span)


def _spiral(count: int, span: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    reach = np.sqrt((np.arange(count) + 1) / count)  # equal steps along the curve
    phase = 2 * np.pi * SPIRAL_TURNS * reach
    return _on_sphere(reach[:, None] * np.column_stack([np.cos(phase), np.sin(phase)]) * span)


def _handheld(count: int, span: np.ndarray, rng: np.random.Generator, rise: float = 0.0) -> np.ndarray:
    angles = np.column_stack([np.linspace(-1, 1, count), _wander(count, rng)]) * span + [0, rise]
    return _on_sphere(angles.clip(-STEEPEST, STEEPEST)) * (1 + SHAKE_DISTANCE * (1 + _wander(count, rng)))[:, None]


def _wander(count: int, rng: np.random.Generator) -> np.ndarray:
    """A smooth random curve with a peak of 1 or -1: a sum of sines whose amplitudes fall with frequency."""
    waves = SHAKE_WAVES[:, None]
    phases = np.pi * waves * np.linspace(0, 1, count) + rng.uniform(0, 2 * np.pi, waves.shape)
    curve = (np.sin(phases) / waves).sum(0)
    return curve / np.abs(curve).max()


def rotation(vector: np.ndarray) -> np.ndarray:
    """The matrix that turns about `vector` by its length in radians."""
    angle = np.linalg.norm(vector)
    cross = np.cross(np.eye(3), unit(vector))
    return np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * cross @ cross


_PATHS = {"plus": _plus, "cross": _cross, "handheld": _handheld, "spiral": _spiral}
