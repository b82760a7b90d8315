"""The ball's outline: an ellipse, fitted to the outermost edge that runs all the way round."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from ...formats.colour import CLIPPED_CODE
from ..outlines import edge_contrast

SECTORS = 180  # around the outline; each finds the edge once
SECTOR_SAMPLES = 4  # radial profiles that are averaged in a sector
STEP = 0.5  # pixels between the samples of a profile
EDGE_FLOOR = 0.7  # codes per pixel; a gentler slope is noise
BEYOND = (2.0, 5.0)  # pixels outside an edge, over which the backdrop's own slopes are measured
CLEARED = 3.0  # pixels outside an edge, where its blur has ended
HYPOTHESES = 800  # ellipses that RANSAC draws, and as many circles
ELLIPTICITY_COST = 1.5  # mean edge contrast that an outline loses for each unit of (a - b) / (a + b)
ON_OUTLINE = 1.0  # pixels; an edge this near supports the outline
EDGE_INSET = 0.3  # pixels by which the steepest edge lies inside the outline, since the very rim mirrors the backdrop
BLOOM = 0.5  # pixels by which a clipped backdrop spreads over the rim
BLOOMED_WEIGHT = 0.3  # of such a sector, since that depends on how far it is clipped
CLEAR_EDGE = 0.3  # log contrast from which a slope counts as an edge
MAX_CONTRAST = 1.5  # log contrast at which an edge's vote is capped, so that a short bright arc cannot win
REWEIGHTINGS = 4  # of each robust fit
DAMPING = 1e-2  # keeps that fit solvable where few sectors have an edge
JITTERS = (1.0, 0.5, 0.25)  # pixels by which the best hypotheses are perturbed, round by round
ELITE = 10  # hypotheses that are kept in each round
OFFSPRING = 30  # perturbed copies of each
# The radius in pixels at which each search runs, and how far it reaches, as a share of that radius.
SEARCHES = ((80, 0.18), (160, 0.05))
MEASURED_RADIUS = 320  # pixels at most, for the last fit; a lens does not resolve a larger ball's rim any finer


@dataclass(frozen=True)
class Ellipse:
    centre: np.ndarray  # (2,), column and row, with pixel centres at +0.5
    shape: np.ndarray  # (2, 2), symmetric: takes the unit circle to the ellipse

    @classmethod
    def circle(cls, x: float, y: float, radius: float) -> Ellipse:
        return cls(np.array([x, y], float), radius * np.eye(2))

    @property
    def radius(self) -> float:
        return float(np.sqrt(abs(np.linalg.det(self.shape))))

    def points(self, angles: np.ndarray, radii: np.ndarray | float = 1.0) -> np.ndarray:
        """(..., 2) pixels at broadcast `angles` and `radii`, where the ellipse itself has radius 1."""
        return self.centre + np.stack([radii * np.cos(angles), radii * np.sin(angles)], -1) @ self.shape

    def depths(self, pixels: np.ndarray) -> np.ndarray:
        """About how many pixels inside it each of (..., 2) pixels is."""
        x, y = np.moveaxis((pixels - self.centre) @ np.linalg.inv(self.shape), -1, 0)
        return (1 - np.sqrt(x * x + y * y)) * self.radius

    def transformed(self, scale: float, shift: np.ndarray) -> Ellipse:
        return Ellipse(scale * self.centre + shift, scale * self.shape)

    def window(self, margin: float, width: int, height: int) -> tuple[slice, slice]:
        """The rows and columns of a picture that hold it, with a `margin` in radii."""
        reach = (1 + margin) * np.linalg.norm(self.shape, axis=0)
        low, high = (np.rint(self.centre + side * reach).astype(int).clip(0, (width, height)) for side in (-1, 1))
        return slice(low[1], high[1]), slice(low[0], high[0])


@dataclass(frozen=True)
class Outline:
    ellipse: Ellipse
    contrast: float  # the mean log ratio of the edge's slope to the backdrop's beyond it
    support: float  # share of the way round on which an edge lies on the ellipse
    scatter: float  # pixels by which those edges miss it
    blur: float  # pixels: the width of its sharper edges, which is 1 for a perfect lens


def rough_outline(picture: np.ndarray, guess: Ellipse) -> tuple[float, Ellipse]:
    """Within a fifth of a radius of the `guess`, with its mean contrast. `picture` is on the scale of 8-bit codes."""
    return _search(picture, guess, *SEARCHES[0])


def close_outline(picture: np.ndarray, rough: Ellipse) -> Outline:
    return measure_outline(picture, _search(picture, rough, *SEARCHES[1])[1], SEARCHES[1][0])


def measure_outline(picture: np.ndarray, guess: Ellipse, radius: float = MEASURED_RADIUS) -> Outline:
    """To a fraction of a pixel, from a `guess` that is within a hundredth of its radius."""
    part, ellipse, restore = enlargement(picture, guess, radius)
    for tolerance in (max(0.015 * ellipse.radius, 2.0), 1.5, 1.0):
        offsets, contrasts, slopes = _edges(part, ellipse, 2 * tolerance)
        peaks = (contrasts * np.exp(-0.5 * (offsets / tolerance) ** 2)).argmax(1)
        contrast = contrasts[np.arange(SECTORS), peaks]
        found = _subpixel_peaks(slopes, peaks, offsets)
        widths, is_white = _widths(part, ellipse, found, slopes[np.arange(SECTORS), peaks])
        clear = widths[contrast >= min(CLEAR_EDGE, contrast.max())]
        found += widths - np.median(clear)  # where the rim mirrors something like the backdrop, it is steepest inside
        found += BLOOM * is_white
        weights = contrast.clip(0, MAX_CONTRAST) * np.where(is_white, BLOOMED_WEIGHT, 1)
        harmonics = _harmonics(_angles(SECTORS))
        change = np.zeros(5)
        for _ in range(REWEIGHTINGS):
            robust = weights / (1 + ((found - harmonics @ change) / (tolerance / 2)) ** 2) ** 2
            normal = (harmonics.T * robust) @ harmonics + DAMPING * np.eye(5)
            change = np.linalg.solve(normal, harmonics.T @ (robust * found))
        ellipse = _moved(ellipse, change)
    ellipse = _moved(ellipse, np.array([EDGE_INSET, 0, 0, 0, 0]))
    misses = np.abs(found - harmonics @ change)
    on_outline = (misses < ON_OUTLINE) & (contrast > CLEAR_EDGE)
    scatter = float(np.sqrt(np.mean(misses[on_outline] ** 2))) if on_outline.any() else ON_OUTLINE
    mean_contrast = float(np.mean(contrast.clip(0, MAX_CONTRAST) * (misses < ON_OUTLINE)))
    blur = 2 * float(np.quantile(clear, 0.25)) * restore[0]
    return Outline(ellipse.transformed(*restore), mean_contrast, float(on_outline.mean()), scatter * restore[0], blur)


def enlargement(
    picture: np.ndarray, ellipse: Ellipse, radius: float
) -> tuple[np.ndarray, Ellipse, tuple[float, np.ndarray]]:
    """The part around an ellipse, shrunk until that has at most about the `radius`; the ellipse in it; and the scale
    and shift that take it back."""
    rows, columns = ellipse.window(0.3 + 8 / ellipse.radius, picture.shape[1], len(picture))
    part = picture[rows, columns]
    scale = min(radius / ellipse.radius, 1.0)
    scale = 1 / round(1 / scale) if scale < 0.25 else scale  # OpenCV is much faster at whole factors
    if min(part.shape[:2]) * scale < 2:
        part = np.zeros((2, 2, 3), np.float32)
    elif scale < 1:
        part = cv2.resize(part, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    corner = np.array([columns.start, rows.start])
    return part.astype(np.float32), ellipse.transformed(scale, -scale * corner), (1 / scale, corner)


def unrolled(picture: np.ndarray, ellipse: Ellipse, count: int, radii: np.ndarray) -> np.ndarray:
    """(count, radii, 3): radial profiles around the ellipse. Beyond the picture they are not a number."""
    places = (ellipse.points(_angles(count)[:, None], radii) - 0.5).astype(np.float32)
    strip = cv2.remap(picture, places[..., 0], places[..., 1], cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    inside = ((places > 0) & (places < np.subtract(picture.shape[1::-1], 1))).all(-1, keepdims=True)
    return np.where(inside, strip, np.nan)


def _search(picture: np.ndarray, guess: Ellipse, radius: float, reach: float) -> tuple[float, Ellipse]:
    """RANSAC: ellipses through five edges and circles through three, judged by the contrast along them."""
    part, guess, restore = enlargement(picture, guess, radius)
    offsets, contrasts, _ = _edges(part, guess, reach * guess.radius)
    rng = np.random.default_rng(0)
    contrasts = ndimage.maximum_filter1d(contrasts.clip(0, MAX_CONTRAST), 2)
    places = (rng.random((HYPOTHESES, 1)) + (np.arange(5) + 0.6 * rng.random((HYPOTHESES, 5))) / 5) % 1 * SECTORS
    sectors = places.astype(np.intp)
    harmonics = _harmonics(_angles(SECTORS))
    odds = np.cumsum(contrasts**3 + 1e-6, 1)
    drawn = (odds[sectors] < rng.random((HYPOTHESES, 5, 1)) * odds[sectors, -1:]).sum(-1)
    changes = np.linalg.solve(harmonics[sectors], offsets[drawn][..., None])[..., 0]
    circles = np.linalg.solve(harmonics[sectors[:, [0, 2, 3]], :3], offsets[drawn[:, [0, 2, 3]]][..., None])[..., 0]
    changes = np.vstack([changes, np.pad(circles, ((0, 0), (0, 2)))])

    def merits(changes: np.ndarray) -> np.ndarray:
        columns = np.rint((changes @ harmonics.T - offsets[0]) / STEP).astype(int)
        along = np.pad(contrasts, ((0, 0), (0, 1)))[np.arange(SECTORS), columns.clip(-1, len(offsets))]
        (a, b), (_, d) = guess.shape
        ellipticity = np.hypot((a - d) / 2 + changes[:, 3], b + changes[:, 4]) / guess.radius
        return along.mean(1) - ELLIPTICITY_COST * ellipticity

    for spread in JITTERS:
        best = changes[np.argsort(merits(changes))[-ELITE:]]
        changes = np.vstack([best, best.repeat(OFFSPRING, 0) + rng.normal(0, spread, (ELITE * OFFSPRING, 5))])
    found = merits(changes)
    return float(found.max()), _moved(guess, changes[found.argmax()]).transformed(*restore)


def _edges(picture: np.ndarray, ellipse: Ellipse, reach: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Offsets from the ellipse in pixels, and for each sector and offset the `edge_contrast` and the slope."""
    near, far = (round(distance / STEP) for distance in BEYOND)
    count = int(np.ceil(reach / STEP))
    across = STEP * np.arange(-count - 1, count + far + 2)
    strip = unrolled(picture, ellipse, SECTORS * SECTOR_SAMPLES, 1 + across / ellipse.radius)
    strip = ndimage.gaussian_filter1d(strip, 0.6 * SECTOR_SAMPLES, 0, mode="wrap", truncate=2)[::SECTOR_SAMPLES]
    slopes = np.linalg.norm(strip[:, 2:] - strip[:, :-2], axis=-1) / (2 * STEP * np.sqrt(3))
    is_shown = np.isfinite(slopes)
    outermost = slopes[:, -far:][is_shown[:, -far:]]
    usual = np.median(outermost) if len(outermost) else 0  # stands in for the backdrop beyond the picture's border
    backdrop = np.where(is_shown, slopes, usual)
    slopes = np.nan_to_num(slopes)
    contrasts = edge_contrast(slopes + EDGE_FLOOR, backdrop + EDGE_FLOOR, near, far)
    return across[1 : 2 * count + 2], contrasts, slopes[:, :-far]


def _subpixel_peaks(slopes: np.ndarray, starts: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The offset of the steepest place next to each sector's start, between the samples."""
    rows = np.arange(SECTORS)[:, None]
    around = (starts[:, None] + np.arange(-1, 2)).clip(1, len(offsets) - 2)
    peaks = np.take_along_axis(around, slopes[rows, around].argmax(1)[:, None], 1)
    before, at, after = slopes[rows, peaks + np.arange(-1, 2)].T
    return offsets[peaks[:, 0]] + STEP * ((after - before) / (2 * (2 * at - before - after).clip(1e-6))).clip(-1, 1)


def _widths(
    picture: np.ndarray, ellipse: Ellipse, offsets: np.ndarray, slopes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """How far outside its steepest place each sector's edge meets the backdrop, along its tangent there; and whether
    that backdrop is clipped."""
    angles = _angles(SECTORS * SECTOR_SAMPLES).reshape(SECTORS, -1, 1) - np.pi / SECTORS * (1 - 1 / SECTOR_SAMPLES)
    places = ellipse.points(angles, 1 + (offsets[:, None, None] + np.array([0, CLEARED])) / ellipse.radius)
    x, y = (places.reshape(SECTORS, -1, 2) - 0.5).astype(np.float32).transpose(2, 0, 1)
    colours = cv2.remap(picture, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    on, beyond = colours.reshape(SECTORS, -1, 2, 3).mean(1).transpose(1, 0, 2)
    widths = (np.linalg.norm(on - beyond, axis=-1) / np.sqrt(3) / (slopes + 0.1)).clip(0, CLEARED)
    return widths, beyond.min(1) > CLIPPED_CODE * picture.max()


def _angles(count: int) -> np.ndarray:
    return np.arange(count) * 2 * np.pi / count


def _harmonics(angles: np.ndarray) -> np.ndarray:
    """How the outline moves outwards as it grows, shifts and stretches."""
    return np.stack([np.ones_like(angles), np.cos(angles), np.sin(angles), np.cos(2 * angles), np.sin(2 * angles)], -1)


def _moved(ellipse: Ellipse, change: np.ndarray) -> Ellipse:
    """By so many pixels of each of the `_harmonics`."""
    growth, _, _, stretch, shear = change
    shape = ellipse.shape + np.array([[growth + stretch, shear], [shear, growth - stretch]])
    return Ellipse(ellipse.centre + ellipse.shape @ change[1:3] / ellipse.radius, shape)
