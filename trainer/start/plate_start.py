"""Whether to go on from a plate rather than from the body: the start that makes the views agree best wins."""

from dataclasses import dataclass, replace

import numpy as np

from ..align.estimate import Estimate
from ..align.iteration import Task
from ..align.observations import Outline, Samples, rays_of
from ..capture.frame import pixel_span
from ..trust.consistency import cells_of, disagreement
from .plate import Plate
from .rim import find_plate

MARGIN = 0.8  # over a narrow arc anything has a rim, so a plate's misfit must be this share of the body's
MATTE_MARGIN = 0.5  # the same against a body that looks matte, as a hollow mirror's hull does
TIE = 0.03  # in misfit; a sharp rim decides one, since a body with a bent lens can reflect just like a dome
FRAMING = 0.35  # share of the way from the outline to the middle that may be a mirror's frame
FACE_BEND = 0.005  # as `smoothness.BEND`; made mirrors are very nearly planes or spheres
FACE_DETAIL = 4  # a face has few unknowns and narrow footprints, so the same samples bear a finer map
FEWEST_SAMPLES = 1_000


@dataclass(frozen=True)
class PlateStart:
    plate: Plate
    estimate: Estimate  # whose surface is the open face
    is_matte: bool  # its colours stay in place on that face

    @property
    def task(self) -> Task:
        """The face passes through the rim. It is not fitted to the outlines, which would only round its edge off."""
        sigma = self.plate.rim_sigma(self.estimate.surface)
        return Task(None, points=self.plate.rim_points(), point_sigma=sigma, bend=FACE_BEND, detail=FACE_DETAIL)


def better_plate(outline: Outline, samples: Samples, start: Estimate, body: Estimate | None) -> PlateStart | None:
    """If the outlines allow one, and it beats the `body`'s reflections or, with none, fixed colours on the `start`."""
    frames = start.listed
    options = [Estimate.first(frames, start.surface, start.material)] + [start] * (not start.blocks["pose"].is_held)
    noise = start.mask_error * pixel_span(frames)
    found = (find_plate(*rays_of(outline, one.scene.frames).lines(), noise) for one in options)
    plates = [(plate, one) for plate, one in zip(found, options, strict=True) if plate]
    if not plates:
        return None
    deepest = np.array([frame.insets.max() for frame in frames])
    samples = samples[np.flatnonzero(samples.insets > FRAMING * deepest[samples.views])]
    samples, light = samples.clean(frames, 2 * start.mask_error)
    if len(samples) < FEWEST_SAMPLES:
        return None
    plate, posed = min(plates, key=lambda pair: pair[0].miss)  # the hull may have bent poses that were right
    values = np.log(light.sum(1) + np.median(light) + 1e-12)
    rays = rays_of(samples, posed.scene.frames).lines()

    def misfit(directions: np.ndarray, rows: np.ndarray | slice = slice(None)) -> float:
        return disagreement(cells_of(directions[rows]), values[rows], samples.views[rows])

    def started(curvature: float, is_matte: bool) -> PlateStart:
        material = replace(start.material, glow=0 * start.material.glow)  # that was the hull's error
        estimate = replace(start, surface=plate.open_face(curvature), blocks=posed.blocks, material=material)
        return PlateStart(plate, estimate, is_matte)

    hits = (body or start).scene.cast(samples)
    rival = misfit(hits.direction if body else hits.point, np.flatnonzero(hits.distance > 0))
    curvature, as_mirror = plate.best_curvature(lambda tried: misfit(plate.reflections(*rays, tried)))
    if plate.is_sharp or not body:  # shading can pass for the reflections of another shape
        bulge, as_matte = plate.best_curvature(lambda tried: misfit(plate.places(*rays, tried)))
        if as_matte < min(as_mirror, rival):
            return started(bulge, is_matte=True)
    bar = MATTE_MARGIN * rival if not body else rival + TIE if plate.is_sharp else MARGIN * rival
    return started(curvature, is_matte=False) if as_mirror < bar else None
