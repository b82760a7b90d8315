"""The backdrop's own map, and how it completes that of the reflections."""

from dataclasses import dataclass
from itertools import compress

import numpy as np

from ...parallel import each
from ..capture.frame import Frame, well_lit
from ..fuse.radiance import solve_map
from ..fuse.reflections import Reflections
from ..model import cubemap
from ..model.surroundings import redirected
from ..trust.visibility import Trust, judge
from .stereo import swept_walls

PIXELS = (20_000, 1_000_000)  # the fewest that are worth a map, and the most that are used
SWEPT_PIXELS = 200_000
MAP_SIZE, PIECES = 256, 32  # along a cube face
NEIGHBOURS = np.array([[[0.5, 0.5]], [[1.5, 0.5]], [[0.5, 1.5]]])  # a texel's centre, and those to its right and below


@dataclass(frozen=True)
class DirectView:
    atlas: np.ndarray
    trust: Trust


def view_backdrop(frames: list[Frame], walls: np.ndarray, has_parallax: bool = True) -> DirectView | None:
    """If the cameras' movement gives it parallax, the `walls` are only a first guess at its distance."""
    shown = sum(np.count_nonzero(frame.backdrop.clear) for frame in frames if frame.backdrop)
    if shown < PIXELS[0]:
        return None
    frames = [frame for frame in frames if frame.backdrop]
    stride = int(np.ceil(np.sqrt(shown / PIXELS[1])))
    texels = each(lambda frame: _texels(frame, stride), frames)
    walls = _swept(frames, texels, walls) if has_parallax else walls
    views = each(lambda pair: _measure(pair[0], *pair[1], walls, stride), zip(frames, texels, strict=True))
    solution = solve_map(views, MAP_SIZE, 2)
    return DirectView(solution.atlas, judge(views, solution))


def _swept(frames: list[Frame], texels: list[tuple[np.ndarray, np.ndarray]], walls: np.ndarray) -> np.ndarray:
    step = 1 + sum(len(colours) for _, colours in texels) // SWEPT_PIXELS
    recorded = ((rays[0], colours / frame.exposure) for frame, (rays, colours) in zip(frames, texels, strict=True))
    lit = compress(recorded, well_lit([frame.gain for frame in frames]))
    rays, light = (np.concatenate(part)[::step] for part in zip(*lit, strict=True))
    return swept_walls(walls, rays, np.log(light.sum(1) + np.median(light) + 1e-12))


def _texels(frame: Frame, stride: int) -> tuple[np.ndarray, np.ndarray]:
    """(3, N, 6) origins and directions of the rays through the `NEIGHBOURS` of clear texels, and their colours."""
    assert frame.backdrop
    rows, columns = stride * np.array(np.nonzero(frame.backdrop.clear[::stride, ::stride]))
    camera = frame.whole_camera.resized(*frame.backdrop.clear.shape[::-1])
    rays = camera.rays(np.stack([columns, rows], 1) + NEIGHBOURS)
    rays = np.concatenate([np.broadcast_to(camera.position, rays.shape), rays], -1, dtype=np.float32)
    return rays, frame.backdrop.colour[rows, columns]


def _measure(frame: Frame, rays: np.ndarray, colours: np.ndarray, walls: np.ndarray, stride: int) -> Reflections:
    """As if a perfect mirror at the camera had shown them."""
    directions, right, below = redirected(walls, rays.reshape(-1, 6)).reshape(3, -1, 3)
    clipped = (colours >= frame.ceiling) @ [1, 2, 4]
    table = np.column_stack([directions, right - directions, below - directions, colours / frame.exposure, clipped])
    footprint, pieces = np.linalg.norm(right - directions, axis=1), cubemap.cell_of(directions, PIECES)
    ceiling = frame.ceiling / float(frame.exposure.max())
    return Reflections(
        table.astype(np.float32), footprint, np.ones_like(footprint), pieces, frame.gain, ceiling, stride
    )


def completed(atlas: np.ndarray, trust: Trust, direct: DirectView) -> tuple[np.ndarray, Trust]:
    """The map with the backdrop in place, wherever that can be trusted or nothing else is known."""
    size = max(atlas.shape[1] - 1, MAP_SIZE)
    atlas, trust, other = cubemap.enlarged(atlas, size), trust.enlarged(size), direct.trust.enlarged(size)
    share = np.maximum(other.visibility * other.dense, other.reached * (1 - trust.visibility))
    merged = Trust(
        reached=np.maximum(trust.reached, other.reached),
        dense=np.maximum(trust.dense, share),
        visibility=np.maximum(trust.visibility, other.visibility),
        clipped=trust.clipped + share * (other.clipped - trust.clipped),
        disputed=trust.disputed,
    )
    return atlas + share * (cubemap.enlarged(direct.atlas, size) - atlas), merged
