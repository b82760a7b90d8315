"""The law of reflection, written so that it runs in kernels and on arrays and tensors."""

from ..compute.jit import inlined
from ..compute.vectors import Vector, along, dot, rejected, scaled


@inlined
def reflect(ray: Vector, normal: Vector) -> Vector:
    return along(ray, normal, -2 * dot(ray, normal))


@inlined
def reflect_step(ray: Vector, normal: Vector, ray_step: Vector, normal_step: Vector) -> Vector:
    """The differential of `reflect`."""
    turned = along(reflect(ray_step, normal), normal, -2 * dot(ray, normal_step))
    return along(turned, normal_step, -2 * dot(ray, normal))


@inlined
def reflect_adjoint(ray: Vector, normal: Vector, per_reflected: Vector) -> tuple[Vector, Vector]:
    """Its transpose: the gradients by the ray and by a tilt of the normal."""
    per_normal = along(scaled(ray, -2 * dot(per_reflected, normal)), per_reflected, -2 * dot(ray, normal))
    return reflect(per_reflected, normal), rejected(per_normal, normal)
