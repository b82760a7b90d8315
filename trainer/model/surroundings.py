"""The surroundings: where in the map a ray that starts off centre ends.

The map is the view from the working frame's origin, and each of its directions shows one of three layers. The shell
is smooth and usually far. The ground is a plane. Props have edges, and an inverse depth at each node of a fine atlas.
Inverse depths are in one over object radii, so zero is infinitely far.
"""

import math
from typing import NamedTuple

import numpy as np

from ..compute.jit import called, inlined
from ..compute.vectors import Vector, along, dot, length, rejected, scaled
from . import cubemap

SHELL, GROUND, PROP, CREW = range(4)  # what a ray ends on
HIDDEN = 4  # is added to that where the origin cannot see the place
ON_GROUND = -1.0  # marks the ground's nodes in a layout
SHELL_SIZE = 8  # cells along a cube face
LEAST_COSINE = 0.3  # between a ray and its direction in the map; anything nearer than that would cut the object
STRIDE = 0.02  # of inverse depth, in the march through the props
THICKNESS = 1.35  # a prop is taken to reach so many times as far as its front


class Surroundings(NamedTuple):
    shell: np.ndarray  # an atlas of inverse depths
    ground: np.ndarray  # (3,): its points x have ground . x = 1; zeros if there is none
    layout: np.ndarray  # (6, size + 1, size + 1): a prop's inverse depth, `ON_GROUND`, or 0 where the shell shows
    reach: tuple[float, float]  # the largest and the least inverse depth of the props

    def laid_out(self, layout: np.ndarray) -> Surroundings:
        props = layout[layout > 0]
        reach = (float(props.max()), float(props.min())) if len(props) else (0.0, 0.0)
        return self._replace(layout=np.ascontiguousarray(layout, np.float32), reach=reach)

    def scaled(self, factor: float) -> Surroundings:
        """With every point `factor` times as far from the origin."""
        moved = self._replace(shell=self.shell / np.float32(factor), ground=self.ground / factor)
        return moved.laid_out(np.where(self.layout > 0, self.layout / factor, self.layout))

    def widened(self, angle: float) -> Surroundings:
        """With the props grown by about so many radians on every side."""
        grown = cubemap.dilated(self.layout, angle)
        return self.laid_out(np.where((self.layout <= 0) & (grown > 0), grown, self.layout))

    def fenced(self, angle: float) -> Surroundings:
        """With a prop that lies along the ground's edge, so many radians to each side."""
        inside, outside = (
            cubemap.dilated(np.float32(1) * kind, angle) > 0 for kind in (self.layout < 0, self.layout == 0)
        )
        plane = cubemap.node_directions(self.layout.shape[1] - 1) @ self.ground
        return self.laid_out(np.where(inside & outside & (self.layout <= 0), plane.clip(STRIDE), self.layout))

    def inverse_depths(self, directions: np.ndarray) -> np.ndarray:
        """Of what the origin sees along (..., 3) unit directions."""
        nodes = cubemap.nearest(self.layout, directions)
        behind = np.where(nodes == ON_GROUND, directions @ self.ground, cubemap.sample(self.shell, directions)[..., 0])
        return np.where(nodes > 0, nodes, behind).clip(0)


def sphere(inverse_depth: float) -> Surroundings:
    """A shell alone, equally far in all directions."""
    shell = np.full(cubemap.shape(SHELL_SIZE), inverse_depth, np.float32)
    return Surroundings(shell, np.zeros(3), np.zeros((6, 2, 2), np.float32), (0.0, 0.0))


FAR = sphere(0)


def ground_share(surroundings: Surroundings, directions: np.ndarray) -> np.ndarray:
    """Which of (..., 3) directions show the ground."""
    return cubemap.nearest(surroundings.layout, directions) == ON_GROUND


class End(NamedTuple):
    direction: Vector  # unit, in the map
    facing: Vector  # the layer's normal there, scaled so that its product with the direction is 1
    inverse_depth: float
    layer: int


@inlined
def exit_direction(point: Vector, ray: Vector, inverse_depth: float) -> Vector:
    """Where a unit ray leaves the sphere of that inverse radius."""
    aside = scaled(rejected(point, ray), inverse_depth)
    squared = dot(aside, aside)
    kept = min(squared, 1 - LEAST_COSINE**2)
    return along(scaled(ray, math.sqrt(1 - kept)), aside, math.sqrt(kept / (squared + 1e-30)))


@inlined
def shell_end(shell: np.ndarray, point: Vector, ray: Vector) -> End:
    """By fixed-point iteration."""
    direction = ray
    for _ in range(3):
        inverse_depth = cubemap.channel(cubemap.look_up(shell, direction), 0)
        if not inverse_depth:
            return End(ray, ray, 0.0, SHELL)
        direction = exit_direction(point, ray, inverse_depth)
    return End(direction, direction, inverse_depth, SHELL)


@inlined
def ground_end(ground: np.ndarray, point: Vector, ray: Vector) -> End:
    """On the unbounded plane. A ray that misses it has an inverse depth of 0."""
    plane = ground[0], ground[1], ground[2]
    if not dot(plane, ray) > 1e-6:
        return End(ray, ray, 0.0, GROUND)
    place = along(point, ray, max(1 - dot(plane, point), 0.0) / dot(plane, ray))
    direction = scaled(place, 1 / length(place))
    return End(direction, scaled(plane, 1 / dot(plane, direction)), 1 / length(place), GROUND)


@inlined
def _prop_end(surroundings: Surroundings, point: Vector, ray: Vector, farthest: float) -> End:
    """By marching outwards, down to the inverse depth `farthest`. If it meets no prop, its own is 0."""
    layout = surroundings.layout
    aside = rejected(point, ray)
    inverse_depth = min(surroundings.reach[0], 0.95 / length(aside))
    while inverse_depth > max(farthest, surroundings.reach[1] - STRIDE, 0.0):
        passing = along(scaled(ray, math.sqrt(1 - dot(aside, aside) * inverse_depth**2)), aside, inverse_depth)
        front = cubemap.at_nearest(layout, passing)
        if inverse_depth <= front < THICKNESS * inverse_depth + STRIDE:
            met = cubemap.at_nearest(layout, exit_direction(point, ray, front))
            is_front = abs(met - front) < 2 * STRIDE and met > 0
            met = 0.5 * (met + front) if is_front else front
            direction = exit_direction(point, ray, met)
            return End(direction, direction, met, PROP + HIDDEN * (not is_front))
        inverse_depth -= STRIDE
    return End(ray, ray, 0.0, PROP)


@inlined
def ray_end(surroundings: Surroundings, point: Vector, ray: Vector) -> End:
    """The first layer that a unit ray meets."""
    if not (surroundings.ground[0] or surroundings.ground[1] or surroundings.ground[2] or surroundings.reach[0]):
        return shell_end(surroundings.shell, point, ray)
    return _layered_end(surroundings, point, ray)


@called
def _layered_end(surroundings: Surroundings, point: Vector, ray: Vector) -> End:
    end = ground_end(surroundings.ground, point, ray)
    shown = cubemap.at_nearest(surroundings.layout, end.direction) if end.inverse_depth else 0.0
    is_grounded = shown == ON_GROUND or shown > end.inverse_depth - STRIDE > 0
    prop = _prop_end(surroundings, point, ray, end.inverse_depth * is_grounded)
    if prop.inverse_depth:
        return prop
    if is_grounded:
        return End(end.direction, end.facing, end.inverse_depth, GROUND + HIDDEN * (shown != ON_GROUND))
    end = shell_end(surroundings.shell, point, ray)
    shown = cubemap.at_nearest(surroundings.layout, end.direction)
    return End(end.direction, end.facing, end.inverse_depth, SHELL + HIDDEN * (shown != 0))


@inlined
def direction_step(point: Vector, ray: Vector, end: End, point_step: Vector, ray_step: Vector) -> Vector:
    """The differential of the direction of `ray_end`, with the layer held."""
    way = dot(along(end.direction, point, -end.inverse_depth), ray)
    step = along(scaled(ray_step, way), point_step, end.inverse_depth)
    return rejected(along(step, ray, -dot(step, end.facing) / dot(ray, end.facing)), end.direction)


@inlined
def direction_adjoint(point: Vector, ray: Vector, end: End, slope: Vector) -> tuple[Vector, Vector, float]:
    """Its transpose: from a gradient by the direction, those by the point, the ray and the inverse depth."""
    per_end = along(slope, end.facing, -dot(slope, ray) / dot(end.facing, ray))
    per_ray = scaled(per_end, dot(along(end.direction, point, -end.inverse_depth), ray))
    return scaled(per_end, end.inverse_depth), per_ray, dot(per_end, point)
