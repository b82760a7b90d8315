"""Where props stand. A surface is there if it explains the rays that reach it better than what lies behind it does."""

import numpy as np

from ...parallel import each
from ..backdrop.ground import Plane
from ..model import cubemap
from ..model.hits import Hits
from ..model.surroundings import GROUND, HIDDEN, ON_GROUND, PROP, SHELL, Surroundings
from .extent import FEW, Edge, find_edge
from .labelling import aggregated, components
from .sweep import Sightlines, Trial

FIRST_EDGE = 0.3  # inverse depth; the ground is first taken to reach three object radii
NEAREST = 0.6  # inverse depth of a prop
CLEARANCE = 0.04  # of inverse depth, that tells one surface from the next
STEP_PENALTY = 0.3  # for one level's change between neighbouring nodes
EDGE_PENALTY = 0.04  # for any other, times the layout's size
BLOCKED = 0.03  # weight of a ray in what is thought to lie beyond its end
DOUBTED = 0.1  # the same, once the ray's fit there is weighed too
OUTLIER = 0.1  # compressed colour error at which a ray's weight in that is quartered
THINNEST = np.radians(1.5)  # half the width of a prop
FOOT = 0.3  # share of the way from the object's centre down to the ground, to which a prop must reach
SHIFT = np.radians(25)  # that parallax may move a prop by


def with_ground(around: Surroundings, ground: Plane, size: int) -> Surroundings:
    """With a first guess at its edge."""
    plane = -ground.normal / ground.depth
    return around._replace(ground=plane).laid_out(ON_GROUND * (cubemap.node_directions(size) @ plane > FIRST_EDGE))


def laid_out(around: Surroundings, lines: Sightlines, size: int, bar: float, finds_new: bool = True) -> Surroundings:
    """One round, which takes from the present layout where each ray is blocked.

    A prop must lower the mean surprise by `bar`. Unless it `finds_new` ones, only rays near known ones are swept."""
    ends = lines.ends(around)
    behind, edge = _background(around, lines, ends, size)
    directions = cubemap.node_directions(size)
    is_ground = edge.encloses(directions)
    farthest = CLEARANCE + np.where(
        is_ground, directions @ around.ground, cubemap.sample(around.shell, directions)[..., 0]
    )
    levels = np.arange(NEAREST, farthest.min(), -cubemap.TEXEL / size)[::-1]
    if not finds_new:
        levels = levels[(levels < around.reach[0] + CLEARANCE) & (levels > around.reach[1] - CLEARANCE)]
        rows = np.flatnonzero(cubemap.nearest(around.widened(SHIFT).layout, lines.rays) > 0)
        lines, ends, behind = lines.take(rows), ends.take(rows), Trial(*(one[rows] for one in behind))
    if len(levels) < 2 or not len(lines.rays):
        return around.laid_out(ON_GROUND * is_ground)
    costs = _costs(around, lines, ends, behind, levels, size) + bar + 10 * (levels < farthest[..., None])
    props = _best(aggregated(np.pad(costs, [(0, 0)] * 3 + [(1, 0)]), STEP_PENALTY, EDGE_PENALTY * size), levels)
    return around.laid_out(np.where(_standing(props, directions @ around.ground), props, ON_GROUND * is_ground))


def _standing(props: np.ndarray, plane: np.ndarray) -> np.ndarray:
    """The props that have some body and reach down to the `plane`, both given as inverse depths. The rest are errors
    along an edge, or parts of the object that are no mirror."""
    core = cubemap.dilated((props <= 0).astype(np.float32), THINNEST) == 0
    solid = (cubemap.dilated(core.astype(np.float32), THINNEST) > 0) & (props > 0)
    parts = components(solid)
    return solid & np.isin(parts, parts[solid & (plane > FOOT * props)])


def _background(around: Surroundings, lines: Sightlines, ends: Hits, size: int) -> tuple[Trial, Edge]:
    """How each ray fits the ground or the shell. Props that are not known yet stain both, so the fit is robust."""
    on_prop, on_ground = (ends.layer % HIDDEN == layer for layer in (PROP, GROUND))
    weights = lines.weights(size)
    reaching = {SHELL: weights * np.where(on_ground, np.float32(BLOCKED), 1), GROUND: weights}
    free = np.where(on_prop, np.float32(BLOCKED), 1)

    def fitted(layer: int) -> tuple[Trial, Trial]:
        plain = lines.tried(around, layer, reaching[layer] * free, size)
        robust = np.maximum(free, DOUBTED) / (1 + np.exp(plain.surprise) * plain.support / OUTLIER**2) ** 2
        return plain, lines.tried(around, layer, reaching[layer] * robust, size)

    plain, (shell, ground) = zip(*each(fitted, (SHELL, GROUND)), strict=True)
    edge = find_edge(around.ground, lines, ends, plain[0], plain[1], weights * free)
    is_grounded = (ground.inverse_depth > 0) & edge.encloses(ground.direction)
    return Trial(*(np.where(is_grounded, near.T, far.T).T for near, far in zip(ground, shell, strict=True))), edge


def _costs(
    around: Surroundings, lines: Sightlines, ends: Hits, behind: Trial, levels: np.ndarray, size: int
) -> np.ndarray:
    """For each node and level, how much a prop there raises the mean surprise of the rays that reach it."""
    on_prop = ends.layer % HIDDEN == PROP
    weights = lines.weights(size)
    stops = np.maximum(behind.inverse_depth, np.where(on_prop, ends.inverse_depth - CLEARANCE, 0))
    own = lines.compared(ends.direction, weights * on_prop, size)
    is_explained = on_prop & (own.support > 0.9) & (own.surprise < behind.surprise)
    claims = np.where(is_explained, ends.inverse_depth + CLEARANCE, np.inf)  # before these, that prop is the rival

    def cost(level: float) -> np.ndarray:
        reaching = weights * (stops < level)
        trial = lines.tried(around, PROP, reaching, size, level)
        is_claimed = claims < level
        columns = np.empty((len(weights), 4), np.float32)
        columns[:, 1] = reaching * trial.support * np.where(is_claimed, own.support, behind.support)
        columns[:, 0] = columns[:, 1] * (trial.surprise - np.where(is_claimed, own.surprise, behind.surprise))
        columns[:, 2:] = 0
        sums = cubemap.scatter(trial.direction, columns, size)
        return sums[..., 0] / (sums[..., 1] + np.float32(FEW))

    return np.stack(each(cost, levels.tolist()), -1)


def _best(totals: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The inverse depth at the vertex of a parabola through the lowest total, or 0 where no prop has that."""
    best = totals.argmin(-1)
    near = np.take_along_axis(totals, (best[..., None] + [-1, 0, 1]).clip(1, len(levels)), -1)
    before, at, after = np.moveaxis(near, -1, 0)
    shift = (0.5 * (before - after) / (before - 2 * at + after + 1e-6)).clip(-0.5, 0.5)
    return np.interp(best - 1 + shift, np.arange(len(levels)), levels) * (best > 0)
