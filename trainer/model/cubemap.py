"""The map of distant light: a seamless bilinear cubemap.

An atlas is a float32 array (6, size + 1, size + 1, 4). Its nodes lie on the texels' corners, so the faces share
the nodes on their edges and interpolation is continuous everywhere. The channels are RGB and a spare or a weight.
"""

from functools import cache
from typing import Any

import cv2
import numpy as np
import scipy.sparse

from ...formats.sphere import equirect_directions, equirect_position, unit
from ...parallel import each
from ..compute.jit import inlined, kernel
from ..compute.lanes import Lanes, add_to, lane, load, pack
from ..compute.threads import accumulate, spread
from ..compute.vectors import Vector, row_of

TEXEL = 1.6  # radians across a typical texel, times the size


@inlined
def face_position(direction: Vector, size: int) -> tuple[Any, Any, Any]:
    """The face (+X, -X, +Y, -Y, +Z, -Z), row and column of a direction of any length. Runs on tensors too."""
    x, y, z = direction[0], direction[1], direction[2]
    on_x = (abs(x) >= abs(y)) & (abs(x) >= abs(z))
    on_y = (abs(y) > abs(x)) & (abs(y) >= abs(z))
    on_z = ~(on_x | on_y)
    major = on_x * x + on_y * y + on_z * z
    scale = 0.5 * size / (abs(major) + 1e-12)
    row, column = on_x * y + on_y * z + on_z * x, on_x * z + on_y * x + on_z * y
    return 2 * on_y + 4 * on_z + (major < 0), row * scale + 0.5 * size, column * scale + 0.5 * size


@inlined
def _texel(size: int, direction: Vector) -> tuple[int, Lanes, Lanes]:
    """The first node of the direction's texel, and the weights of its upper and lower pairs of nodes."""
    face, row, column = face_position(direction, size)
    top, left = max(0, min(int(row), size - 1)), max(0, min(int(column), size - 1))
    across = pack((1 - (column - left), column - left))
    return (face * (size + 1) + top) * (size + 1) + left, across * (1 - (row - top)), across * (row - top)


@inlined
def look_up(atlas: np.ndarray, direction: Vector) -> Lanes:
    """The interpolated channels, split between the two halves of the lanes: `channel` reads them."""
    node, upper, lower = _texel(atlas.shape[1] - 1, direction)
    return load(atlas, 4 * node) * upper + load(atlas, 4 * (node + atlas.shape[1])) * lower


@inlined
def channel(looked_up: Lanes, index: int) -> float:
    return 1.0 * (lane(looked_up, index) + lane(looked_up, index + 4))


@inlined
def colour(looked_up: Lanes) -> Vector:
    return channel(looked_up, 0), channel(looked_up, 1), channel(looked_up, 2)


@inlined
def deposit(atlas: np.ndarray, direction: Vector, channels: Lanes) -> None:
    """The transpose of `look_up`, for four packed channels. Follow the last one with `weld`."""
    node, upper, lower = _texel(atlas.shape[1] - 1, direction)
    add_to(atlas, 4 * node, channels * upper)
    add_to(atlas, 4 * (node + atlas.shape[1]), channels * lower)


@inlined
def at_nearest(values: np.ndarray, direction: Vector) -> float:
    """One of the (6, size + 1, size + 1) values, without interpolation."""
    size = values.shape[1] - 1
    face, row, column = face_position(direction, size)
    return 1.0 * values[face, max(0, min(int(row + 0.5), size)), max(0, min(int(column + 0.5), size))]


def nearest(values: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """`at_nearest` for (..., 3) directions."""
    face, row, column = face_position(np.moveaxis(directions, -1, 0), values.shape[1] - 1)
    return values[face, (row + 0.5).astype(int), (column + 0.5).astype(int)]


@kernel
def _sample(start: int, stop: int, atlas: np.ndarray, directions: np.ndarray, values: np.ndarray) -> None:
    for index in range(start, stop):
        found = look_up(atlas, row_of(directions, index))
        for band in range(4):
            values[index, band] = channel(found, band)


@kernel
def _scatter(start: int, stop: int, atlas: np.ndarray, directions: np.ndarray, values: np.ndarray) -> None:
    for index in range(start, stop):
        channels = pack((values[index, 0], values[index, 1], values[index, 2], values[index, 3]))
        deposit(atlas, row_of(directions, index), channels)


@kernel
def _corners(start: int, stop: int, size: int, directions: np.ndarray, nodes: np.ndarray, weights: np.ndarray) -> None:
    for index in range(start, stop):
        node, upper, lower = _texel(size, row_of(directions, index))
        for right in range(2):
            nodes[index, right], nodes[index, 2 + right] = node + right, node + size + 1 + right
            weights[index, right], weights[index, 2 + right] = lane(upper, 4 * right), lane(lower, 4 * right)


def shape(size: int) -> tuple[int, int, int, int]:
    return 6, size + 1, size + 1, 4


def _rows(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array, np.float32).reshape(-1, array.shape[-1])


def sample(atlas: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """(..., 3) directions to (..., 4) values."""
    values = np.empty((*directions.shape[:-1], 4), np.float32)
    spread(_sample, values.size // 4, np.ascontiguousarray(atlas, np.float32), _rows(directions), values.reshape(-1, 4))
    return values


def scatter(directions: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    """The atlas of sums of (N, 4) values, each shared among the four nodes around its direction."""
    return weld(accumulate(_scatter, len(directions), shape(size), _rows(directions), _rows(values)))


def interpolation_matrix(directions: np.ndarray, size: int) -> scipy.sparse.csr_array:
    """`sample` as a matrix over a flattened atlas. It reads only the `owners` of shared nodes."""
    nodes, weights = np.empty((len(directions), 4), np.int32), np.empty((len(directions), 4), np.float32)
    spread(_corners, len(directions), size, _rows(directions), nodes, weights)
    parts = weights.ravel(), owners(size)[nodes].ravel(), np.arange(0, nodes.size + 1, 4, dtype=np.int32)
    return scipy.sparse.csr_array(parts, shape=(len(directions), 6 * (size + 1) ** 2))


def node_points(size: int) -> np.ndarray:
    """Where the nodes lie on the cube from -size to size, as integers, (6, size + 1, size + 1, 3)."""
    steps = np.arange(-size, size + 1, 2, dtype=np.int32)
    points = np.empty((6, size + 1, size + 1, 3), np.int32)
    for face in range(6):
        points[face, ..., face // 2] = -size if face % 2 else size
        points[face, ..., (face // 2 + 1) % 3], points[face, ..., (face // 2 + 2) % 3] = steps[:, None], steps
    return points


def node_directions(size: int) -> np.ndarray:
    return unit(node_points(size).astype(np.float32))


def node_solid_angles(size: int) -> np.ndarray:
    """Steradians that each node stands for, (size + 1, size + 1), the same on every face."""
    squares = np.linspace(-1, 1, size + 1, dtype=np.float32) ** 2
    return (2 / size) ** 2 * (1 + squares + squares[:, None]) ** -1.5


@cache
def _seams(size: int) -> tuple[np.ndarray, np.ndarray]:
    """The flat indices of the nodes on the faces' edges, and of the first node at the same place as each."""
    on_edge = np.ones((6, size + 1, size + 1), bool)
    on_edge[:, 1:-1, 1:-1] = False
    nodes = np.flatnonzero(on_edge)
    _, first, group = np.unique(node_points(size)[on_edge], axis=0, return_index=True, return_inverse=True)
    return nodes, nodes[first[group.ravel()]]


@cache
def owners(size: int) -> np.ndarray:
    """For each flat node, itself or, if faces share it, the one copy that stands for all."""
    table = np.arange(6 * (size + 1) ** 2, dtype=np.int32)
    nodes, first = _seams(size)
    table[nodes] = first
    return table


def weld(sums: np.ndarray) -> np.ndarray:
    """Add up, in place, what each face gathered on a shared node, and give every copy the total."""
    flat = sums.reshape(-1, sums.shape[-1])
    nodes, first = _seams(sums.shape[1] - 1)
    np.add.at(flat, first[nodes != first], flat[nodes[nodes != first]])
    flat[nodes] = flat[first]
    return sums


def dilated(values: np.ndarray, angle: float) -> np.ndarray:
    """For each of (6, size + 1, size + 1) values, the largest within about so many radians, across the seams too."""
    size = values.shape[1] - 1
    square = np.ones((2 * round(angle * size / TEXEL) + 1,) * 2, np.uint8)
    nodes, first = _seams(size)
    reached = np.stack([cv2.dilate(face, square) for face in values]).ravel()
    np.maximum.at(reached, first, reached[nodes])
    seeds = values.copy()
    seeds.flat[nodes] = reached[first]
    return np.stack([cv2.dilate(face, square) for face in seeds])


def doubled(atlas: np.ndarray) -> np.ndarray:
    """The same function on twice the size."""
    finer = np.empty(shape(2 * (atlas.shape[1] - 1)), np.float32)

    def interpolate(face: int) -> None:
        nodes = finer[face]
        nodes[::2, ::2] = atlas[face]
        nodes[::2, 1::2] = 0.5 * (atlas[face, :, 1:] + atlas[face, :, :-1])
        nodes[1::2] = 0.5 * (nodes[:-1:2] + nodes[2::2])

    each(interpolate, range(6))
    return finer


def enlarged(atlas: np.ndarray, size: int) -> np.ndarray:
    """The same function, doubled until it has at least that size."""
    return atlas if atlas.shape[1] > size else enlarged(doubled(atlas), size)


def halved(sums: np.ndarray) -> np.ndarray:
    """Welded sums as if they had been scattered at half the size: the transpose of `doubled`."""
    size = sums.shape[1] - 1

    def gather(face: np.ndarray) -> np.ndarray:
        for _ in range(2):
            coarse, between = face[::2].copy(), 0.5 * face[1::2]
            coarse[1:] += between
            coarse[:-1] += between
            face = coarse.swapaxes(0, 1)
        return face

    nodes, first = _seams(size)
    once = sums.copy()
    once.reshape(-1, 4)[nodes[nodes != first]] = 0
    return weld(np.ascontiguousarray(np.stack(each(gather, once))))


def smooth_mean(sums: np.ndarray, prior: float) -> np.ndarray:
    """RGB sums over the weights in channel 3. Each node also counts the next coarser mean, at weight `prior`, so
    thin data are smoothed and gaps are filled from ever further away. The size is a power of two."""
    if sums.shape[1] == 2:
        overall = sums.sum((0, 1, 2))
        means = np.full(sums.shape, overall / max(overall[3], 1e-30), np.float32)
    else:
        means = doubled(smooth_mean(halved(sums), prior))

    def blend(face: int) -> None:
        means[face] *= np.float32(prior)
        means[face] += sums[face]
        means[face] /= sums[face, ..., 3:] + np.float32(prior)

    each(blend, range(6))
    return means


def to_equirect(atlas: np.ndarray, height: int) -> np.ndarray:
    """(height, 2 * height, 4). Each texel averages enough samples that no node's energy is missed."""
    fine = max(1, round(6 * (atlas.shape[1] - 1) / height))

    def band(top: int) -> np.ndarray:
        values = sample(atlas, equirect_directions(fine * height, slice(fine * top, fine * (top + 16))))
        return cv2.resize(values, (2 * height, len(values) // fine), interpolation=cv2.INTER_AREA)

    return np.concatenate(each(band, range(0, height, 16)))


def from_equirect(image: np.ndarray) -> np.ndarray:
    """An atlas about as fine as an equirectangular RGB image, which it interpolates across the seam."""
    height = len(image)
    wrapped = np.pad(np.pad(np.float32(image), ((0, 0), (1, 1), (0, 0)), "wrap"), ((0, 0), (0, 0), (0, 1)))

    def face(points: np.ndarray) -> np.ndarray:
        row, column = equirect_position(unit(points.astype(np.float32)), height)
        return cv2.remap(wrapped, column + 0.5, row - 0.5, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    return np.stack(each(face, node_points(height if height <= 1024 else height // 2)))


def cell_of(directions: np.ndarray, size: int) -> np.ndarray:
    """The index of the texel that holds each of (N, 3) directions; `size` squared of them to a face."""
    face, row, column = face_position(np.ascontiguousarray(directions.T), size)
    return (face * size + row.astype(int).clip(0, size - 1)) * size + column.astype(int).clip(0, size - 1)
