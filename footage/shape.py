"""One smooth shape that fits the outlines in all the views, and its own outline in each."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from ..formats.contact_sheet import MaskError
from ..formats.sphere import unit
from ..parallel import each
from ..trainer.align.schedule import fit_outlines
from ..trainer.capture.frame import Frame
from ..trainer.capture.loading import cut_out
from ..trainer.capture.placement import Placement, locate
from ..trainer.model.smoothness import BEND
from ..trainer.model.surface import Surface
from ..trainer.start.hull import Cone, carve
from .outlines import Outline, extent, fill, trace
from .shots import Shot
from .subject import agreeing

FITTED_SIDE = 400  # pixels across the object in the masks that are fitted; outlines are drawn at twice this
BORDER = 8  # of those pixels, kept free around a drawn outline
DRAWN_BLUR = 2.0  # drawn pixels; removes the stairs of the rasterised triangles
FRACTION_BITS = 4  # of the corners that OpenCV rasterises
QUORUM = np.radians(15)  # the hull is carved only where all the views within this angle agree
MOST_BITE = 2.0  # cells by which a mask may fall short of the object
COARSE_CELLS, FINE_CELLS = 14, 22  # across the shape in the first fit, and in the refined one
STIFF_BEND = 0.1  # as `BEND`; the first fit is stiff, since no view contradicts a mask that spills at the arc's end
ITERATIONS = 8  # of the first fit
REFINING_ITERATIONS = 4  # the second starts near its answer


@dataclass(frozen=True)
class Shape:
    placement: Placement
    surface: Surface  # in that working frame

    def outlines(self, shots: list[Shot]) -> dict[Shot, Outline]:
        """Empty in a shot whose camera the shape is not in front of."""
        vertices, _, triangles = self.surface.subdivided().mesh()
        vertices = self.placement.centre + self.placement.radius * vertices
        return dict(zip(shots, each(lambda shot: _silhouette(shot, vertices, triangles), shots), strict=True))


def fit_shape(outlines: dict[Shot, Outline]) -> Shape:
    """A coarse, stiff shape. A few outlines may be wholly wrong, and many in part."""
    placement, frames = place_outlines(outlines)
    return Shape(placement, fit_outlines(frames, _generous_hull(frames), STIFF_BEND, ITERATIONS))


def refine_shape(shape: Shape, outlines: dict[Shot, Outline]) -> Shape:
    """The fit continued on finer cells, with better outlines."""
    frames = [replace(frame, camera=shape.placement.to_working(frame.camera)) for frame in _frames(outlines)]
    start = shape.surface.resampled(FINE_CELLS / COARSE_CELLS)
    return Shape(shape.placement, fit_outlines(frames, start, BEND, REFINING_ITERATIONS))


def place_outlines(outlines: dict[Shot, Outline]) -> tuple[Placement, list[Frame]]:
    """Where the object is, and the outlines that agree with that, as masks in its working frame."""
    return locate(_frames(outlines))


def _silhouette(shot: Shot, vertices: np.ndarray, triangles: np.ndarray) -> Outline:
    if shot.camera.project(vertices)[1].min() <= 0:
        return []
    pixels = shot.project(vertices)
    scale = 2 * FITTED_SIDE / np.ptp(pixels, axis=0).max()
    origin = pixels.min(0) - BORDER / scale
    corners = (2**FRACTION_BITS * ((pixels - origin) * scale - 0.5)).round().astype(np.int32)[triangles]
    canvas = np.zeros((2 * (FITTED_SIDE + BORDER),) * 2, np.uint8)
    first, second = (corners[:, 1:] - corners[:, :1]).astype(float).transpose(1, 2, 0)
    for triangle in corners[first[0] * second[1] >= first[1] * second[0]]:  # one winding covers the silhouette
        cv2.fillConvexPoly(canvas, triangle, (1,), shift=FRACTION_BITS)
    return [loop / scale + origin for loop in trace(canvas, DRAWN_BLUR)]


def _generous_hull(frames: list[Frame]) -> Surface:
    """A visual hull without the dents that single bad masks carve, in which the fit would settle."""
    strict = carve(frames, COARSE_CELLS)
    points = strict.origin + strict.cell * np.indices(strict.coefficients.shape).reshape(3, -1).T
    cones = np.array(each(lambda frame: Cone(frame).distances(points), frames))
    bearings = unit(np.array([frame.camera.position for frame in frames]))
    distances = np.max([cones[near].min(0) for near in bearings @ bearings.T > np.cos(QUORUM)], 0)
    field = np.maximum(distances.reshape(strict.coefficients.shape), strict.coefficients - MOST_BITE * strict.cell)
    return replace(strict, coefficients=np.minimum(field, strict.coefficients).astype(np.float32))


def _frames(outlines: dict[Shot, Outline]) -> list[Frame]:
    """The outlines that agree about one object, as masks with cameras in the world."""
    if not (frames := [frame for shot in agreeing(outlines) if (frame := _frame(shot, outlines[shot]))]):
        raise MaskError(
            "The cameras do not circle one common object; walk around it, and if the wrong thing was masked, give a "
            "box around it with --box."
        )
    return frames


def _frame(shot: Shot, outline: Outline) -> Frame | None:
    """As the trainer would read it, but shrunk, and with no colour."""
    width, height = shot.view.size_within(max(shot.view.width, shot.view.height) * FITTED_SIDE / extent(outline))
    scale = np.divide((width, height), (shot.view.width, shot.view.height))
    whole = fill([scale * shot.undistort(loop) for loop in outline], width, height)
    blank = np.zeros((height, width, 1), np.uint8)
    return cut_out(shot.view.path.name, shot.camera.resized(width, height), blank, whole, np.inf)
