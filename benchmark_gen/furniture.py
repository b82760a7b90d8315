"""A layout's table, props and photographer as Blender objects.

Cycles bakes the light on the furniture once, with the reflector in place, and the furniture then emits it. So it has
no render noise, and looks the same in every frame and in the true maps, which keep the reflector's shadow.
"""

from collections.abc import Sequence
from typing import Any

import bmesh
import bpy
import numpy as np
from mathutils import Matrix

from . import cycles
from .arcs import Ball
from .datablocks import add_node, empty_tree, new_material
from .layout import FIGURE, Layout
from .solids import Solid

SEGMENTS = 96  # around a round solid, which is then within 0.05 % of its radius
BAKE_SAMPLES = 128  # leaves a fixed speckle of a few per cent, well below the textures' contrast
PROP_TEXELS = 0.25  # the side of a prop's light map, as a share of the table's
WOOD = ((0.1, 0.045, 0.02, 1), (0.55, 0.36, 0.19, 1))  # linear albedo of the darkest and the lightest grain
GRAIN_SCALE = (0.35, 3.0, 3.0)  # waves per reflector radius along X, Y and Z
MOTTLE_SCALE = 5.0  # the same for the marks across the grain, which give a tracker corners
PATCH_SCALE = 3.5  # and for the coloured patches on props
PATCH_ALBEDO = (0.03, 0.75)


def build_furniture(layout: Layout, seed: int) -> list[bpy.types.Object]:
    """The table and then the props, with matte materials that the world lights."""
    rng = np.random.default_rng([seed, 5])
    pieces = []
    for solid in layout.furniture:
        is_table = solid is layout.table
        piece = _add_solid("Table" if is_table else "Prop", solid)
        material = bpy.data.materials.new(piece.name)
        tree = empty_tree(material)
        position = _add_position(tree, layout.ball, rng)
        albedo = _add_wood(tree, position) if is_table else _add_patches(tree, position, rng)
        matte = add_node(tree, "ShaderNodeBsdfDiffuse", {"Color": albedo}, name="Matte")
        add_node(tree, "ShaderNodeOutputMaterial", {"Surface": matte.outputs[0]}, name="Output")
        piece.data.materials.append(material)
        if is_table:
            _unwrap_top(piece.data)
        pieces.append(piece)
    return pieces


def bake_light(pieces: Sequence[bpy.types.Object], texels: int) -> None:
    """Make the pieces from `build_furniture` emit the light that they reflect. The table's has `texels` a side."""
    scene = bpy.context.scene
    samples = scene.cycles.samples
    scene.cycles.samples = BAKE_SAMPLES
    caustics = scene.cycles.caustics_reflective
    scene.cycles.caustics_reflective = False  # a mirror's caustics would be baked as fireflies
    sides = [texels] + [round(PROP_TEXELS * texels)] * (len(pieces) - 1)
    lights = [_baked(piece, side) for piece, side in zip(pieces, sides, strict=True)]
    scene.cycles.samples = samples
    scene.cycles.caustics_reflective = caustics
    for piece, light in zip(pieces, lights, strict=True):
        material = piece.active_material
        tree = material.node_tree
        albedo = tree.nodes["Matte"].inputs["Color"].links[0].from_socket
        radiance = add_node(tree, "ShaderNodeVectorMath", {0: albedo, 1: light}, operation="MULTIPLY")
        emission = add_node(tree, "ShaderNodeEmission", {"Color": radiance.outputs[0]})
        tree.links.new(emission.outputs[0], tree.nodes["Output"].inputs["Surface"])
        material.cycles.emission_sampling = "NONE"


def build_figure(solids: Sequence[Solid]) -> list[bpy.types.Object]:
    """The photographer's parts, which show in reflections alone."""
    parts = []
    for solid, (*_, colour) in zip(solids, FIGURE, strict=False):
        part = _add_solid("Photographer", solid)
        part.data.materials.append(new_material(part.name, colour, roughness=1, metallic=0))
        part.visible_camera = part.visible_shadow = part.visible_diffuse = False
        parts.append(part)
    return parts


def place(target: bpy.types.Object, solid: Solid) -> None:
    target.matrix_world = Matrix(solid.to_world.tolist())


def _add_solid(name: str, solid: Solid) -> bpy.types.Object:
    shape = bmesh.new()
    shape.loops.layers.uv.new()
    if solid.shape == "box":
        bmesh.ops.create_cube(shape, size=2, calc_uvs=True)
    elif solid.shape == "cylinder":
        bmesh.ops.create_cone(shape, cap_ends=True, segments=SEGMENTS, radius1=1, radius2=1, depth=2, calc_uvs=True)
    else:
        bmesh.ops.create_uvsphere(shape, u_segments=SEGMENTS, v_segments=SEGMENTS // 2, radius=1)
    added = bpy.data.objects.new(name, bpy.data.meshes.new(name))
    shape.to_mesh(added.data)
    shape.free()
    bpy.context.scene.collection.objects.link(added)
    place(added, solid)
    return added


def _unwrap_top(cube: bpy.types.Mesh) -> None:
    """Give the top the whole light map. The sides repeat its edge."""
    for face in cube.polygons:
        for corner, vertex in zip(face.loop_indices, face.vertices, strict=True):
            x, y, _ = cube.vertices[vertex].co
            cube.uv_layers[0].data[corner].uv = (0, 0) if face.normal.z < -0.5 else ((x + 1) / 2, (y + 1) / 2)


def _baked(piece: bpy.types.Object, side: int) -> bpy.types.NodeSocket:
    """The output of a new texture that holds the radiance of the piece, were it white."""
    tree = piece.active_material.node_tree
    image = bpy.data.images.new(piece.name, side, side, float_buffer=True, is_data=True)
    tree.nodes.active = add_node(tree, "ShaderNodeTexImage", image=image, extension="EXTEND")
    bpy.context.view_layer.update()
    for other in bpy.context.view_layer.objects:
        other.select_set(other == piece)
    bpy.context.view_layer.objects.active = piece
    options = {"target": "IMAGE_TEXTURES", "save_mode": "INTERNAL", "use_selected_to_active": False, "margin": 16}
    with cycles.reporting("Cycles cannot light the furniture"):
        cycles.run(
            bpy.ops.object.bake, type="DIFFUSE", pass_filter={"DIRECT", "INDIRECT"}, margin_type="EXTEND", **options
        )
    return tree.nodes.active.outputs["Color"]


def _add_position(tree: bpy.types.NodeTree, ball: Ball, rng: np.random.Generator) -> Any:
    """The shaded point in radii of the reflector, from a random origin."""
    point = add_node(tree, "ShaderNodeNewGeometry").outputs["Position"]
    inputs = {0: point, 1: [1 / ball.radius] * 3, 2: rng.uniform(-20, 20, 3) - ball.centre / ball.radius}
    return add_node(tree, "ShaderNodeVectorMath", inputs, operation="MULTIPLY_ADD").outputs[0]


def _add_wood(tree: bpy.types.NodeTree, position: Any) -> Any:
    stretched = add_node(tree, "ShaderNodeVectorMath", {0: position, 1: GRAIN_SCALE}, operation="MULTIPLY")
    inputs = {"Vector": stretched.outputs[0], "Scale": 1, "Detail": 4, "Roughness": 0.65, "Distortion": 0.8}
    grain = add_node(tree, "ShaderNodeTexNoise", inputs)
    mottle = add_node(tree, "ShaderNodeTexNoise", {"Vector": position, "Scale": MOTTLE_SCALE, "Roughness": 0.7})
    mixed = add_node(tree, "ShaderNodeMix", {0: 0.35, 2: grain.outputs[0], 3: mottle.outputs[0]})
    return _add_ramp(tree, mixed.outputs[0], WOOD, (0.35, 0.65))  # the range that most of the noise lies in


def _add_patches(tree: bpy.types.NodeTree, position: Any, rng: np.random.Generator) -> Any:
    cells = add_node(tree, "ShaderNodeTexVoronoi", {"Vector": position, "Scale": PATCH_SCALE}, distance="CHEBYCHEV")
    colours = [(*colour, 1) for colour in rng.uniform(*PATCH_ALBEDO, (2, 3))]
    return _add_ramp(tree, cells.outputs["Color"], colours, (0.3, 0.7))


def _add_ramp(tree: bpy.types.NodeTree, factor: Any, colours: Sequence[Any], positions: Sequence[float]) -> Any:
    ramp = add_node(tree, "ShaderNodeValToRGB", {0: factor})
    for stop, colour, position in zip(ramp.color_ramp.elements, colours, positions, strict=True):
        stop.color = colour
        stop.position = position
    return ramp.outputs[0]
