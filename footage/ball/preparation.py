"""The steps from a detected ball to the trainer's capture of it."""

from dataclasses import replace

import numpy as np

from ...formats.events import Event, Listener, overall_fraction
from ...parallel import each
from ...trainer.capture.loading import BallCapture
from ..sources import Footage
from ..steps import Work
from .brackets import Bracket, cut_bracket
from .frames import map_size, still_cameras, to_frame
from .lens import solve_lens
from .levels import levelled
from .masks import usable_pixels
from .merging import merge
from .orientation import orient
from .outline import measure_outline
from .response import Response, solve_response
from .search import Detection
from .sharpening import measure_sharpening, unsharpened
from .upright import stand_upright, straightened
from .views import BallView, ball_camera

SHARES = {"frames": 2, "merge": 2, "poses": 1}  # usual parts of the time


def make_ball_capture(detections: list[Detection], footage: Footage, work: Work, listener: Listener) -> BallCapture:
    listener(Event("progress", "merge", overall_fraction(SHARES, "merge", 0)))
    brackets = [cut_bracket(found.position, found.still, found.outline) for found in detections]
    response = solve_response(brackets)
    sharpening = measure_sharpening(brackets, response)
    if sharpening.amount:
        brackets = [unsharpened(bracket, sharpening) for bracket in brackets]
        response = solve_response(brackets)
    views = [_merged_view(bracket, response) for bracket in brackets]

    listener(Event("progress", "poses", overall_fraction(SHARES, "poses", 0)))
    lenses = [solve_lens(view) for view in views]
    views = [view.with_focal(lens.focal) for view, lens in zip(views, lenses, strict=True)]
    inverse_depth = lenses[0].inverse_depth
    focal_source = lenses[0].source
    if len(views) > 1:
        views, inverse_depth = orient(views, all(lens.source == "exif" for lens in lenses))
    elif focal_source == "assumed" and (view := straightened(views[0])):
        views = [view]
        focal_source = "picture"
    views, up = stand_upright(views)
    views, exposed_as = levelled(views, response)

    size = map_size(views)
    usable = usable_pixels(views, footage, work)
    frames, spans = zip(*each(lambda pair: to_frame(*pair, size), zip(views, usable, strict=True)), strict=True)
    findings = {
        "positions": len(views),
        "radius_pixels": round(views[0].whole_ellipse.radius, 2),
        "outline_pixels": round(float(np.mean([view.outline.scatter for view in views])), 3),
        "stops": round(max(_stops(view.bracket, response) for view in views), 2),
        "exposed_as": exposed_as.name,
        "exposures": "exif" if response.is_listed else "picture",
        "response": "linear" if exposed_as.is_linear else "picture" if response.is_solved else "assumed",
        "sharpening": round(sharpening.amount, 2),
        "focal_length": focal_source,
        "up": up,
    }
    cameras = still_cameras(views)
    warnings = _remarks(brackets, response)
    return BallCapture(list(frames), list(spans), cameras, size, inverse_depth, warnings, findings)


def _merged_view(bracket: Bracket, response: Response) -> BallView:
    """Of the exposures that are known, with a lens that is yet to be solved."""
    exposures = [exposure for exposure in bracket.exposures if exposure.still in response.exposures]
    bracket = replace(bracket, exposures=exposures, reference_index=exposures.index(bracket.reference))
    ball, backdrop = merge(bracket, response)
    relative = ball.light / np.float32(bracket.reference.still.white)
    outline = measure_outline(255 * (relative / (relative + 1)) ** np.float32(1 / 2.2), bracket.ellipse)
    size = bracket.reference.still.size
    return BallView(bracket, ball, backdrop, outline, ball_camera(bracket.in_still(outline.ellipse), size, max(size)))


def _stops(bracket: Bracket, response: Response) -> float:
    stills = [exposure.still for exposure in bracket.exposures]
    return float(np.ptp([np.log2(response.exposures[still][1] * still.white) for still in stills]))


def _remarks(brackets: list[Bracket], response: Response) -> list[str]:
    stills = [exposure.still for bracket in brackets for exposure in bracket.exposures]
    remarks = []
    if unknown := [still.name for still in stills if still not in response.exposures]:
        cause = "have no exposure in their EXIF, and too little in common with the others to measure it"
        remarks.append(f"Left out {len(unknown)} frames that {cause}, such as {unknown[0]!r}.")
    if response.overruled:
        remarks.append(
            f"The pixels of {len(response.overruled)} frames contradict the exposure in their EXIF, such as those of "
            f"{response.overruled[0]!r}, so it was measured."
        )
    return remarks
