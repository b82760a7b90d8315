"""Moves a world's brightest region into a sun lamp, and back."""

import math

import bpy
import numpy as np
from mathutils import Vector

from ..benchmark_gen.datablocks import add_node
from ..formats.errors import PanoLessError
from ..formats.sunlight import CONE, Sunlight, find_sunlight
from . import node_names as names
from .node_names import MIX_B, MIX_RESULT
from .world import add_mix, add_socket

LAMP_OFFSET = 5.0  # from the 3D cursor toward the sun, only so that the lamp is easy to find


def add_sun(context: bpy.types.Context) -> bpy.types.Object:
    world = context.scene.world
    tree = world.node_tree
    environment, visibility = (_pixels(tree.nodes[name].image) for name in (names.ENVIRONMENT, names.VISIBILITY))
    if environment.shape != visibility.shape or environment.shape[1] != 2 * len(environment):
        raise PanoLessError("This world's map and visibility are not equirectangular images of the same size.")
    # An inferred sun outshines the rest of the map, and may lie where nothing was seen.
    sunlight = find_sunlight(environment, (visibility[..., 0] > 0.5) | world.panoless.has_inferred_sun)

    inputs = {"Color": tree.nodes[names.ENVIRONMENT].outputs[0], "Vector": tree.nodes[names.ROTATION].outputs[0]}
    cap = add_node(
        tree, "ShaderNodeGroup", inputs, node_tree=_cap_group(sunlight), name=names.SUN, location=(-230, 300)
    )
    tree.links.new(cap.outputs[0], tree.nodes[names.MASK].inputs["Environment"])
    world.panoless.sun = _lamp(world, sunlight, context.scene.cursor.location)
    context.scene.collection.objects.link(world.panoless.sun)
    return world.panoless.sun


def remove_sun(world: bpy.types.World) -> None:
    tree = world.node_tree
    group = tree.nodes[names.SUN].node_tree
    tree.nodes.remove(tree.nodes[names.SUN])
    tree.links.new(tree.nodes[names.ENVIRONMENT].outputs[0], tree.nodes[names.MASK].inputs["Environment"])
    if group and not group.users:
        bpy.data.node_groups.remove(group)
    if world.panoless.sun:
        bpy.data.objects.remove(world.panoless.sun)


def _pixels(image: bpy.types.Image | None) -> np.ndarray:
    if not image or not image.size[0]:
        raise PanoLessError("This world has lost one of its images; import its result again.")
    pixels = np.empty((image.size[1], image.size[0], image.channels), np.float32)
    image.pixels.foreach_get(pixels.ravel())
    return pixels[::-1, :, :3]


def _cap_group(sunlight: Sunlight) -> bpy.types.NodeTree:
    """Takes out of the map what the lamp now gives."""
    group = bpy.data.node_groups.new(names.SUN, "ShaderNodeTree")
    for direction, kind in (("INPUT", "Color"), ("INPUT", "Vector"), ("OUTPUT", "Color")):
        add_socket(group, direction, kind, kind)
    given = add_node(group, "NodeGroupInput", location=(-600, 0)).outputs
    inputs = {0: given["Vector"], 1: sunlight.peak}
    closeness = add_node(group, "ShaderNodeVectorMath", inputs, operation="DOT_PRODUCT", location=(-400, 200))
    inputs = {0: closeness.outputs["Value"], 1: math.cos(CONE)}
    near = add_node(group, "ShaderNodeMath", inputs, operation="GREATER_THAN", label="Near Sun", location=(-200, 200))
    capped = add_mix(group, near.outputs[0], given["Color"], (*sunlight.ceiling, 1), blend_type="DARKEN")
    add_node(group, "NodeGroupOutput", {0: capped.outputs[MIX_RESULT]}, location=(200, 0))
    return group


def _lamp(world: bpy.types.World, sunlight: Sunlight, near: Vector) -> bpy.types.Object:
    """It follows the world's rotation, strength and tint, by drivers simple enough to run without Python."""
    light = bpy.data.lights.new("PanoLess Sun", "SUN")
    light.angle = sunlight.diameter
    lamp = bpy.data.objects.new(light.name, light)
    x, y, z = map(float, sunlight.direction)
    lamp.location = near + LAMP_OFFSET * Vector((x, y, z))
    lamp.rotation_euler = 0, math.atan2(math.hypot(x, y), z), 0

    def follow(curve: bpy.types.FCurve, node: str, socket: str, expression: str) -> None:
        variable = curve.driver.variables.new()
        variable.name = "world"
        target = variable.targets[0]
        target.id_type = "WORLD"
        target.id = world
        target.data_path = f'node_tree.nodes["{node}"].{socket}'
        curve.driver.expression = expression

    energy = float(sunlight.irradiance.max())
    follow(
        lamp.driver_add("rotation_euler", 2),
        names.ROTATION,
        "inputs[3].default_value",
        f"world + {math.atan2(y, x):.6f}",
    )
    follow(light.driver_add("energy"), names.STRENGTH, "inputs[1].default_value", f"world * {energy:.6g}")
    for channel, share in enumerate(sunlight.irradiance / energy):
        socket = f"inputs[{MIX_B}].default_value[{channel}]"
        follow(light.driver_add("color", channel), names.TINT, socket, f"world * {share:.6f}")
    return lamp
