"""The backdrop's own map, and how it completes that of the reflections."""

from dataclasses import dataclass, replace

import numpy as np

from ...parallel import each
from ..capture.frame import Frame
from ..fuse.radiance import solve_map
from ..fuse.reflections import Reflections
from ..model import cubemap, sensor
from ..model.hits import cast_past
from ..model.surroundings import Surroundings
from ..trust.visibility import Trust, assess

FEWEST_PIXELS = 20_000  # that are worth a map
NODE_PIXELS = 16  # at most, for each node of one face
MAP_SIZE = 256
CELLS = 32  # along a cube face; each is judged as a voxel of the surface is


@dataclass(frozen=True)
class DirectView:
    atlas: np.ndarray
    trust: Trust


def view_backdrop(frames: list[Frame], surroundings: Surroundings, size: int = MAP_SIZE) -> DirectView | None:
    shown = sum(np.count_nonzero(frame.backdrop.clear) for frame in frames if frame.backdrop)
    if shown < FEWEST_PIXELS:
        return None
    frames = [frame for frame in frames if frame.backdrop]
    views = each(lambda frame: _measure(frame, surroundings, shown / (NODE_PIXELS * size**2)), frames)
    solution = solve_map(views, size, 2)
    return DirectView(solution.atlas, assess(views, solution))


def _measure(frame: Frame, surroundings: Surroundings, thinning: float) -> Reflections:
    """At most one in so many clear texels, as if a perfect mirror at the camera had shown them."""
    assert frame.backdrop
    stride = int(np.ceil(np.sqrt(thinning)))
    rows, columns = stride * np.array(np.nonzero(frame.backdrop.clear[::stride, ::stride]))
    camera = frame.backdrop_camera
    positions = np.stack([columns, rows], 1) + 0.5
    hits = cast_past(sensor.rays(camera, positions), surroundings)
    kept = np.flatnonzero(hits.escapes)
    hits, recorded = hits.take(kept), frame.backdrop.colour[rows[kept], columns[kept]]
    light, ceiling = sensor.read(replace(frame, camera=camera), positions[kept], recorded)
    return Reflections(
        *(hits.direction, hits.across, hits.down, hits.footprint),
        radiance=light,
        is_clipped=light >= ceiling,
        weight=np.full(len(light), sensor.precision(frame, recorded), np.float32),
        voxel=cubemap.cell_of(hits.direction, CELLS).astype(np.int32),
        gain=frame.gain,
        ceiling=sensor.ceiling(frame),
        stride=stride,
    )


def completed(atlas: np.ndarray, trust: Trust, direct: DirectView) -> tuple[np.ndarray, Trust]:
    """The map with the backdrop in place, wherever that can be trusted or nothing else is known."""
    size = max(atlas.shape[1] - 1, MAP_SIZE)
    atlas = cubemap.enlarged(atlas, size)
    trust, other = trust.enlarged(size), direct.trust.enlarged(size)
    share = np.maximum(other.visibility * other.dense, other.reached * (1 - trust.visibility))
    reached, visibility = np.maximum(trust.reached, other.reached), np.maximum(trust.visibility, other.visibility)
    clipped = trust.clipped + share * (other.clipped - trust.clipped)
    merged = Trust(reached, np.maximum(trust.dense, share), visibility, clipped, trust.disputed)
    return atlas + share * (cubemap.enlarged(direct.atlas, size) - atlas), merged
