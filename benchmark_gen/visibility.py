"""Which directions a capture shows: exactly from rendered views, or estimated from the surface beforehand."""

from collections.abc import Callable

import numpy as np

from ..formats.camera import Camera
from ..formats.sphere import equirect_directions, equirect_position, solid_angles, unit

CELL_ROWS = (256, 128, 64)  # cells of 0.7, 1.4 and 2.8 degrees; a pixel blurred over more than the last shows nothing
WHOLE_PIXEL = 0.999  # alpha; an outline pixel mixes grazing reflections with the background
COVERED = 0.5  # of a cell, by the pixels of all views together; a sliver along a bevel does not show the whole cell
BLOCKING_GRID = 48  # rays across the reflector that test for a second hit; Python casts them one by one
ESTIMATE_ROWS = 32  # cells of 5.6 degrees, which a few thousand surface points fill
ESTIMATE_VIEWS = 40  # more add little but time
GRAZING_COSINE = 0.3  # nearer the outline than this, a pixel of a typical capture is blurred over the largest cell

Blocked = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]  # (n, 3) points, normals, rays to (n,) booleans


class SeenCells:
    """A set of directions, as cells of nearly equal size and shape: rows have fewer cells toward the poles."""

    def __init__(self, rows: int) -> None:
        self.rows = rows
        self._covered = np.zeros((rows, 2 * rows))  # steradians
        self._shares = np.ceil(2 * rows * np.sin((np.arange(rows) + 0.5) * np.pi / rows)) / (2 * rows)

    def add(self, directions: np.ndarray, steradians: np.ndarray | float = 4 * np.pi) -> None:
        np.add.at(self._covered, self._index(directions), steradians)

    def image(self, height: int) -> np.ndarray:
        return self._covered[self._index(equirect_directions(height))] >= COVERED * (np.pi / self.rows) ** 2

    def _index(self, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        row, column = equirect_position(directions, self.rows)
        row = row.astype(int).clip(0, self.rows - 1)
        return row, (column % (2 * self.rows) * self._shares[row]).astype(int)


class TrueVisibility:
    """The directions that pixels reflect sharply, in one bounce. Each adds to the smallest cell that is wider."""

    def __init__(self, blocked: Blocked) -> None:
        self._blocked = blocked
        self._levels = [SeenCells(rows) for rows in CELL_ROWS]

    def add_view(self, camera: Camera, alpha: np.ndarray, normal: np.ndarray, depth: np.ndarray) -> None:
        whole = alpha > WHOLE_PIXEL
        if not whole.any():
            return
        (top, bottom), (left, right) = (np.flatnonzero(whole.any(axis))[[0, -1]] + [0, 1] for axis in (1, 0))
        whole, normal, depth = (image[top:bottom, left:right] for image in (whole, normal, depth))
        rays = camera.cropped(left, top, right - left, bottom - top).rays().astype(np.float32)
        reflected = _reflect(rays, normal)

        step = -(-max(whole.shape) // BLOCKING_GRID)
        blocked = np.zeros(whole[::step, ::step].shape, bool)
        probes = tuple(step * index for index in np.nonzero(whole[::step, ::step]))
        points = camera.position + rays[probes] * (depth[probes] / (rays[probes] @ camera.axes[:, 2]))[:, None]
        blocked[whole[::step, ::step]] = self._blocked(points, normal[probes], reflected[probes])
        nearest = (np.minimum((np.arange(n) + step // 2) // step, (n - 1) // step) for n in whole.shape)
        usable = whole & ~blocked[np.ix_(*nearest)]

        inner = usable[1:-1, 1:-1] & whole[:-2, 1:-1] & whole[2:, 1:-1] & whole[1:-1, :-2] & whole[1:-1, 2:]
        rows, columns = np.add(np.nonzero(inner), 1)
        here = reflected[rows, columns]
        gaps = [reflected[rows + down, columns + right] - here for down, right in ((1, 0), (0, 1), (-1, 0), (0, -1))]
        spread = np.sqrt(np.max([np.einsum("ij,ij->i", gap, gap) for gap in gaps], 0))
        areas = np.minimum(*(np.linalg.norm(np.cross(*pair), axis=1) for pair in (gaps[:2], gaps[2:])))
        usable = np.ones(len(here), bool)
        for level in self._levels:
            sharp = usable & (spread < np.pi / level.rows)
            level.add(here[sharp], areas[sharp])
            usable &= ~sharp

    def image(self, height: int) -> np.ndarray:
        return np.any([level.image(height) for level in self._levels], 0).astype(np.float32)


def estimate_coverage(points: np.ndarray, normals: np.ndarray, cameras: list[Camera]) -> float:
    """The share of the sphere that points on a mirror reflect into the cameras, were nothing in the way."""
    seen = SeenCells(ESTIMATE_ROWS)
    for index in np.unique(np.linspace(0, len(cameras) - 1, ESTIMATE_VIEWS).round().astype(int)):
        rays = unit(points - cameras[index].position)
        facing = np.einsum("ij,ij->i", rays, normals) < -GRAZING_COSINE
        seen.add(_reflect(rays[facing], normals[facing]))
    return share_of_sphere(seen.image(2 * ESTIMATE_ROWS))


def share_of_sphere(mask: np.ndarray) -> float:
    return float((mask * solid_angles(len(mask))).sum() / (4 * np.pi))


def _reflect(rays: np.ndarray, normals: np.ndarray) -> np.ndarray:
    return rays - 2 * np.einsum("...i,...i->...", rays, normals)[..., None] * normals
