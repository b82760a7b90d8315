"""Which way is up. In a built place, lines are vertical or level. Anywhere, colours lie in layers: sky or ceiling,
then walls, then ground."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from ...formats.camera import Camera
from ...formats.sphere import equirect_directions, unit
from ...parallel import each
from .lines import TOLERANCE, Segments, backdrop_lines, fit_axes, longest, reflected_lines
from .views import BallView, headings, reflections, unwrapped

TILTS = np.radians(np.arange(-80, 61, 2.0))  # of the camera, which are searched
ROLLS = np.radians(np.arange(-12, 12.1, 1.5))
# Cameras are held level from side to side, and look down at a ball more often than up.
ROLL_SIGMA, DOWN_SIGMA, UP_SIGMA = np.radians([4.0, 25.0, 15.0])
HEADINGS = 45  # bins in a quarter turn
LINE_EVIDENCE = 2.5  # log odds for each standard deviation by which one up has more support than the others
CHANCE = 4.0  # segments' worth of support that any texture gives some direction
LAYER_EVIDENCE = 20.0  # log odds of an up whose elevations explain all of the colours
LAYERS = 14  # bands of elevation
LAYERED_HEIGHT = 24  # rows of the map that is cut into them
CLEAR = 3.5  # log odds over the usual guess, from which the picture is believed
LINED = 7.0  # and from which the lines are, on their own
LENS_SIGMA = 0.6  # of the ball's half-angle, where the lens is only a guess


@dataclass(frozen=True)
class _Guess:
    axes: Rotation  # its Z is up
    is_clear: bool
    is_lined: bool  # the lines alone make it clear


def stand_upright(views: list[BallView]) -> tuple[list[BallView], str]:
    """With Z up and the first camera towards +X; and where up comes from: "picture", "cameras" or "assumed"."""
    ends = [find(view) for view in views for find in (reflected_lines, backdrop_lines)]
    segments = Segments.between(longest(np.concatenate(ends)))
    guess = _search(views, segments)
    axes = fit_axes(lambda _: segments, guess.axes, 0)[0] if guess.is_lined else guess.axes
    up = axes.as_matrix()[:, 2]
    source = "picture"
    if not guess.is_clear:
        up = unit(least_squares(lambda up: _departures(views, unit(up)), up).x)
        source = "cameras" if len(views) > 1 else "assumed"
    back = -_middle_ray(views[0].camera)
    forward = unit(back - up * (back @ up))
    return [view.turned(np.array([forward, np.cross(up, forward), up])) for view in views], source


def straightened(view: BallView) -> BallView | None:
    """With the lens at which the reflected lines meet in their vanishing points; None if there are no clear ones."""
    ends = longest(reflected_lines(view))
    if not (guess := _search([view], Segments.between(ends))).is_lined:
        return None
    pixels = reflections(view.ball_camera, ends)[0]
    sigma = LENS_SIGMA / float(np.linalg.norm(view.camera.position))
    _, inverse_depth = fit_axes(
        lambda tried: Segments.between(headings(view.ball_camera, pixels, tried)[0]), guess.axes, sigma
    )
    return view.absorbing(inverse_depth)


def _search(views: list[BallView], segments: Segments) -> _Guess:
    """Over a grid of tilts and rolls. Unless the picture is clear, it is the one that is most level."""
    frames = Rotation.from_euler("yx", np.stack(np.meshgrid(-TILTS, ROLLS), -1).reshape(-1, 2)).as_matrix()
    prior = -0.5 * np.square(_departures(views, frames[:, :, 2])).sum(0)
    support, turns = np.concatenate(each(lambda some: _support(segments, some), np.array_split(frames, 8)), 1)
    lines = LINE_EVIDENCE * (support - np.median(support)) / np.hypot(support.std(), CHANCE)
    layers = LAYER_EVIDENCE * _layering(views, frames[:, :, 2])
    posterior = prior + lines + layers - np.median(layers)
    is_clear = bool(posterior.max() - prior.max() > CLEAR)
    best = (posterior if is_clear else prior).argmax()
    axes = Rotation.from_matrix(frames[best]) * Rotation.from_euler("z", turns[best])
    return _Guess(axes, is_clear, is_clear and bool(lines[best] > LINED))


def _middle_ray(camera: Camera) -> np.ndarray:
    return camera.rays(np.array([camera.width, camera.height]) / 2)


def _departures(views: list[BallView], ups: np.ndarray) -> np.ndarray:
    """(2 * views, ...): each camera's roll and tilt, in their usual deviations."""
    rows = []
    for view in views:
        ahead = _middle_ray(view.camera)
        tilt = np.arcsin(ups @ ahead)
        roll = np.arcsin(ups @ unit(np.cross(view.camera.axes[:, 1], ahead)))
        rows += [roll / ROLL_SIGMA, tilt / np.where(tilt < 0, DOWN_SIGMA, UP_SIGMA)]
    return np.array(rows)


def _support(segments: Segments, frames: np.ndarray) -> np.ndarray:
    """(2, frames): the weight of the segments that each (3, 3) frame explains at its best heading, and that heading."""
    vertical = np.exp(-0.5 * (segments.misses(frames[:, :, 2]) / TOLERANCE) ** 2)
    x, y = (frames[:, :, axis] @ segments.normals.T for axis in (0, 1))
    bins = (np.arctan2(y, x) / (np.pi / 2) % 1 * HEADINGS).astype(int) % HEADINGS
    rows = HEADINGS * np.arange(len(frames))[:, None]
    votes = np.bincount((rows + bins).ravel(), ((1 - vertical) * segments.weights).ravel(), rows.size * HEADINGS)
    votes = votes.reshape(-1, HEADINGS)
    votes = votes + 0.5 * (np.roll(votes, 1, 1) + np.roll(votes, -1, 1))
    on_horizon = np.exp(-0.5 * (np.hypot(x, y) / TOLERANCE) ** 2)
    support = (vertical + on_horizon) @ segments.weights + votes.max(1)
    return np.array([support, (votes.argmax(1) + 0.5) / HEADINGS * np.pi / 2])


def _layering(views: list[BallView], ups: np.ndarray) -> np.ndarray:
    """For each up, the share of the reflection's variance in colour that elevation explains."""
    colours = np.reshape([np.log(unwrapped(view, LAYERED_HEIGHT)[0] + view.toe) for view in views], (-1, 3))
    directions = np.tile(equirect_directions(LAYERED_HEIGHT).reshape(-1, 3), (len(views), 1))
    shown = np.isfinite(colours[:, 0])
    colours = colours[shown]
    directions = directions[shown]
    grey = colours.mean(1, keepdims=True)
    areas = np.hypot(*directions.T[:2])
    values = np.hstack([np.tanh(grey - np.median(grey)), 2 * (colours - grey)])
    values -= np.average(values, 0, areas)
    layers = (np.arccos((ups @ directions.T).clip(-1, 1)) / np.pi * LAYERS).astype(int).clip(0, LAYERS - 1)
    layers += LAYERS * np.arange(len(ups))[:, None]
    sums = [np.bincount(layers.ravel(), np.tile(w, len(ups)), LAYERS * len(ups)) for w in (areas, *(areas * values.T))]
    explained = (np.square(sums[1:]).sum(0) / (sums[0] + 1e-9)).reshape(-1, LAYERS).sum(1)
    return explained / (areas @ np.square(values).sum(1) + 1e-9)
