"""Materials, node trees, images and cameras, made the same way by the generator and the add-on."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import bpy
from mathutils import Matrix

from ..formats.camera import Camera
from ..formats.errors import PanoLessError

# What Blender's own OpenColorIO configuration, and those of ACES 2 and ACES 1, call scene-linear Rec.709.
REC709_NAMES = ("Linear Rec.709", "Linear Rec.709 (sRGB)", "Utility - Linear - sRGB")


def empty_tree(owner: bpy.types.World | bpy.types.Material) -> bpy.types.NodeTree:
    if owner.node_tree is None:  # until Blender 5
        owner.use_nodes = True
    owner.node_tree.nodes.clear()
    return owner.node_tree


def add_node(tree: bpy.types.NodeTree, kind: str, inputs: dict[Any, Any] | None = None, **properties: Any) -> Any:
    """A new node. `inputs` maps a socket's name or index to a value, or to the output socket that feeds it."""
    node = tree.nodes.new(kind)
    for name, value in properties.items():
        setattr(node, name, value)
    for key, source in (inputs or {}).items():
        if isinstance(source, bpy.types.NodeSocket):
            tree.links.new(source, node.inputs[key])
        else:
            node.inputs[key].default_value = source
    return node


def add_directions(tree: bpy.types.NodeTree, radians: float = 0.0) -> Any:
    """The node whose output looks up a world that is turned anticlockwise, seen from above."""
    outward = add_node(tree, "ShaderNodeTexCoord", location=(-1000, 0)).outputs["Generated"]
    inputs = {"Vector": outward, "Angle": radians}
    return add_node(tree, "ShaderNodeVectorRotate", inputs, rotation_type="Z_AXIS", invert=True, location=(-800, 0))


def new_material(name: str, colour: Sequence[float], roughness: float, metallic: float) -> bpy.types.Material:
    """A Principled BSDF that looks the same in the solid viewport."""
    material = bpy.data.materials.new(name)
    material.diffuse_color = (*colour, 1)
    material.roughness = roughness
    material.metallic = metallic
    tree = empty_tree(material)
    inputs = {"Base Color": (*colour, 1), "Roughness": roughness, "Metallic": metallic}
    shader = add_node(tree, "ShaderNodeBsdfPrincipled", inputs, location=(-300, 0))
    add_node(tree, "ShaderNodeOutputMaterial", {"Surface": shader.outputs[0]})
    return material


def load_image(path: Path) -> bpy.types.Image:
    """Always a new image, so that it never shows what the file held earlier."""
    try:
        image = bpy.data.images.load(str(path.absolute()), check_existing=False)
    except RuntimeError as error:
        raise PanoLessError(f"Cannot read {path}.") from error
    if not image.size[0]:
        bpy.data.images.remove(image)
        raise PanoLessError(f"{path} is damaged or is not an image.")
    return image


def set_rec709(colour_space: bpy.types.ColorManagedInputColorspaceSettings) -> None:
    """A configuration that has none of the names keeps its default."""
    for name in REC709_NAMES:
        if bpy.types.UILayout.enum_item_name(colour_space, "name", name):
            colour_space.name = name
            return


def place_camera(target: bpy.types.Object, camera: Camera) -> None:
    """Give a camera object the pose and lens of `camera`, whose pixels are square."""
    lens = target.data
    target.matrix_world = Matrix(camera.to_world.tolist())
    lens.type = "PERSP"
    lens.sensor_fit = "HORIZONTAL"
    lens.lens = lens.sensor_width * camera.focal[0] / camera.width
    lens.shift_x = 0.5 - camera.centre[0] / camera.width
    lens.shift_y = (camera.centre[1] - camera.height / 2) / camera.width
