"""Finding the object, and following it from frame to frame. The masks are rough: good to a few pixels."""

import itertools
from collections.abc import Callable, Iterator
from functools import cache

import cv2
import numpy as np

from ..formats.errors import PanoLessError
from ..parallel import lazily
from .parallax import Parallax
from .segmenter import SIDE, Candidate, Segmenter, overlap
from .sources import Box
from .views import View

MASK_SIDE = 1024  # pixels
PROBES = (0.5, 0.2, 0.8)  # where in the sequence the object is looked for
SIZES = (0.18, 0.35, 0.55, 0.8)  # of the boxes tried in the middle, in the picture's shorter side
ASPECTS = (0.5, 1.0, 1.7)  # their width over their height
SEARCH_SIZE = 0.35  # of the boxes tried away from the middle, in the shorter side
SEARCH_STRIDE = 0.22  # between those boxes, likewise
FINALISTS = 4  # candidates whose own boxes are given to the model again
SAME_BOX = 0.8  # intersection over union, from which two candidates count as one
FULL_RELIEF = 0.3  # share of a thing that must show parallax; its plain parts cannot
FLAT = 0.1  # the merit of a thing that shows none, as a mirror hung on a wall may
OFF_CENTRE = 0.3  # of the picture; a thing this far from the middle is a third as likely to be the subject
AREAS = (0.002, 0.85)  # shares of the picture between which a thing can be the object
LEAST_CONFIDENCE = 0.6  # of a `Candidate`, for it to be taken as the subject
FOLLOWED = 0.7  # match from which the search stops
RECOGNISED = 0.45  # match below which the object is absent
DRIFT = 0.08  # of the object's size; how far it usually moves between two views
CUT_COST = 3  # log prominence lost for each side's length along which a thing touches the picture's border
MARGIN = 0.2  # of the object's size, on each side of a closer look
WORTH_A_CLOSER_LOOK = 1.4  # magnification


def rough_masks(
    views: list[View], box: Box | None, device: str, advance: Callable[[float], None]
) -> Iterator[tuple[View, np.ndarray]]:
    """A mask for each view in which the object is recognised. `box` is around it in the first view."""
    segmenter = Segmenter(device)
    start, subject = (0, _boxed(segmenter, views[0], box)) if box else _find(segmenter, views)
    done = itertools.count(1)
    for stretch in (views[start:], views[:start][::-1]):
        last = subject
        for view, picture in zip(stretch, lazily(lambda view: view.picture(MASK_SIDE), stretch), strict=True):
            segmenter.show(picture)
            if found := _follow(segmenter, subject, last):
                last = found
                yield view, _closer(segmenter, picture, found)
            advance(next(done) / len(views))


def _boxed(segmenter: Segmenter, view: View, box: Box) -> Candidate:
    segmenter.show(view.picture(MASK_SIDE))
    wanted = np.array(box)
    found = _best(segmenter, wanted[None], lambda c: c.confidence * _box_overlap(c.box, wanted))
    if not found or found.confidence < LEAST_CONFIDENCE:
        raise PanoLessError(f"No object was found in the box on {view.path.name}; draw it closely around all of it.")
    return found


def _find(segmenter: Segmenter, views: list[View]) -> tuple[int, Candidate]:
    """The most prominent thing that stands out in 3D and that the other probes show too, and the index of its view."""
    indices = [round(share * (len(views) - 1)) for share in PROBES]
    probes = [_proposals(segmenter, views, index) for index in indices]

    def support(subject: Candidate) -> float:
        return sum(max((merit * _likeness(subject, c) for c, merit in found.items()), default=0) for found in probes)

    clear = {
        (index, candidate): merit * support(candidate)
        for index, found in zip(indices, probes, strict=True)
        for candidate, merit in found.items()
        if candidate.confidence > LEAST_CONFIDENCE and merit
    }
    if not clear:
        raise PanoLessError("No object was found in the frames; give a box around it with --box.")
    return max(clear, key=clear.__getitem__)


def _proposals(segmenter: Segmenter, views: list[View], index: int) -> dict[Candidate, float]:
    """The things in one view that may be the subject, each with its merit."""
    segmenter.show(views[index].picture(MASK_SIDE))
    parallax = Parallax(views, index)

    @cache
    def merit(candidate: Candidate) -> float:
        if candidate.confidence < LEAST_CONFIDENCE:
            return FLAT * _prominence(candidate)
        return _prominence(candidate) * (FLAT + min(parallax.relief(candidate.region) / FULL_RELIEF, 1))

    return {candidate: merit(candidate) for candidate in _finalists(segmenter, _search_boxes(views[index]), merit)}


def _follow(segmenter: Segmenter, subject: Candidate, last: Candidate) -> Candidate | None:
    """Search where it last was, and then everywhere. Comparing with the first `subject` prevents drift."""

    def match(candidate: Candidate) -> float:
        likeness = _likeness(subject, candidate) * _likeness(last, candidate)
        return candidate.confidence * float(np.sqrt(likeness * _shape_overlap(last, candidate)))

    found = _best(segmenter, np.array([last.box, _grown(last.box, DRIFT)]), match)
    if not found or match(found) < FOLLOWED:
        size = last.box[2:] - last.box[:2]
        centres = np.array(list(itertools.product((0.3, 0.5, 0.7), repeat=2)))
        boxes = np.vstack([np.hstack([centres - size / 2, centres + size / 2]), [0.15, 0.15, 0.85, 0.85]])
        found = max(filter(None, (found, _best(segmenter, boxes, match))), key=match, default=None)
    return found if found and match(found) > RECOGNISED else None


def _closer(segmenter: Segmenter, picture: np.ndarray, found: Candidate) -> np.ndarray:
    """The mask, drawn again from a crop if the object is small in the frame."""
    height, width = picture.shape[:2]
    mask = found.mask(width, height)
    window = _grown(found.box, MARGIN).clip(0, 1)
    extent = window[2:] - window[:2]
    if 1 / np.sqrt(extent.prod()) < WORTH_A_CLOSER_LOOK:
        return mask
    left, top, right, bottom = (window * [width, height, width, height]).round().astype(int)
    part = np.s_[top:bottom, left:right]
    segmenter.show(picture[part])
    before = cv2.resize(mask[part], (SIDE // 4, SIDE // 4), interpolation=cv2.INTER_NEAREST) > 0
    box = (found.box - np.tile(window[:2], 2)) / np.tile(extent, 2)
    again = _best(segmenter, box[None], lambda c: c.confidence * overlap(c.region, before))
    if again and again.confidence * overlap(again.region, before) > FOLLOWED:
        mask[part] = again.mask(right - left, bottom - top)
    return mask


def _finalists(segmenter: Segmenter, boxes: np.ndarray, merit: Callable[[Candidate], float]) -> list[Candidate]:
    """The best few candidates, and those that their own bounding boxes give, which are better prompts."""
    chosen: list[Candidate] = []
    for candidate in sorted(segmenter.ask(boxes), key=merit, reverse=True):
        is_new = all(_box_overlap(candidate.box, other.box) < SAME_BOX for other in chosen)
        if is_new and len(chosen) < min(FINALISTS, len(boxes)):
            chosen.append(candidate)
    return chosen + segmenter.ask(np.array([c.box for c in chosen])) if chosen else []


def _best(segmenter: Segmenter, boxes: np.ndarray, merit: Callable[[Candidate], float]) -> Candidate | None:
    return max(_finalists(segmenter, boxes, merit), key=merit, default=None)


def _search_boxes(view: View) -> np.ndarray:
    """Of many shapes and sizes in the middle, and of one size all around it."""
    shorter = min(view.width, view.height) / np.array([view.width, view.height])
    halves = [size * shorter * np.sqrt([aspect, 1 / aspect]) / 2 for size in SIZES for aspect in ASPECTS]
    columns, rows = (np.linspace(0.25, 0.75, round(0.5 / (SEARCH_STRIDE * side)) + 1) for side in shorter)
    half = SEARCH_SIZE * shorter / 2
    around = [[*(centre - half), *(centre + half)] for centre in np.array(list(itertools.product(columns, rows)))]
    return np.array([[*(0.5 - half), *(0.5 + half)] for half in halves] + around)


def _prominence(candidate: Candidate) -> float:
    """People film their subject whole, central and large. Floors and walls run out of the picture, and what the
    object reflects is smaller than it."""
    region = candidate.region
    box = candidate.box
    if not AREAS[0] < region.mean() < AREAS[1]:
        return 0.0
    centrality = np.exp(-np.square(((box[:2] + box[2:]) / 2 - 0.5) / OFF_CENTRE).sum())
    cut = np.concatenate([region[[0, -1]], region[:, [0, -1]].T]).mean(1).sum()  # in lengths of a side
    return float(candidate.confidence**3 * centrality * region.mean() ** 0.25 * np.exp(-CUT_COST * cut))


def _likeness(one: Candidate, other: Candidate) -> float:
    return max(float(one.descriptor @ other.descriptor), 0.0)


def _shape_overlap(one: Candidate, other: Candidate) -> float:
    """Wherever in the picture the two are."""
    shift = np.argwhere(one.region).mean(0) - np.argwhere(other.region).mean(0)
    return overlap(one.region, np.roll(other.region, shift.round().astype(int), (0, 1)))


def _box_overlap(one: np.ndarray, other: np.ndarray) -> float:
    shared = (np.minimum(one[2:], other[2:]) - np.maximum(one[:2], other[:2])).clip(0).prod()
    return float(shared / ((one[2:] - one[:2]).prod() + (other[2:] - other[:2]).prod() - shared))


def _grown(box: np.ndarray, share: float) -> np.ndarray:
    return box + share * np.concatenate([box[:2] - box[2:], box[2:] - box[:2]])
