"""One smooth shape that fits the outlines in all the views, and its own outline in each."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from ..formats.sphere import unit
from ..parallel import each
from ..trainer.align.schedule import fit_outlines
from ..trainer.capture.frame import Frame
from ..trainer.capture.loading import cut_out
from ..trainer.capture.overlay import MaskError
from ..trainer.capture.placement import Placement, locate
from ..trainer.model.surface import Surface
from ..trainer.start.hull import Cone, carve
from .outlines import Outline, extent, fill, trace
from .shots import Shot
from .subject import agreeing

FITTED_SIDE = 400  # pixels across the object in the masks that are fitted and drawn
BORDER = 8  # pixels around a drawn one
MOST_BITE = 2.0  # cells by which a mask may fall short
ITERATIONS = 8


@dataclass(frozen=True)
class Shape:
    vertices: np.ndarray  # (N, 3), in the world
    triangles: np.ndarray  # (M, 3)

    def outline(self, shot: Shot) -> Outline:
        """Empty unless the shape is in front of the camera."""
        if shot.camera.project(self.vertices)[1].min() <= 0:
            return []
        pixels = shot.project(self.vertices)
        scale = 2 * FITTED_SIDE / np.ptp(pixels, axis=0).max()
        origin = pixels.min(0) - BORDER / scale
        corners = (16 * ((pixels - origin) * scale - 0.5)).round().astype(np.int32)[self.triangles]
        canvas = np.zeros((2 * (FITTED_SIDE + BORDER),) * 2, np.uint8)
        first, second = (corners[:, 1:] - corners[:, :1]).astype(float).transpose(1, 2, 0)
        for triangle in corners[first[0] * second[1] >= first[1] * second[0]]:  # one side covers it all
            cv2.fillConvexPoly(canvas, triangle, (1,), shift=4)
        return [loop / scale + origin for loop in trace(canvas, 2)]


def fit_shape(outlines: dict[Shot, Outline], cells_across: int, quorum: float, bend: float) -> Shape:
    """A few outlines may be wholly wrong, and many in part: a hollow needs all the views within `quorum` radians."""
    placement, frames = place_outlines(outlines)
    surface = fit_outlines(frames, _generous_hull(frames, cells_across, quorum), bend, ITERATIONS)
    vertices, _, triangles = surface.subdivided().mesh()
    return Shape(placement.centre + placement.radius * vertices, triangles)


def place_outlines(outlines: dict[Shot, Outline]) -> tuple[Placement, list[Frame]]:
    """Where the object is, and the outlines that agree with that, as masks in its working frame."""
    if not (frames := [frame for shot in agreeing(outlines) if (frame := _frame(shot, outlines[shot]))]):
        raise MaskError(
            "The cameras do not circle one common object; walk around it, and if the wrong thing was masked, give a "
            "box around it with --box."
        )
    return locate(frames)


def _generous_hull(frames: list[Frame], cells_across: int, quorum: float) -> Surface:
    """The fit must come from outside. From the strict hull it would settle in the bites that rough masks have."""
    strict = carve(frames, cells_across)
    points = strict.origin + strict.cell * np.indices(strict.coefficients.shape).reshape(3, -1).T
    cones = np.array(each(lambda frame: Cone(frame).distances(points), frames))
    bearings = unit(np.array([frame.camera.position for frame in frames]))
    distances = np.max([cones[near].min(0) for near in bearings @ bearings.T > np.cos(quorum)], 0)
    field = np.maximum(distances.reshape(strict.coefficients.shape), strict.coefficients - MOST_BITE * strict.cell)
    return replace(strict, coefficients=np.minimum(field, strict.coefficients).astype(np.float32))


def _frame(shot: Shot, outline: Outline) -> Frame | None:
    """As the trainer would read it, but shrunk, and with no colour."""
    width, height = shot.view.size_within(max(shot.view.width, shot.view.height) * FITTED_SIDE / extent(outline))
    scale = np.divide((width, height), (shot.view.width, shot.view.height))
    whole = fill([scale * shot.undistort(loop) for loop in outline], width, height)
    blank = np.zeros((height, width, 1), np.uint8)
    return cut_out(shot.view.path.name, shot.camera.resized(width, height), blank, whole, np.inf)
