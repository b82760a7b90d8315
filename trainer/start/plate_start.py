"""Whether the object is a plate rather than a body: each account is judged by how well it makes the views agree."""

from dataclasses import dataclass, replace

import numpy as np

from ..align.agreement import disagreement
from ..align.iteration import Estimate
from ..align.observations import Outline, Samples, rays_of
from ..capture.frame import Frame, pixel_span
from ..model.poses import Poses
from .plate import Plate
from .rim import find_plate

MARGIN = 0.8  # over a narrow arc anything has a rim, so a plate's misfit must be this share of the body's
MATTE_MARGIN = 0.5  # the same against a body that looks matte, as a hollow mirror's hull does
TIE = 0.03  # in misfit; a sharp rim decides one, since a body with a bent lens can reflect just like a dome
FRAMING = 0.35  # share of the way from the outline to the middle that may be a mirror's frame
FEWEST_SAMPLES = 1_000


@dataclass(frozen=True)
class PlateStart:
    plate: Plate
    estimate: Estimate  # whose surface is the open face
    is_matte: bool  # its colours stay in place on that face


def better_plate(
    frames: list[Frame], outline: Outline, samples: Samples, start: Estimate, body: Estimate | None
) -> PlateStart | None:
    """If the outlines allow one, and it beats the `body`'s reflections or, with none, fixed colours on the `start`."""
    options = [Poses.as_listed(start.poses.listed)] + [start.poses] * (not start.poses.is_held)
    noise = start.mask_error * pixel_span(frames)
    plates = [(plate, poses) for poses in options if (plate := find_plate(*rays_of(outline, poses.cameras()), noise))]
    if not plates:
        return None
    deepest = np.array([frame.insets.max() for frame in frames])
    samples, colours = start.clean(frames, samples[np.flatnonzero(samples.insets > FRAMING * deepest[samples.views])])
    if len(samples) < FEWEST_SAMPLES:
        return None
    plate, poses = min(plates, key=lambda pair: pair[0].miss)  # the hull may have bent poses that were right
    values, rays = np.log(colours.sum(1) + np.median(colours) + 1e-12), rays_of(samples, poses.cameras())

    def started(curvature: float, is_matte: bool) -> PlateStart:
        material = replace(start.material, shading=0 * start.material.shading)  # that was the hull's error
        face = plate.open_face(curvature)
        return PlateStart(plate, replace(start, surface=face, poses=poses, material=material), is_matte)

    sight = (body or start).sight(samples)
    hits = np.flatnonzero(sight.distance > 0)
    rival = disagreement((sight.reflected if body else sight.point)[hits], values[hits], samples.views[hits])
    curvature, misfit = plate.best_curvature(lambda k: disagreement(plate.reflections(*rays, k), values, samples.views))
    if plate.is_sharp or not body:  # shading can pass for the reflections of another shape
        bulge, matte = plate.best_curvature(lambda k: disagreement(plate.places(*rays, k), values, samples.views))
        if matte < min(misfit, rival):
            return started(bulge, is_matte=True)
    bar = MATTE_MARGIN * rival if not body else rival + TIE if plate.is_sharp else MARGIN * rival
    return started(curvature, is_matte=False) if misfit < bar else None
