"""Finding the object's shadow in the map of the ground, and the direction of the light that casts it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space
from scipy.ndimage import correlate1d

from ...formats.sphere import unit
from ...parallel import each
from ..model import cubemap
from .outline import Caster, Outline

LOWEST = np.radians(3)  # elevation of the light; the ground gets next to nothing from a lower one
# A blur is in object radii: the first part at the object, and the second for each radius that the shadow is thrown.
SEARCH_BLUR = (0.03, 0.025)  # of a candidate's outline, which may be half a step of their grid off
EDGE_BLUR = (0.012, 0.006)  # of a real shadow's edge: the penumbra, and the map's texels

SEARCH_EDGES = 6000  # of the mesh, which leave a hundred or so on an outline
SEARCH_BATCH = 256  # candidates at a time, which bounds the memory

OUTLINE_POINTS = 400  # at most, in the fit
FIT_ROUNDS = 4
OFFSETS = np.arange(-10, 11)  # blurs outside the outline, at which the edge is looked for
STEP = np.array([-1, -1, -1, 0, 1, 1, 1]) / 3  # the filter that finds it, with a tap to a blur
FLANK = np.arange(3, 7)  # blurs from the edge, at which the ground is wholly lit or shaded
STRETCH = 0.12  # object radii of outline over which the ground's pattern is averaged out
PIECES = 8  # of an outline, whose errors are independent
BACK_ERROR = 0.15  # object radii by which the side that faces away from every camera may be off
INLIER = 2.0  # sigmas from the outline, within which an edge matches it
FAINTEST = 0.35  # of the stronger edges' contrast; a fainter one is not of the same shadow
LEAST_PATTERN = 0.02  # step in log radiance that the map's own errors make on a plain ground


@dataclass(frozen=True)
class GroundMap:
    plane: np.ndarray  # (3,): its points x have plane . x = 1
    atlas: np.ndarray  # the logarithm of RGB radiance, and 1 where that is the ground's and can be trusted

    @property
    def up(self) -> np.ndarray:
        return -unit(self.plane)

    def across(self, outline: Outline, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (N, M, 3) log radiance at (N, M) offsets from an outline, and whether it is known."""
        values = cubemap.sample(self.atlas, outline.on_ground(self.plane, offsets))
        return values[..., :3], values[..., 3] > 0.9


class Bearing(NamedTuple):
    direction: np.ndarray  # unit, towards the light
    sigma: float  # radians, the way in which it is least certain


@dataclass(frozen=True)
class Shadow:
    light: Bearing
    matched: float  # share of the known outline that has an edge where the light puts it
    one_sided: float  # length of the mean of those edges' normals: 0 around a whole shadow, 1 along a straight line
    significance: float  # of those edges, in units of the ground's own pattern over one object radius
    shaded: np.ndarray  # (N, 3), points on the ground just inside them
    lit: np.ndarray  # (N, 3), and just outside
    ratio: np.ndarray  # (N, 3), of lit to shaded radiance, with the pattern averaged out


class _Edges(NamedTuple):
    """The strongest step in the ground's brightness near each point of an outline."""

    outline: Outline
    nearby: np.ndarray  # (N, N) Gaussian weights between points on one stretch
    steps: np.ndarray  # (N, len(OFFSETS)), in log radiance, averaged over those

    @property
    def blur(self) -> np.ndarray:
        return _blur(self.outline, EDGE_BLUR)

    @property
    def offsets(self) -> np.ndarray:
        """In object radii."""
        return self.blur * OFFSETS[self.steps.argmax(1)]


def likeliest_light(caster: Caster, ground: GroundMap, candidates: np.ndarray) -> np.ndarray:
    """The one of (L, 3) directions along whose outline the ground brightens most abruptly."""
    caster = caster.thinned(SEARCH_EDGES)

    def scores(first: int) -> np.ndarray:
        lights = candidates[first : first + SEARCH_BATCH]
        outline = caster.outline(lights, ground.plane)
        tones, known = ground.across(outline, np.outer(_blur(outline, SEARCH_BLUR), [-3, -1, 1, 3]))
        known = known[:, 1:] & known[:, :-1]
        # The middle step less the mean of those beside it, which is 0 on the slope of a contact shadow.
        steps = ((np.diff(tones[..., 1]) * known) @ [-0.5, 1, -0.5]).clip(-1, 1) * known[:, 1]
        total, count = (np.bincount(outline.source, values, len(lights)) for values in (steps, known[:, 1]))
        return total / np.sqrt(count + 1)

    return candidates[np.concatenate(each(scores, range(0, len(candidates), SEARCH_BATCH))).argmax()]


def fit_shadow(
    caster: Caster, ground: GroundMap, start: np.ndarray, prior: Bearing, viewpoints: np.ndarray
) -> Shadow | None:
    """Turn the light from `start` until the outline lies on the ground's edges. None if it leaves the known ground.

    The (V, 3) `viewpoints` say which side of the object was seen, and so casts an exact shadow."""
    light = Bearing(start, np.inf)
    for _ in range(FIT_ROUNDS):
        if not (found := _find_edges(caster, ground, light.direction)):
            return None
        edges = found
        unseen = (-(edges.outline.normal @ unit(viewpoints).T).max(1)).clip(0)
        sigmas = np.hypot(edges.blur, BACK_ERROR * unseen)
        light, residuals = _turned(light.direction, edges, sigmas, prior)
    return _measured(light, ground, edges, np.abs(residuals) < INLIER, (edges.blur / sigmas) ** 2)


def _blur(outline: Outline, blur: tuple[float, float]) -> np.ndarray:
    return blur[0] + blur[1] * outline.throw


def _find_edges(caster: Caster, ground: GroundMap, direction: np.ndarray) -> _Edges | None:
    if direction @ ground.up < np.sin(LOWEST):
        return None
    outline = caster.exposed(caster.outline(direction[None], ground.plane), ground.plane)
    outline = outline.take(slice(None, None, 1 + len(outline.throw) // OUTLINE_POINTS))
    margin = len(STEP) // 2
    taps = np.arange(OFFSETS[0] - margin, OFFSETS[-1] + margin + 1)
    tones, known = ground.across(outline, np.outer(_blur(outline, EDGE_BLUR), taps))
    known = correlate1d(1.0 * ~known, np.ones_like(STEP))[:, margin:-margin] == 0
    kept = known[:, len(OFFSETS) // 2]
    if kept.sum() < PIECES:
        return None
    steps = (correlate1d(tones.mean(-1), STEP)[:, margin:-margin] * known)[kept]
    outline = outline.take(kept)
    apart = np.square(outline.point[:, None] - outline.point).sum(-1)
    nearby = np.exp(-0.5 * apart / STRETCH**2) * (outline.normal @ outline.normal.T > 0)
    return _Edges(outline, nearby, nearby @ steps / nearby.sum(1, keepdims=True))


def _turned(direction: np.ndarray, edges: _Edges, sigmas: np.ndarray, prior: Bearing) -> tuple[Bearing, np.ndarray]:
    """A Gauss-Newton step on the light, with Geman and McClure's weights; and the residuals, in their `sigmas`."""
    axes = null_space(direction[None])
    jacobian = -(edges.outline.throw / sigmas)[:, None] * (edges.outline.normal @ axes)
    residuals = misses = edges.offsets / sigmas
    for scale in INLIER * np.array([4, 2, 1, 1, 1]):
        weights = (1 + (residuals / scale) ** 2) ** -2 * PIECES / len(misses)
        precision = (weights * jacobian.T) @ jacobian + np.eye(2) / prior.sigma**2
        turn = np.linalg.solve(precision, (weights * misses) @ jacobian + prior.direction @ axes / prior.sigma**2)
        residuals = misses - jacobian @ turn
    return Bearing(unit(direction + axes @ turn), float(np.linalg.eigvalsh(precision)[0] ** -0.5)), residuals


def _measured(light: Bearing, ground: GroundMap, edges: _Edges, fits: np.ndarray, exact: np.ndarray) -> Shadow | None:
    """Each edge `fits` the outline or not, which says the more the more `exact` that is there, from 0 to 1."""
    contrasts = _contrasts(edges)
    matches = fits & (contrasts > FAINTEST * np.quantile(contrasts, 0.75))
    flanks = edges.offsets[:, None] + np.outer(edges.blur, np.r_[-FLANK, FLANK])
    tones, known = ground.across(edges.outline, flanks)
    pairs = matches & known[:, [0, len(FLANK)]].all(1)
    if not pairs.any():
        return None
    sides = pairs.sum(), 2, len(FLANK), -1
    weights = np.broadcast_to(known[pairs].reshape(sides), (*sides[:3], 3))
    shade, sunlight = np.average(tones[pairs].reshape(sides), 2, weights).swapaxes(0, 1)
    nearby = edges.nearby[np.ix_(pairs, pairs)]
    ratio = np.exp(nearby @ (sunlight - shade) / nearby.sum(1, keepdims=True))
    shaded, lit = edges.outline.on_ground(ground.plane, flanks)[pairs].reshape(sides).mean(2).swapaxes(0, 1)
    lengths = np.sqrt(2 * np.pi) * STRETCH / edges.nearby.sum(1)  # of outline that each point stands for
    matched = float(np.average(matches, weights=lengths * exact))
    one_sided = np.linalg.norm(np.average(edges.outline.normal, 0, lengths * matches))
    significance = np.average(contrasts * matches, weights=lengths) * np.sqrt(lengths @ matches)
    return Shadow(light, matched, float(one_sided), float(significance), shaded, lit, ratio)


def _contrasts(edges: _Edges) -> np.ndarray:
    """How far each edge stands out from the steps that the pattern and the contact shadow make beside it."""
    is_aside = np.abs(OFFSETS - OFFSETS[edges.steps.argmax(1), None]) > FLANK[1]
    steps = edges.steps - np.nanmedian(np.where(is_aside, edges.steps, np.nan), 1, keepdims=True)
    pattern = np.quantile(np.abs(steps[is_aside]), 0.68)
    return steps.max(1) / max(pattern, LEAST_PATTERN)
