"""The plane that the object stands on, and the pixels that move with it."""

import cv2
import numpy as np
from scipy import optimize

from ..formats.sphere import unit
from .closeups import LEAST_NOISE, PATTERN, SIDE, WHOLLY_CLEAR, WINDOW, CloseUp, Plane, blurred, neighbours
from .outlines import largest_component

DEPTHS = np.geomspace(0.2, 4, 40)  # object radii below the centre at which the plane is looked for
PAIRS = 16  # of views that are compared in that search
PAIR_PIXELS = 400  # of each pair; three unknowns need no more
SAMPLE_STRIDE = 16  # pixels between those whose median gives the exposure and the usual error
CONVERGED = {"xatol": 2e-3, "fatol": 1e-3}  # radii and correlation; a tenth of a close-up's pixel
SEARCH = ((np.radians(5), 0.1), (np.radians(12), 0.03))  # the angle between such views, and the search's first step
LEAST_CORRELATION = 0.4  # between them; a plane that gives less is not there, or has no pattern
SURE_CORRELATION = 0.6  # at which a patch is surely ground
NEIGHBOUR_ANGLES = np.radians([6, 12, 22, 40])  # from a view to those that it is compared with
MISMATCH = 3.0  # times the ground's usual squared error, at which a pixel is as likely something else


def find_ground(views: list[CloseUp], level: np.ndarray) -> Plane | None:
    """None unless a patterned plane lies close below the object. `level` turns the world roughly upright."""

    def plane(depth_and_tilt: np.ndarray) -> Plane:
        return Plane(unit(np.append(depth_and_tilt[1:], 1) @ level), depth_and_tilt[0])

    def cost(depth_and_tilt: np.ndarray, sweep: _Sweep) -> float:
        return -sweep.correlation(plane(depth_and_tilt))

    sweeps = [_Sweep(views, level[2], angle) for angle, _ in SEARCH]
    best = min((np.array([depth, 0, 0]) for depth in DEPTHS), key=lambda guess: cost(guess, sweeps[0]))
    for sweep, (_, step) in zip(sweeps, SEARCH, strict=True):
        options = {"initial_simplex": best + step * np.eye(4, 3)} | CONVERGED
        best = optimize.minimize(cost, best, (sweep,), "Nelder-Mead", options=options).x
    is_close = DEPTHS[0] <= best[0] <= DEPTHS[-1]
    return plane(best) if is_close and sweeps[-1].correlation(plane(best)) > LEAST_CORRELATION else None


def compare_with_ground(view: CloseUp, views: list[CloseUp], ground: Plane) -> tuple[np.ndarray, np.ndarray]:
    """Two masks of a view: how far the ground extends, and where it really shows."""
    votes, voters, correlation = np.zeros((3, SIDE, SIDE), np.float32)
    low = view.clear & _lower_half(view, ground.normal)
    for other in neighbours(views, view, NEIGHBOUR_ANGLES):
        homography = ground.homography(view.camera, other.camera)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        tones, pattern, coverage = (
            cv2.warpPerspective(layer, homography, (SIDE, SIDE), flags=flags)
            for layer in (other.tones, other.pattern, other.clear.astype(np.float32))
        )
        clear = coverage > WHOLLY_CLEAR
        if not len(sample := np.flatnonzero(clear & low)[::SAMPLE_STRIDE]):
            continue
        difference = view.tones - tones
        difference -= np.median(difference.reshape(-1, 3)[sample], 0)  # of exposure and white balance
        error = np.square(difference) @ np.full(3, 1 / 3, np.float32)
        tolerance = MISMATCH * (np.median(error.ravel()[sample]) + LEAST_NOISE**2)
        votes += clear * (tolerance - error) / (tolerance + error)  # bounded, or a bright rim would spread
        voters += clear
        power = view.pattern**2 + pattern**2
        correlation += (clear & view.clear) * (2 * view.pattern * pattern - SURE_CORRELATION * power)
    extent = _convex_hull(largest_component(view.clear & (blurred(correlation, PATTERN) > 0)))
    return extent, extent & (blurred(votes / voters.clip(1), WINDOW) > 0)


class _Sweep:
    """Pixels beside and below the object, to be looked up in views that are `angle` away."""

    def __init__(self, views: list[CloseUp], up: np.ndarray, angle: float) -> None:
        rng = np.random.default_rng(0)
        self._pairs = []
        for view in views[:: -(-len(views) // PAIRS)]:
            places = np.argwhere(view.clear & _lower_half(view, up))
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


def _lower_half(view: CloseUp, up: np.ndarray) -> np.ndarray:
    right, down, _ = up @ view.camera.axes
    offsets = np.arange(SIDE) - SIDE / 2
    return right * offsets + down * offsets[:, None] < 0


def _convex_hull(mask: np.ndarray) -> np.ndarray:
    hull = np.zeros(mask.shape, np.uint8)
    if mask.any():
        cv2.fillConvexPoly(hull, cv2.convexHull(cv2.findNonZero(mask.view(np.uint8))), (1,))
    return hull > 0
