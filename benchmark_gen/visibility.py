"""Which directions a capture shows: exactly from rendered views, or estimated from the surface beforehand.

A pixel measures the mean light over its footprint: the patch of directions that the reflector maps its square to.
A direction is seen if it lies in a footprint that is small enough to resolve it.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from ..formats.camera import Camera
from ..formats.sphere import equirect_directions, equirect_position, solid_angles, unit
from .layout import Layout

RESOLUTION = np.pi / 64  # radians, 2.8 degrees: a footprint with a longer side is too blurred to count
WHOLE_PIXEL = 0.999  # alpha; an outline pixel mixes grazing reflections with the background
MOST_ROWS = 512  # of the grid of directions; maps are scored at this height by default, and a taller mask is enlarged
BATCH = 1 << 15  # footprints that are rasterised at a time, which bounds the memory
OCCLUSION_GRID = 48  # rays across the reflector that test for a second hit; Python casts them one by one
CORNERS = ((0, 0), (0, 1), (1, 1), (1, 0))  # of a pixel, as steps down and right, in order around it

ESTIMATE_ROWS = 32  # cells of 5.6 degrees, which a few thousand surface points fill
ESTIMATE_VIEWS = 40  # more add little but time
GRAZING_COSINE = 0.3  # nearer the outline than this, a typical capture's footprints are longer than RESOLUTION

Blocked = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]  # (n, 3) points, normals, rays to (n,) booleans


class TrueVisibility:
    """The union of the footprints of the pixels that reflect sharply and in one bounce.

    With a `layout`, a footprint is the patch of the map that holds what the pixel shows."""

    def __init__(self, blocked: Blocked, height: int, layout: Layout | None = None) -> None:
        self._blocked = blocked
        self._layout = layout
        self._height = height
        self._directions = equirect_directions(min(height, MOST_ROWS))
        self._seen = np.zeros(self._directions.shape[:2], bool)

    def add_view(self, camera: Camera, alpha: np.ndarray, normal: np.ndarray, depth: np.ndarray) -> None:
        whole = alpha > WHOLE_PIXEL
        if not whole.any():
            return
        (top, bottom), (left, right) = (np.flatnonzero(whole.any(axis))[[0, -1]] + [0, 1] for axis in (1, 0))
        whole, normal, depth = (image[top:bottom, left:right] for image in (whole, normal, depth))
        rays = camera.cropped(left, top, right - left, bottom - top).rays().astype(np.float32)
        reflected = _reflect(rays, normal)
        points = camera.position + rays * (depth / (rays @ camera.axes[:, 2]))[..., None]
        self._add_pixels(camera, points, reflected, whole, ~self._occluded(points, normal, reflected, whole))

    def add_backdrop(self, camera: Camera, alpha: np.ndarray) -> None:
        """Add what the view shows beside the reflector."""
        rays = camera.rays().astype(np.float32)
        self._add_pixels(camera, np.broadcast_to(camera.position, rays.shape), rays, alpha == 0, True)

    def image(self) -> np.ndarray:
        """Equirectangular: 1 where the direction through a texel's centre is seen, and 0 elsewhere."""
        nearest = ((np.arange(2 * self._height) + 0.5) * len(self._seen) / self._height).astype(int)
        return self._seen[np.ix_(nearest[: self._height], nearest)].astype(np.float32)

    def _add_pixels(
        self, camera: Camera, origins: np.ndarray, rays: np.ndarray, whole: np.ndarray, clear: np.ndarray | bool
    ) -> None:
        """`rays` leave `origins` for the surroundings. They are known where `whole`, and count where also `clear`."""
        directions = rays.copy()
        if self._layout:
            surfaces = np.zeros(whole.shape, np.uint8)
            directions[whole], surfaces[whole] = self._layout.map_directions(camera, origins[whole], rays[whole])
            whole = (surfaces > 0) & ~_at_depth_edge(surfaces)
        down, is_short = _footprint_sides(directions, whole, axis=0)
        across, is_narrow = _footprint_sides(directions, whole, axis=1)
        usable = is_short & is_narrow & clear
        corners = _shared_corners(directions, down, across, usable)

        rows, columns = np.nonzero(usable)
        footprints = np.stack([corners[rows + lower, columns + later] for lower, later in CORNERS])
        self._mark(footprints)

    def _occluded(self, points: np.ndarray, normal: np.ndarray, reflected: np.ndarray, whole: np.ndarray) -> np.ndarray:
        """Whether each pixel's reflection hits the reflector again, going by the nearest pixel of a coarse grid."""
        step = -(-max(whole.shape) // OCCLUSION_GRID)
        on_grid = whole[::step, ::step]
        blocked = np.zeros(on_grid.shape, bool)
        blocked[on_grid] = self._blocked(*(image[::step, ::step][on_grid] for image in (points, normal, reflected)))
        nearest = (np.minimum((np.arange(n) + step // 2) // step, (n - 1) // step) for n in whole.shape)
        return blocked[np.ix_(*nearest)]

    def _mark(self, footprints: np.ndarray) -> None:
        """Mark the texels whose centres lie in quadrilaterals, which are given by their corners as (4, n, 3)."""
        width = self._seen.shape[1]
        top, bottom, left, right = _bounding_boxes(footprints, len(self._seen))
        # A summed-area table finds the few boxes that still hold an unseen texel. It is twice as wide, for the seam.
        unseen = np.pad(np.tile(~self._seen, 2), (1, 0)).cumsum(1, np.int32).cumsum(0, np.int32)
        useful = np.flatnonzero(unseen[bottom, right] - unseen[top, right] - unseen[bottom, left] + unseen[top, left])
        for batch in np.split(useful, range(BATCH, len(useful), BATCH)):
            counts = (bottom - top)[batch] * (right - left)[batch]
            owner = batch.repeat(counts)
            place = np.arange(len(owner)) - (counts.cumsum() - counts).repeat(counts)
            rows, columns = np.divmod(place, (right - left)[owner])
            texels = (top[owner] + rows) * width + (left[owner] + columns) % width
            is_new = ~self._seen.ravel()[texels]
            texels = texels[is_new]
            inside = _contain(footprints[:, owner[is_new]], self._directions.reshape(-1, 3)[texels])
            self._seen.ravel()[texels[inside]] = True


def _at_depth_edge(surfaces: np.ndarray) -> np.ndarray:
    """Whether each pixel touches one of another surface. Their footprints would bridge what lies hidden between."""
    around = np.pad(surfaces, 1)
    height, width = surfaces.shape
    neighbours = np.array([around[down : down + height, right : right + width] for down, right in np.ndindex(3, 3)])
    return ((neighbours > 0) & (neighbours != surfaces)).any(0)


def _footprint_sides(reflected: np.ndarray, whole: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """How far the reflected ray turns across each pixel along an image axis, and whether that is within RESOLUTION.

    It is the mean difference from the one or two neighbours that are wholly on the reflector."""
    reflected, whole = reflected.swapaxes(0, axis), whole.swapaxes(0, axis)
    is_pair = np.pad(whole[:-1] & whole[1:], ((1, 1), (0, 0)))
    steps = np.diff(reflected, axis=0, prepend=reflected[:1], append=reflected[-1:]) * is_pair[..., None]
    lengths = np.sqrt(_dot(steps, steps))
    neighbours = is_pair[:-1].astype(np.float32) + is_pair[1:]
    sides = (steps[:-1] + steps[1:]) / neighbours.clip(1)[..., None]
    is_sharp = lengths[:-1] + lengths[1:] < RESOLUTION * neighbours
    return sides.swapaxes(0, axis), is_sharp.swapaxes(0, axis)


def _shared_corners(reflected: np.ndarray, down: np.ndarray, across: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """The reflected ray at each pixel corner. Neighbours share their mean estimate, so footprints leave no gaps."""
    height, width = usable.shape
    sums = np.zeros((height + 1, width + 1, 3), np.float32)
    for lower, later in CORNERS:
        estimate = reflected + (lower - 0.5) * down + (later - 0.5) * across
        sums[lower : lower + height, later : later + width] += estimate * usable[..., None]
    return unit(sums)


def _bounding_boxes(footprints: np.ndarray, height: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The top, bottom, left and right of the texels around each footprint. The right may lie beyond the seam."""
    x, y, z = np.moveaxis(footprints, -1, 0)
    # An edge bulges toward the nearer pole, by at most one over the cosine of the footprint's size.
    diagonals = footprints[:2] - footprints[2:]
    bulge = 1 / np.cos(np.sqrt(_dot(diagonals, diagonals).max(0), dtype=float))
    highest = np.maximum(z.max(0), z.max(0) * bulge)
    lowest = np.minimum(z.min(0), z.min(0) * bulge)
    top, bottom = np.rint(np.arccos(np.clip([highest, lowest], -1, 1)) * height / np.pi).astype(int)

    columns = (1 - np.arctan2(y, x) / np.pi) * height
    columns -= 2 * height * np.rint((columns - columns[0]) / (2 * height))  # to the first corner's side of the seam
    left, right = np.rint([columns.min(0), columns.max(0)]).astype(int)
    widths = np.where((highest >= 1) | (lowest <= -1), 2 * height, right - left)
    left %= 2 * height
    return top, bottom, left, left + widths


def _contain(quadrilaterals: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Whether each of (4, n, 3) quadrilaterals holds its direction. Taken as two triangles, it need not be convex."""
    first, second, third, fourth = quadrilaterals - directions
    inside = np.zeros(len(directions), bool)
    for triangle in ((first, second, third, first), (first, third, fourth, first)):
        turns = np.array([_dot(np.cross(start, end), directions) for start, end in pairwise(triangle)])
        inside |= (turns >= 0).all(0) | (turns <= 0).all(0)
    return inside


def estimate_coverage(points: np.ndarray, normals: np.ndarray, cameras: list[Camera]) -> float:
    """The share of the sphere that points on a mirror reflect into the cameras, were nothing in the way."""
    reached = np.zeros((ESTIMATE_ROWS, 2 * ESTIMATE_ROWS), bool)
    for index in np.unique(np.linspace(0, len(cameras) - 1, ESTIMATE_VIEWS).round().astype(int)):
        rays = unit(points - cameras[index].position)
        facing = _dot(rays, normals) < -GRAZING_COSINE
        reached[_cells(_reflect(rays[facing], normals[facing]))] = True
    return share_of_sphere(reached[_cells(equirect_directions(2 * ESTIMATE_ROWS))])


def _cells(directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each direction's row and column among cells of nearly equal area: rows have fewer cells toward the poles."""
    row, column = equirect_position(directions, ESTIMATE_ROWS)
    row = row.astype(int).clip(0, ESTIMATE_ROWS - 1)
    cells_in_row = np.ceil(2 * ESTIMATE_ROWS * np.sin((row + 0.5) * np.pi / ESTIMATE_ROWS))
    return row, (column / (2 * ESTIMATE_ROWS) % 1 * cells_in_row).astype(int)


def share_of_sphere(mask: np.ndarray) -> float:
    return float((mask * solid_angles(len(mask))).sum() / (4 * np.pi))


def _reflect(rays: np.ndarray, normals: np.ndarray) -> np.ndarray:
    return rays - 2 * _dot(rays, normals)[..., None] * normals


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...i->...", first, second)
