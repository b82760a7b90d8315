"""Rough masks to exact ones: each frame's edges say where the outline is, and one shape says which edges to believe."""

from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree

from ..formats.poses import upright
from ..parallel import each
from ..trainer.align.smoothness import BEND
from ..trainer.capture.overlay import MaskError
from .closeups import CloseUp
from .ground import find_ground
from .openings import find_openings
from .outlines import Outline, extent, snap, trace_rough, with_holes
from .shape import fit_shape, place_outlines
from .shots import Shot
from .underside import with_undersides

SNAPPED_SIDE = 640  # pixels across the object at most, where edges are looked for
FIRST_REACH = 0.02  # of the object's size; how far a rough outline may move
# Cells across the shape, the angle over which views must agree on a hollow, its `BEND`, and how far its outline may
# then move. The first is stiff, because no other view contradicts a mask that spills at the end of the arc.
ROUNDS = ((14, np.radians(15), 0.1, 0.02), (22, np.radians(6), BEND, 0.01))
LEAST_REACH = 2.0  # pixels
SHIFT_STEPS = 10  # of iterative closest points
EXPLAINED = 0.4  # share of the gap between two outlines that a shift may leave, if it is their only difference


def tighten(
    shots: list[Shot], rough: Callable[[Shot], np.ndarray | None], advance: Callable[[float], None]
) -> dict[Shot, Outline]:
    """An outline for each shot that shows the object, even if it has no `rough` mask, as when it is too dark.

    Rough masks are of any size, and run from 0 to 1."""
    guesses, openings = _guesses(shots, rough)
    outlines = _snapped(shots, guesses.__getitem__, FIRST_REACH)
    for done, (cells_across, quorum, bend, reach) in enumerate(ROUNDS, 1):
        advance(done / (len(ROUNDS) + 1))
        try:
            shape = fit_shape(outlines, cells_across, quorum, bend)
        except MaskError:
            break  # the masks are still worth having, to be looked at and painted
        drawn = dict(zip(shots, each(shape.outline, shots), strict=True))
        if np.median([_gap(outline, drawn[shot]) for shot, outline in outlines.items()]) > FIRST_REACH:
            break  # the poses are off, or the object is not smooth; either way the frames know better
        drawn |= {shot: _registered(drawn[shot], outline, reach) for shot, outline in outlines.items()}
        outlines = _snapped(shots, drawn.__getitem__, reach)
    pierced = [shot for shot in outlines if openings.get(shot)]  # the shape is too coarse for holes
    snapped = _snapped(pierced, lambda shot: outlines[shot] + openings[shot], FIRST_REACH)
    return outlines | {shot: with_holes(outlines[shot], new[len(outlines[shot]) :]) for shot, new in snapped.items()}


def _guesses(
    shots: list[Shot], rough: Callable[[Shot], np.ndarray | None]
) -> tuple[dict[Shot, Outline], dict[Shot, Outline]]:
    """The rough masks' outlines, mended by how the surroundings move between views, and the openings in them."""
    traced = each(lambda shot: trace_rough(rough(shot), shot.view.width, shot.view.height), shots)
    outlines = dict(zip(shots, traced, strict=True))
    placement = place_outlines(outlines)[0]

    def close_up(shot: Shot) -> CloseUp | None:
        mask, depth = rough(shot), shot.camera.project(placement.centre)[1]
        return CloseUp.of(shot, mask, placement) if mask is not None and outlines[shot] and depth > 0 else None

    views = list(filter(None, each(close_up, shots)))
    level = upright(np.array([shot.camera.to_world for shot in shots]))
    if ground := find_ground(views, level):
        views, before = with_undersides(views, ground, level), views
        changed = [view for view, old in zip(views, before, strict=True) if not np.array_equal(view.mask, old.mask)]
        outlines |= {view.shot: view.in_photograph(view.mask) for view in changed}
    return outlines, {view.shot: loops for view, loops in find_openings(views, ground, level).items()}


def _registered(drawn: Outline, own: Outline, reach: float) -> Outline:
    """The shape's outline, shifted onto a frame's own if that is out of `reach` and alike: then the pose is off."""
    if not drawn or (gap := _gap(own, drawn)) <= reach:
        return drawn
    points, tree, shift = np.concatenate(own), KDTree(np.concatenate(drawn)), np.zeros(2)
    for _ in range(SHIFT_STEPS):
        shift += (points - shift - tree.data[tree.query(points - shift)[1]]).mean(0)
    shifted = [loop + shift for loop in drawn]
    return shifted if _gap(own, shifted) < EXPLAINED * gap else drawn


def _gap(outline: Outline, other: Outline) -> float:
    """The usual distance from an outline to another, as a share of its size."""
    if not other:
        return np.inf
    return float(np.median(KDTree(np.concatenate(other)).query(np.concatenate(outline))[0]) / extent(outline))


def _snapped(shots: list[Shot], guess: Callable[[Shot], Outline], reach: float) -> dict[Shot, Outline]:
    def one(shot: Shot) -> Outline:
        view, outline = shot.view, guess(shot)
        size = np.array([view.width, view.height])
        if not any(((loop > 0) & (loop < size)).all(1).any() for loop in outline):
            return []
        picture = view.picture(size.max() * SNAPPED_SIDE / extent(outline))
        scale = picture.shape[1::-1] / size
        outline = [loop * scale for loop in outline]
        return [loop / scale for loop in snap(outline, picture, max(reach * extent(outline), LEAST_REACH))]

    return {shot: outline for shot, outline in zip(shots, each(one, shots), strict=True) if outline}
