"""Three-vectors as tuples. Components are numbers inside kernels, and may be whole images or tensors outside."""

from typing import Any

from .jit import inlined

Vector = Any  # anything whose [0], [1] and [2] are x, y and z


@inlined
def row_of(array: Any, row: int, start: int = 0) -> Vector:
    """Three neighbouring values of a row, in double precision."""
    return array[row, start] * 1.0, array[row, start + 1] * 1.0, array[row, start + 2] * 1.0


@inlined
def set_row(array: Any, row: int, vector: Vector, start: int = 0) -> None:
    array[row, start], array[row, start + 1], array[row, start + 2] = vector


@inlined
def dot(a: Vector, b: Vector) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def scaled(a: Vector, factor: Any) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@inlined
def along(start: Vector, direction: Vector, distance: Any) -> Vector:
    """`start + distance * direction`."""
    return start[0] + distance * direction[0], start[1] + distance * direction[1], start[2] + distance * direction[2]


@inlined
def rejected(a: Vector, axis: Vector) -> Vector:
    """The part of `a` that is perpendicular to a unit `axis`."""
    return along(a, axis, -dot(a, axis))


@inlined
def length(a: Vector) -> Any:
    return (dot(a, a) + 1e-30) ** 0.5


@inlined
def normalised(a: Vector) -> Vector:
    return scaled(a, 1.0 / length(a))


@inlined
def times(rows: tuple[Vector, Vector, Vector], a: Vector) -> Vector:
    """A matrix, given by its rows, times a vector."""
    return dot(rows[0], a), dot(rows[1], a), dot(rows[2], a)


@inlined
def combined(rows: tuple[Vector, Vector, Vector], weights: Vector) -> Vector:
    """The rows' weighted sum: the matrix's transpose times a vector."""
    return along(along(scaled(rows[0], weights[0]), rows[1], weights[1]), rows[2], weights[2])
