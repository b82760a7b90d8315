"""Whether a source is a chrome ball before a camera that stands still, and where the ball is at each position."""

from dataclasses import dataclass

import cv2
import numpy as np

from ...formats.colour import LUMINANCE
from ...formats.errors import PanoLessError
from ...formats.poses import MIN_VIEWS
from ..sources import Box, Footage
from .detection import find_ball
from .masks import given_mask
from .outline import Ellipse
from .positions import Position, find_positions
from .registration import mapped
from .stills import Still, read_stills

TRIED_STILLS = 2  # of a position, in which the ball is looked for
WELL_EXPOSED = (100, 195)  # codes; darker and brighter pixels count for less
LOCKED_OFF = 0.003  # of the picture's longer side; a camera on a tripod shifts by less


@dataclass(frozen=True)
class Detection:
    position: Position
    still: Still
    outline: Ellipse  # in that still


def find_detections(footage: Footage, colour_space: str | None) -> list[Detection] | None:
    """One for each position; None if the camera moves. Raises if it stands still before something that is no ball."""
    positions = find_positions(read_stills(footage, colour_space), MIN_VIEWS - 1 if footage.photos else 1)
    if positions is None:
        return None
    may_be_a_walk = sum(len(position.stills) for position in positions) >= MIN_VIEWS
    if may_be_a_walk and not all(position.stays_put for position in positions):
        return None
    detections: list[Detection] = []
    for position in positions:
        found = _detection(position, footage, is_first=not detections)
        if isinstance(found, Detection):
            detections.append(found)
        elif may_be_a_walk and any(position.drift > LOCKED_OFF for position in positions):
            return None
        else:
            raise _refusal(footage, position, found)
    return detections


def _detection(position: Position, footage: Footage, is_first: bool) -> Detection | str:
    """In the best exposed still that shows the ball; or why there is none."""
    reasons = []
    for still in sorted(position.stills, key=_well_exposed, reverse=True)[:TRIED_STILLS]:
        found = find_ball(still.picture(), _box(position, still, footage, is_first), is_first and bool(footage.box))
        if isinstance(found, Ellipse):
            return Detection(position, still, found)
        reasons.append(found)
    return reasons[0]


def _box(position: Position, still: Still, footage: Footage, is_first: bool) -> Box | None:
    """Around the user's own mask, or else their box, which is drawn in the first frame."""
    if (mask := given_mask(footage, still)) is not None:
        left, top, width, height = cv2.boundingRect((mask > 0.5).view(np.uint8))
        corners = np.array([[left, top], [left + width, top + height]])
    elif footage.box and is_first:
        first = min(position.stills, key=lambda other: other.order)
        corners = mapped(position.warp(first, still), np.reshape(footage.box, (2, 2)) * still.size)
    else:
        return None
    return tuple((corners / still.size).ravel().tolist())


def _well_exposed(still: Still) -> float:
    return float(np.interp(still.preview.values @ LUMINANCE, (0, *WELL_EXPOSED, 255), (0, 1, 1, 0)).mean())


def _refusal(footage: Footage, position: Position, reason: str) -> PanoLessError:
    file = footage.photos[min(still.order for still in position.stills)] if footage.photos else footage.source
    advice = "draw the box closely around it" if footage.box else "if there is one, give a box around it with --box"
    return PanoLessError(
        f"No chrome ball was found in {file}: {reason}. Where the camera never moves, only a ball can be used; "
        f"{advice}. Around any other object, walk with a clip or take at least {MIN_VIEWS} photos."
    )
