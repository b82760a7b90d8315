"""The backdrop's own map, and how it completes that of the reflections."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from ...formats.sphere import unit
from ...parallel import each
from ..capture.frame import Frame, well_lit
from ..fuse.radiance import solve_map
from ..fuse.reflections import Reflections
from ..model import cubemap, sensor
from ..model.surroundings import FAR, redirected
from ..trust.visibility import Trust, assess
from .stereo import refined_depths

PIXELS = (20_000, 1_000_000)  # the fewest that are worth a map, and the most that are used
STEREO_PIXELS = 60_000
MAP_SIZE = 256
CELLS = 32  # along a cube face; each is judged as a voxel of the surface is


@dataclass(frozen=True)
class DirectView:
    atlas: np.ndarray
    trust: Trust


def view_backdrop(frames: list[Frame], inverse_depths: np.ndarray, has_parallax: bool = True) -> DirectView | None:
    """If the cameras' movement gives it parallax, the `inverse_depths` are only a first guess."""
    shown = sum(np.count_nonzero(frame.backdrop.clear) for frame in frames if frame.backdrop)
    if shown < PIXELS[0]:
        return None
    frames = [frame for frame in frames if frame.backdrop]
    if has_parallax:
        lit = list(compress(frames, well_lit([frame.gain for frame in frames])))
        far = each(lambda frame: _measure(frame, FAR, shown / STEREO_PIXELS), lit)
        origins = np.repeat([frame.camera.position for frame in lit], [len(view.weight) for view in far], 0)
        rays, light = (np.concatenate(part) for part in zip(*((v.direction, v.radiance) for v in far), strict=True))
        inverse_depths = refined_depths(inverse_depths, origins.astype(np.float32), rays, light)
    views = each(lambda frame: _measure(frame, inverse_depths, shown / PIXELS[1]), frames)
    solution = solve_map(views, MAP_SIZE, 2)
    return DirectView(solution.atlas, assess(views, solution))


def _measure(frame: Frame, inverse_depths: np.ndarray, thinning: float) -> Reflections:
    """At most one in so many clear texels, as if a perfect mirror at the camera had shown them."""
    assert frame.backdrop
    stride = int(np.ceil(np.sqrt(thinning)))
    rows, columns = stride * np.array(np.nonzero(frame.backdrop.clear[::stride, ::stride]))
    camera = frame.whole_camera.resized(*frame.backdrop.clear.shape[::-1])
    positions = np.stack([columns, rows], 1) + 0.5
    origin, ray, across, down = sensor.rays(camera, positions)
    directions, right, below = (redirected(inverse_depths, origin, unit(ray + step)) for step in (0, across, down))
    light, ceiling = sensor.read(replace(frame, camera=camera), positions, frame.backdrop.colour[rows, columns])
    return Reflections(
        *(directions, right - directions, below - directions, np.linalg.norm(right - directions, axis=1)),
        radiance=light,
        is_clipped=light >= ceiling,
        weight=np.ones(len(light), np.float32),
        voxel=cubemap.cell_of(directions, CELLS).astype(np.int32),
        gain=frame.gain,
        ceiling=frame.ceiling / float(frame.exposure.max()),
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
