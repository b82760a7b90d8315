"""A result as a Blender world, from stock nodes and packed images."""

from pathlib import Path
from typing import Any

import bpy

from ..benchmark_gen.datablocks import add_directions, add_node, empty_tree, load_image, set_rec709
from ..formats import result as files
from ..formats.clipped_light import remark_on
from ..formats.errors import PanoLessError
from . import node_names as names
from .node_names import MIX_A, MIX_B, MIX_RESULT

MIN_FEATHER = 1e-4  # a Map Range with no width gives zero everywhere
MASK_INPUTS: tuple[tuple[str, str, Any, tuple[float, float] | None, str], ...] = (
    ("Environment", "Color", (0, 0, 0, 1), None, "The recovered map"),
    ("Visibility", "Float", 1.0, (0, 1), "How well each direction was seen"),
    ("Threshold", "Float", 0.5, (0, 1), "Directions with less visibility count as unseen"),
    ("Feather", "Float", 0.25, (0, 1), "The range of visibility over which seen blends into unseen"),
    ("Fill", "Int", 0, (0, 2), "Unseen directions show 0: the map's smooth fill, 1: Fill Color, 2: Fill HDRI"),
    ("Fill Color", "Color", (0.18, 0.18, 0.18, 1), None, "Fills unseen directions"),
    ("Fill HDRI", "Color", (0, 0, 0, 1), None, "Fills unseen directions"),
    ("Show Mask", "Bool", False, None, "Show seen directions white and unseen ones black"),
)


def import_result(scene: bpy.types.Scene, folder: Path) -> str:
    """Light `scene` with a new world, and keep its old one in the file. Returns what to tell the user."""
    report = files.read_report(folder)
    environment, visibility = _load_maps(folder)
    name = folder.parent.name if folder.name == "result" else folder.name
    world = bpy.data.worlds.new(f"PanoLess {name}")
    world.panoless.result = str(folder)
    world.panoless.has_inferred_sun = isinstance(report.get("sun"), dict)
    if remark := remark_on(report):
        world.panoless.light_remark, world.panoless.may_be_dim = remark
    _build_nodes(empty_tree(world), environment, visibility)

    outcome = f"The new world is {world.name!r}."
    if isinstance(coverage := report.get("coverage"), int | float):
        outcome += f" The capture showed {coverage:.0%} of it."
    if old := scene.world:
        if not old.library:
            old.use_fake_user = True
        if (sun := old.panoless.sun) and sun.name in scene.objects:  # the new world holds that light again
            sun.hide_viewport = sun.hide_render = True
            outcome += " The old world's sun lamp is now hidden."
    scene.world = world
    return outcome


def add_mix(tree: bpy.types.NodeTree, factor: Any, first: Any, second: Any, **properties: Any) -> Any:
    return add_node(tree, "ShaderNodeMix", {0: factor, MIX_A: first, MIX_B: second}, data_type="RGBA", **properties)


def add_socket(group: bpy.types.NodeTree, direction: str, name: str, kind: str) -> Any:
    return group.interface.new_socket(name, in_out=direction, socket_type=f"NodeSocket{kind}")


def _load_maps(folder: Path) -> list[bpy.types.Image]:
    images: list[bpy.types.Image] = []
    try:
        for name in (files.ENVIRONMENT, files.VISIBILITY):
            images.append(load_image(folder / name))
    except PanoLessError:
        bpy.data.batch_remove(images)
        raise
    set_rec709(images[0].colorspace_settings)
    images[1].colorspace_settings.is_data = True
    for image in images:
        image.pack()
    return images


def _build_nodes(tree: bpy.types.NodeTree, environment: bpy.types.Image, visibility: bpy.types.Image) -> None:
    def called(name: str, x: int, y: int) -> dict[str, Any]:
        return {"name": name, "label": name, "location": (x, y)}

    rotation = add_directions(tree)
    rotation.name = rotation.label = names.ROTATION

    def texture(name: str, image: bpy.types.Image | None, y: int) -> bpy.types.NodeSocket:
        inputs = {"Vector": rotation.outputs[0]}
        return add_node(tree, "ShaderNodeTexEnvironment", inputs, image=image, **called(name, -560, y)).outputs[0]

    inputs = {
        "Environment": texture(names.ENVIRONMENT, environment, 280),
        "Visibility": texture(names.VISIBILITY, visibility, 0),
        "Fill HDRI": texture(names.FILL_HDRI, None, -280),
    }
    mask = add_node(tree, "ShaderNodeGroup", inputs, node_tree=_mask_group(), width=200, **called(names.MASK, 0, 100))
    tint = add_mix(
        tree, 1.0, mask.outputs["Color"], (1, 1, 1, 1), blend_type="MULTIPLY", **called(names.TINT, 260, 100)
    )
    inputs = {"Color": tint.outputs[MIX_RESULT]}
    background = add_node(tree, "ShaderNodeBackground", inputs, **called(names.STRENGTH, 460, 100))
    add_node(tree, "ShaderNodeOutputWorld", {"Surface": background.outputs[0]}, location=(660, 100))


def _mask_group() -> bpy.types.NodeTree:
    """Each world gets its own, so that editing one never changes another."""
    group = bpy.data.node_groups.new(names.MASK, "ShaderNodeTree")
    for name, kind, default, limits, description in MASK_INPUTS:
        socket = add_socket(group, "INPUT", name, kind)
        socket.default_value = default
        socket.description = description
        if limits:
            socket.min_value, socket.max_value = limits
    add_socket(group, "OUTPUT", "Color", "Color")
    add_socket(group, "OUTPUT", "Mask", "Float")
    given = add_node(group, "NodeGroupInput", location=(-900, 0)).outputs

    def math(label: str, location: tuple[int, int], operation: str, *values: Any) -> bpy.types.NodeSocket:
        inputs = dict(enumerate(values))
        return add_node(group, "ShaderNodeMath", inputs, operation=operation, label=label, location=location).outputs[0]

    def mix(label: str, location: tuple[int, int], *values: Any) -> bpy.types.NodeSocket:
        return add_mix(group, *values, label=label, location=location).outputs[MIX_RESULT]

    feather = math("Feather", (-650, 350), "MAXIMUM", given["Feather"], MIN_FEATHER)
    low = math("Unseen Below", (-450, 450), "MULTIPLY_ADD", feather, -0.5, given["Threshold"])
    high = math("Seen Above", (-450, 250), "MULTIPLY_ADD", feather, 0.5, given["Threshold"])
    inputs = {0: given["Visibility"], 1: low, 2: high}
    seen = add_node(group, "ShaderNodeMapRange", inputs, interpolation_type="SMOOTHSTEP", location=(-200, 350))
    seen.label = "Seen"

    is_color = math("Is Color", (-650, -200), "COMPARE", given["Fill"], 1, 0.1)
    is_hdri = math("Is HDRI", (-650, -420), "COMPARE", given["Fill"], 2, 0.1)
    fill = mix("Color Fill", (-450, -150), is_color, given["Environment"], given["Fill Color"])
    fill = mix("HDRI Fill", (-200, -200), is_hdri, fill, given["Fill HDRI"])
    filled = mix("Seen over Fill", (50, 100), seen.outputs[0], fill, given["Environment"])
    shown = mix("Mask View", (280, 100), given["Show Mask"], filled, seen.outputs[0])
    add_node(group, "NodeGroupOutput", {"Color": shown, "Mask": seen.outputs[0]}, location=(500, 100))
    return group
