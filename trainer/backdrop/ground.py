"""Finding the plane that the object stands on, from how the backdrop below it moves between neighbouring views."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy import optimize

from ...formats.camera import Camera
from ...formats.poses import upright
from ...formats.sphere import unit
from ..capture.frame import Frame

BLUR = 1.0  # pixels; against noise, and so that a slanted plane looks alike from near and far
PATTERN = 6.0  # pixels; coarser changes of brightness may be the exposure's or the gloss's
TOE = 10.0  # 8-bit codes added before the logarithm, since the darkest are mostly noise
LEAST_NOISE = 0.01  # of a tone, which is a log colour
FIELD = 2.0  # object radii to each side of its centre, within which the ground is looked for
DEPTHS = np.geomspace(0.2, 4, 40)  # object radii below the centre at which the plane is looked for
PAIRS = 16  # of views that are compared in that search
PAIR_PIXELS = 400  # of each pair; three unknowns need no more
CONVERGED = {"xatol": 2e-3, "fatol": 1e-3}  # radii and correlation; a tenth of a picture's pixel
SEARCH = ((np.radians(5), 0.1), (np.radians(12), 0.03))  # the angle between such views, and the search's first step
LEAST_CORRELATION = 0.4  # between them; a plane that gives less is not there, or has no pattern


@dataclass(frozen=True, eq=False)
class Picture:
    """Small and undistorted. The camera is in the frame in which the object fills the unit ball."""

    camera: Camera
    codes: np.ndarray  # (H, W, 3), float32: gamma-encoded, from 0 to 255
    shown: np.ndarray  # (H, W), bool: within the photograph
    mask: np.ndarray  # the same: where the object is thought to be

    @cached_property
    def clear(self) -> np.ndarray:
        return self.shown & ~self.mask

    @cached_property
    def tones(self) -> np.ndarray:
        """Logarithms of the colours, so that shadows count as much as light."""
        return np.log(blurred(self.codes, BLUR) + np.float32(TOE))

    @cached_property
    def pattern(self) -> np.ndarray:
        """The surroundings' detail, with the same contrast everywhere, so that no bright edge outvotes the rest."""
        weights = self.clear.astype(np.float32)
        totals = blurred(weights, PATTERN) + 1e-6
        detail = self.tones.mean(-1)
        detail -= blurred(weights * detail, PATTERN) / totals
        return weights * detail / np.sqrt(blurred(weights * detail**2, PATTERN) / totals + LEAST_NOISE**2)

    def below(self, up: np.ndarray) -> np.ndarray:
        """The clear pixels that are near the object, and lower than its centre."""
        middle, depth = self.camera.project(np.zeros(3))
        right, down, _ = up @ self.camera.axes
        x, y = np.arange(self.camera.width) - middle[0], np.arange(self.camera.height)[:, None] - middle[1]
        is_near = np.maximum(np.abs(x), np.abs(y)) <= FIELD * self.camera.focal[0] / depth
        return self.clear & is_near & (right * x + down * y < 0)


@dataclass(frozen=True)
class Plane:
    normal: np.ndarray  # (3,), unit, towards the cameras' side
    depth: float  # behind the origin; infinite for a distant backdrop

    def heights(self, points: np.ndarray) -> np.ndarray:
        return points @ self.normal + self.depth

    def homography(self, one: Camera, other: Camera) -> np.ndarray:
        """From the pixels of one camera to those of the other, as OpenCV counts them."""
        through = np.eye(3) - np.outer(one.position - other.position, self.normal) / self.heights(one.position)
        return other.opencv_intrinsics @ other.axes.T @ through @ one.axes @ np.linalg.inv(one.opencv_intrinsics)


def blurred(image: np.ndarray, deviation: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), deviation)


def neighbours[P: Picture](views: Sequence[P], view: P, angles: np.ndarray) -> list[P]:
    """The other views that are closest to those `angles` around the object, to the left and to the right."""
    positions = np.array([other.camera.position for other in views])
    apart = np.arccos((unit(positions) @ unit(view.camera.position)).clip(-1, 1))
    rightwards = (positions - view.camera.position) @ view.camera.axes[:, 0]
    sides = [np.flatnonzero(side) for side in (rightwards < 0, rightwards > 0) if side.any()]
    chosen = {side[np.abs(apart[side] - angle).argmin()] for side in sides for angle in angles}
    return [views[index] for index in sorted(chosen)]


def ground_of(frames: list[Frame]) -> Plane | None:
    """`find_ground` in the frames' backdrops."""
    pictures = []
    for frame in frames:
        if backdrop := frame.backdrop:
            codes = 255 * np.sqrt((backdrop.colour / frame.exposure.astype(np.float32)).clip(0, 1))
            pictures.append(Picture(frame.backdrop_camera, codes, np.ones_like(backdrop.clear), ~backdrop.clear))
    return find_ground(pictures, upright(np.array([one.camera.to_world for one in pictures]))) if pictures else None


def find_ground(views: Sequence[Picture], level: np.ndarray) -> Plane | None:
    """None unless a patterned plane lies close below the object. `level` turns the world roughly upright."""

    def plane(depth_and_tilt: np.ndarray) -> Plane:
        return Plane(unit(np.append(depth_and_tilt[1:], 1) @ level), depth_and_tilt[0])

    def cost(depth_and_tilt: np.ndarray, sweep: _Sweep) -> float:
        return -sweep.correlation(plane(depth_and_tilt))

    sweeps = [_Sweep(views, level[2], angle) for angle, _ in SEARCH]
    best = min((np.array([depth, 0, 0]) for depth in DEPTHS), key=lambda guess: cost(guess, sweeps[0]))
    if -cost(best, sweeps[0]) < LEAST_CORRELATION / 2:
        return None
    for sweep, (_, step) in zip(sweeps, SEARCH, strict=True):
        options = {"initial_simplex": best + step * np.eye(4, 3)} | CONVERGED
        best = optimize.minimize(cost, best, (sweep,), "Nelder-Mead", options=options).x
    is_close = DEPTHS[0] <= best[0] <= DEPTHS[-1]
    return plane(best) if is_close and sweeps[-1].correlation(plane(best)) > LEAST_CORRELATION else None


class _Sweep:
    """Pixels beside and below the object, to be looked up in views that are `angle` away."""

    def __init__(self, views: Sequence[Picture], up: np.ndarray, angle: float) -> None:
        rng = np.random.default_rng(0)
        self._pairs = []
        for view in views[:: -(-len(views) // PAIRS)]:
            places = np.argwhere(view.below(up))
            places = places[rng.permutation(len(places))[:PAIR_PIXELS]]
            for other in neighbours(views, view, np.array([angle]))[:1] if len(places) else ():
                pixels = places[None, :, ::-1].astype(np.float32)
                self._pairs.append((view.camera, pixels, view.pattern[*places.T], other))

    def correlation(self, ground: Plane) -> float:
        total = 0.0
        for camera, pixels, own, other in self._pairs:
            if ground.heights(camera.position) > 0:
                moved = cv2.perspectiveTransform(pixels, ground.homography(camera, other.camera))
                seen = cv2.remap(other.pattern, moved[..., 0], moved[..., 1], cv2.INTER_LINEAR)[0]
                total += float(2 * own @ seen / (own @ own + seen @ seen + 1e-9))
        return total / max(len(self._pairs), 1)
