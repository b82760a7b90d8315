"""Rough masks to exact ones: outlines snap to each frame's edges, guided by one shape that is fitted to them all."""

from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree

from ..formats.contact_sheet import MaskError
from ..formats.poses import upright
from ..parallel import each
from ..trainer.backdrop.ground import find_ground
from .closeups import CloseUp
from .openings import find_openings
from .outlines import Outline, extent, snap, trace_rough, with_holes
from .shape import fit_shape, place_outlines, refine_shape
from .shots import Shot
from .underside import with_undersides

SNAPPED_SIDE = 640  # pixels across the object at most, where edges are looked for
FIRST_REACH = 0.02  # of the object's size; how far a rough outline may move
REACHES = (0.02, 0.01)  # likewise, for the outline of the first shape and of the refined one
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
    shape = None
    for done, reach in enumerate(REACHES, 1):
        advance(done / (len(REACHES) + 1))
        try:
            shape = refine_shape(shape, outlines) if shape else fit_shape(outlines)
        except MaskError:
            break  # the masks are still written, so that the user can see and repaint them
        drawn = shape.outlines(shots)
        if np.median([_gap(outline, drawn[shot]) for shot, outline in outlines.items()]) > FIRST_REACH:
            break  # the poses are off, or the object is not smooth, so each frame keeps its own outline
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
        mask = rough(shot)
        depth = shot.camera.project(placement.centre)[1]
        return CloseUp.of(shot, mask, placement) if mask is not None and outlines[shot] and depth > 0 else None

    views = list(filter(None, each(close_up, shots)))
    level = upright(np.array([shot.camera.to_world for shot in shots]))
    if ground := find_ground(views, level):
        before = views
        views = with_undersides(views, ground, level)
        changed = [view for view, old in zip(views, before, strict=True) if not np.array_equal(view.mask, old.mask)]
        outlines |= {view.shot: view.in_photograph(view.mask) for view in changed}
    return outlines, {view.shot: loops for view, loops in find_openings(views, ground, level).items()}


def _registered(drawn: Outline, own: Outline, reach: float) -> Outline:
    """The shape's outline, moved onto the frame's own if a wrong pose has shifted it by more than `reach`."""
    if not drawn or (gap := _gap(own, drawn)) <= reach:
        return drawn
    points = np.concatenate(own)
    tree = KDTree(np.concatenate(drawn))
    shift = np.zeros(2)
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
        view = shot.view
        outline = guess(shot)
        size = np.array([view.width, view.height])
        if not any(((loop > 0) & (loop < size)).all(1).any() for loop in outline):
            return []
        picture = view.picture(size.max() * SNAPPED_SIDE / extent(outline))
        scale = picture.shape[1::-1] / size
        outline = [loop * scale for loop in outline]
        return [loop / scale for loop in snap(outline, picture, max(reach * extent(outline), LEAST_REACH))]

    return {shot: outline for shot, outline in zip(shots, each(one, shots), strict=True) if outline}
