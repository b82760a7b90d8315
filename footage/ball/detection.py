"""Finding the chrome ball in a picture, and telling it from other round things."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage
from scipy.special import expit

from ...parallel import each
from ..sources import Box
from .outline import Ellipse, Outline, close_outline, enlargement, rough_outline, unrolled
from .rings import ring_candidates

EXAMINED_RADIUS = 160  # pixels
FINALISTS = 7  # rough outlines that are examined
PROFILES = 512  # radial ones around an outline; about one for two pixels
GRADIENT_FLOOR = 1.5  # codes per pixel; a gentler slope has no direction
DETAIL = 3.0  # codes per pixel; a slope that counts half as a reflection's detail
ALIGNED = 0.27  # tangent of the angle within which an edge runs along a circle
WIDEST_FOCAL = 0.35  # of the picture's longer side
ACCEPTED = 0.4  # likeness to a chrome ball from which a candidate is one
ACCEPTED_IN_BOX = 0.08  # the same, inside a box that the user drew
SIZE_POWER = 0.3  # of the radius, by which larger outlines are preferred; small ones are often chance
SMALLEST_IN_BOX = 0.3  # of the box's radius, for a circle inside it
BOX_MARGIN = 0.2  # of that radius, searched around it


@dataclass(frozen=True)
class Trait:
    """Something that a chrome ball has. The likeness is one half at `midpoint`, and changes most within `width`."""

    midpoint: float
    width: float  # negative if less is better
    lack: str  # what to say of the likeliest thing in the picture, if it lacks this


TRAITS = {
    "support": Trait(0.69, 0.02, "nothing has a ball's round outline"),
    "ovality": Trait(0.07, -0.01, "the roundest thing is oval, more than perspective explains"),
    "radius": Trait(39, 0.7, "the roundest thing is too small; a ball must be 80 pixels across or more"),
    "detail": Trait(0.08, 0.015, "the round thing shows no clear reflections"),
    "squeeze": Trait(
        0.24, 0.025, "the round thing does not squeeze its surroundings towards its rim, as a mirror does"
    ),
    "frame": Trait(0.7, -0.06, "the round thing is set in a frame"),
    "rings": Trait(0.93, -0.02, "the round thing has rings, where a mirror shows its surroundings"),
}


@dataclass(frozen=True)
class Candidate:
    outline: Outline
    traits: dict[str, float]  # 0 to 1 for each of `TRAITS`

    @property
    def likeness(self) -> float:
        return float(np.prod(list(self.traits.values())))

    @property
    def merit(self) -> float:
        """Size counts, since a ball may reflect another."""
        return self.likeness * self.outline.contrast**2 * self.outline.ellipse.radius

    @property
    def lack(self) -> str:
        """The first trait that it clearly lacks, or else its weakest."""
        return TRAITS[min(self.traits, key=lambda name: max(self.traits[name], ACCEPTED))].lack


def find_ball(picture: np.ndarray, box: Box | None = None, is_users_box: bool = False) -> Ellipse | str:
    """The outline of the chrome ball in an 8-bit picture or, if there is none, the reason."""
    guesses = _in_box(picture, box) if box else ring_candidates(picture)
    rough = each(lambda guess: rough_outline(picture, guess), guesses)
    rough.sort(key=lambda found: found[0] * min(found[1].radius, EXAMINED_RADIUS) ** SIZE_POWER, reverse=True)
    candidates = each(lambda found: _examined(picture, close_outline(picture, found[1])), rough[:FINALISTS])
    accepted = [found for found in candidates if found.likeness > (ACCEPTED_IN_BOX if is_users_box else ACCEPTED)]
    if accepted:
        return max(accepted, key=lambda found: found.merit).outline.ellipse
    roundest = max(candidates, key=lambda c: c.outline.contrast * c.outline.ellipse.radius**SIZE_POWER, default=None)
    return roundest.lack if roundest else TRAITS["radius"].lack


def _in_box(picture: np.ndarray, box: Box) -> list[Ellipse]:
    """The ellipse that fills it, and the circles found inside it, since a box is drawn loosely."""
    low, high = np.reshape(box, (2, 2)) * picture.shape[1::-1]
    filling = Ellipse((low + high) / 2, np.diag(np.maximum(high - low, 8) / 2))
    rows, columns = filling.window(BOX_MARGIN, picture.shape[1], len(picture))
    corner = np.array([columns.start, rows.start])
    inside = [circle.transformed(1, corner) for circle in ring_candidates(np.ascontiguousarray(picture[rows, columns]))]
    return [filling, *(circle for circle in inside if circle.radius > SMALLEST_IN_BOX * filling.radius)]


def _examined(picture: np.ndarray, outline: Outline) -> Candidate:
    measures = _measures(picture, outline)
    traits = {name: expit((measures[name] - trait.midpoint) / trait.width) for name, trait in TRAITS.items()}
    return Candidate(outline, {name: float(value) for name, value in traits.items()})


def _measures(picture: np.ndarray, outline: Outline) -> dict[str, float]:
    part, ellipse, _ = enlargement(picture, outline.ellipse, EXAMINED_RADIUS)
    pixel = 1 / max(ellipse.radius, 20)
    radii = np.arange(0.1, 1.25, pixel)
    strip = unrolled(cv2.GaussianBlur(part, (0, 0), 0.6), ellipse, PROFILES, radii)
    radial = np.square(np.gradient(strip, axis=1)).mean(-1)
    tangential = np.square(np.gradient(strip, axis=0)).mean(-1) / (2 * np.pi / PROFILES * radii / pixel) ** 2
    is_shown = np.isfinite(radial + tangential)
    radial, tangential = np.nan_to_num([radial, tangential])
    radial, tangential = (ndimage.gaussian_filter(squares, (1, 0.7), mode="wrap") for squares in (radial, tangential))

    def profile(values: np.ndarray) -> np.ndarray:
        return (values * is_shown).sum(0) / is_shown.sum(0).clip(PROFILES / 2)

    circular = profile(radial > (tangential + 0.01) / ALIGNED**2)
    squeeze = profile((radial - tangential) / (radial + tangential + GRADIENT_FLOOR**2))
    depths = (1 - radii) / pixel  # pixels inside the outline
    middle = radii < 0.85
    rim = (depths > 3.5) & ((radii > 0.86) | (depths < 6))
    return {
        "support": (2 * outline.support + circular[np.abs(depths) < 1.2].max()) / 3,
        "ovality": _ovality(outline.ellipse, np.array(picture.shape[1::-1])),
        "radius": outline.ellipse.radius,
        "detail": np.average(profile(tangential / (tangential + DETAIL**2))[middle], weights=radii[middle]),
        "squeeze": squeeze[rim].mean(),
        "frame": circular[depths < -4].max(),
        "rings": circular[(depths > 4) & (radii > 0.5) & (radii < 0.93)].max(initial=0),
    }


def _ovality(ellipse: Ellipse, size: np.ndarray) -> float:
    """The log ratio of the axes, less what the widest lens would stretch a ball by at that place."""
    (a, b), (_, d) = ellipse.shape
    stretch = complex(a - d, 2 * b) / ellipse.radius
    offset = complex(*(ellipse.centre - size / 2))
    along = stretch * np.exp(-2j * np.angle(offset))
    most = 0.5 * np.log1p((abs(offset) / (WIDEST_FOCAL * size.max())) ** 2)
    return float(abs(along - np.clip(along.real, 0, most)))
