"""Which way is up, from the straight lines and the colours in the reflection and the backdrop.

Each line segment lies on a great circle. In a built place, most of those pass through the zenith or through one of two
points on the horizon, a quarter turn apart. Anywhere, colours lie in layers: sky or ceiling, then walls, then ground.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from ...formats.camera import Camera
from ...formats.colour import LUMINANCE
from ...formats.sphere import CUBE_FACES, equirect_directions, unit
from ...trainer.compute.threads import each
from .views import BallView, headings, pixel_grid, reflections, sampled, unwrapped

FACE_SIDES = (160, 480)  # pixels, of the perspective pictures that lines are found in
FACE_ANGLE = np.radians(105)
RIM = 0.96  # radii; beyond this a small error in the outline bends lines
SHORTEST = 10  # pixels
MOST_SEGMENTS = 900
FULL_LENGTH = np.radians(10)  # of a segment that counts as one
TOLERANCE = np.radians(2.0)  # by which a segment may point past its vanishing point
TILTS, ROLLS = np.radians(np.arange(-80, 61, 2.0)), np.radians(np.arange(-12, 12.1, 1.5))
# Cameras are held level from side to side, and look down at a ball more often than up.
ROLL_SIGMA, DOWN_SIGMA, UP_SIGMA = np.radians([4.0, 25.0, 15.0])
HEADINGS = 45  # bins in a quarter turn
LINE_EVIDENCE = 2.5  # log odds for each standard deviation by which one up has more support than the others
CHANCE = 4.0  # segments' worth of support that any texture gives some direction
LAYER_EVIDENCE = 20.0  # log odds of an up whose elevations explain all of the colours
LAYERS, LAYERED_HEIGHT = 14, 24  # bands of elevation, and rows of the map that is cut into them
CLEAR = 7.0  # log odds over the usual guess, from which the picture is believed
SMEARED = (0.7, np.radians(12))  # radii and an angle: beyond the first, a squeezed texture passes for radial lines


@dataclass(frozen=True)
class _Segments:
    normals: np.ndarray  # (N, 3), of their great circles
    middles: np.ndarray  # (N, 3)
    weights: np.ndarray  # (N,)

    @classmethod
    def between(cls, ends: np.ndarray) -> _Segments:
        """From (N, 2, 3) directions."""
        weights = np.minimum(np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1) / FULL_LENGTH, 2)
        return cls(unit(np.cross(ends[:, 0], ends[:, 1])), unit(ends.sum(1)), weights)

    def misses(self, points: np.ndarray) -> np.ndarray:
        """(..., N): the sine of the angle between each segment and the way to (..., 3) vanishing points."""
        return points @ self.normals.T / np.sqrt(1.01 - (points @ self.middles.T) ** 2)


def stand_upright(views: list[BallView]) -> tuple[list[BallView], str]:
    """With Z up and the first camera towards +X; and where up comes from: "picture", "cameras" or "assumed"."""
    ends = np.concatenate([ends for found in each(_line_ends, views) for ends in found])
    segments = _Segments.between(ends[np.argsort((ends[:, 0] * ends[:, 1]).sum(1))[:MOST_SEGMENTS]])
    frames = Rotation.from_euler("yx", np.stack(np.meshgrid(-TILTS, ROLLS), -1).reshape(-1, 2)).as_matrix()
    prior = _prior(views, frames[:, :, 2])
    support, headings = np.concatenate(each(lambda some: _support(segments, some), np.array_split(frames, 8)), 1)
    lines = LINE_EVIDENCE * (support - np.median(support)) / np.hypot(support.std(), CHANCE)
    layers = LAYER_EVIDENCE * _layering(views, frames[:, :, 2])
    posterior = prior + lines + layers - np.median(layers)
    best = int(posterior.argmax())
    if posterior[best] - prior.max() > CLEAR:
        frame = Rotation.from_matrix(frames[best]) * Rotation.from_euler("z", headings[best])
        up, source = _refined(segments, frame) if lines[best] > CLEAR else frames[best, :, 2], "picture"
    else:
        up = unit(least_squares(lambda up: _departures(views, unit(up)), frames[prior.argmax(), :, 2]).x)
        source = "cameras" if len(views) > 1 else "assumed"
    back = -_middle_ray(views[0].camera)
    forward = unit(back - up * (back @ up))
    return [view.turned(np.array([forward, np.cross(up, forward), up])) for view in views], source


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


def _prior(views: list[BallView], ups: np.ndarray) -> np.ndarray:
    return -0.5 * np.square(_departures(views, ups)).sum(0)


def _support(segments: _Segments, frames: np.ndarray) -> np.ndarray:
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
    colours, directions = colours[shown], directions[shown]
    grey, areas = colours.mean(1, keepdims=True), np.hypot(*directions.T[:2])
    values = np.hstack([np.tanh(grey - np.median(grey)), 2 * (colours - grey)])
    values -= np.average(values, 0, areas)
    layers = (np.arccos((ups @ directions.T).clip(-1, 1)) / np.pi * LAYERS).astype(int).clip(0, LAYERS - 1)
    layers += LAYERS * np.arange(len(ups))[:, None]
    sums = [np.bincount(layers.ravel(), np.tile(w, len(ups)), LAYERS * len(ups)) for w in (areas, *(areas * values.T))]
    explained = (np.square(sums[1:]).sum(0) / (sums[0] + 1e-9)).reshape(-1, LAYERS).sum(1)
    return explained / (areas @ np.square(values).sum(1) + 1e-9)


def _refined(segments: _Segments, start: Rotation) -> np.ndarray:
    def errors(turn: np.ndarray) -> np.ndarray:
        misses = np.abs(segments.misses((Rotation.from_rotvec(turn) * start).as_matrix().T)).min(0)
        return np.sqrt(segments.weights) * misses / np.hypot(misses, TOLERANCE)

    return (Rotation.from_rotvec(least_squares(errors, np.zeros(3), max_nfev=30).x) * start).as_matrix()[:, 2]


def _line_ends(view: BallView) -> list[np.ndarray]:
    """(N, 2, 3) directions, for each of six perspective pictures of the reflection and for the backdrop."""
    side, found = int(np.clip(1.6 * view.ellipse.radius, *FACE_SIDES)), []
    ball = cv2.GaussianBlur(np.log(view.ball.light @ LUMINANCE + view.toe), (0, 0), max(view.ellipse.radius / 600, 0.3))
    for forward, right, down in CUBE_FACES.values():
        face = Camera.from_angle(np.eye(4), side, side, FACE_ANGLE).posed(
            np.transpose([right, down, forward]), np.zeros(3)
        )
        pixels, passing = reflections(view.ball_camera, face.rays())
        picture = sampled(ball, pixels)
        ends = face.rays(_segments(picture, passing < RIM, view.toe))
        is_outer = reflections(view.ball_camera, unit(ends.sum(1)))[1] > SMEARED[0]
        is_radial = np.abs(_Segments.between(ends).misses(unit(view.camera.position))) < np.sin(SMEARED[1])
        found.append(ends[~(is_outer & is_radial)])
    camera = view.backdrop_camera
    pixels = pixel_grid(camera.height, camera.width)
    picture = np.log(view.backdrop.light @ LUMINANCE + view.toe)
    return [*found, camera.rays(_segments(picture, headings(camera, pixels)[1] > 1.1, view.toe))]


def _segments(log_light: np.ndarray, is_usable: np.ndarray, toe: float) -> np.ndarray:
    """(N, 2, 2) ends, by LSD (von Gioi et al., 2012)."""
    picture = np.nan_to_num(50 * (log_light - np.log(toe))).clip(0, 255).astype(np.uint8)
    lines = cv2.createLineSegmentDetector().detect(picture)[0]
    ends = np.empty((0, 2, 2)) if lines is None else lines.reshape(-1, 2, 2).astype(float)
    is_usable = cv2.erode((is_usable & np.isfinite(log_light)).view(np.uint8), np.ones((5, 5), np.uint8))
    columns, rows = np.moveaxis(ends.astype(int).clip(0, np.subtract(picture.shape[::-1], 1)), -1, 0)
    return ends[is_usable[rows, columns].all(1) & (np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1) > SHORTEST)] + 0.5
