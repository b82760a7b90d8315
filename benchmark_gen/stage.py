"""Turns a recipe into a Blender scene. Whatever was open before is discarded."""

from collections.abc import Iterator
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path

import bpy
import numpy as np

from ..formats.errors import PanoLessError
from .datablocks import add_directions, add_node, empty_tree, load_image, new_material
from .lathe import lathe
from .recipe import MESH_IMPORTERS, Recipe

PAPER_ROUGHNESS = 0.02  # of the Principled BSDF, as in the paper's dataset
CREASE_ANGLE = np.radians(40)  # an imported mesh without normals is smooth across gentler edges


def build_stage(recipe: Recipe) -> bpy.types.Object:
    """Returns the reflector. A .blend keeps its own materials and world unless the recipe names others."""
    if recipe.is_blend:
        reflector = _open_blend(Path(str(recipe.file)), recipe.object)
    else:
        bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
        reflector = _import_mesh(Path(recipe.file)) if recipe.file else _turn_profile(recipe)
    if not recipe.is_blend or (recipe.tint, recipe.roughness, recipe.metallic) != (None, None, None):
        roughness = PAPER_ROUGHNESS if recipe.roughness is None else recipe.roughness
        metallic = 1.0 if recipe.metallic is None else recipe.metallic
        _coat(reflector, new_material("Reflector", recipe.tint or (1, 1, 1), roughness, metallic))
    if recipe.hdri:
        bpy.context.scene.world = _hdri_world(Path(recipe.hdri), np.radians(recipe.hdri_rotation))
    return reflector


def show_surroundings(reflector: bpy.types.Object) -> None:
    """Let the camera see what a mirror in the reflector's place would."""
    show_everything(reflector)
    reflector.hide_render = True


def show_everything(reflector: bpy.types.Object) -> None:
    """Let the camera see the reflector among all that shows in it."""
    for other in bpy.context.scene.objects:
        other.visible_camera = other.visible_glossy or other == reflector
    reflector.hide_render = False
    bpy.context.scene.render.film_transparent = False


def show_reflector(reflector: bpy.types.Object) -> None:
    """Let the camera see the reflector alone. Everything else still shows in it."""
    for other in bpy.context.scene.objects:
        other.visible_camera = other == reflector
    reflector.hide_render = reflector.is_holdout = reflector.is_shadow_catcher = False
    bpy.context.scene.render.film_transparent = True


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        cause = str(error).strip().splitlines()[0].removeprefix("Error: ").rstrip(".")
        raise PanoLessError(f"Blender cannot read {path}: {cause}.") from error


def _open_blend(path: Path, name: str | None) -> bpy.types.Object:
    with _reading(path):
        bpy.ops.wm.open_mainfile(filepath=str(path.absolute()), load_ui=False, use_scripts=False)
    objects = bpy.context.view_layer.objects
    reflector = objects.get(name) if name else objects.active
    if reflector is None:
        missing = f"no object {name!r} in its view layer" if name else "no active object"
        raise PanoLessError(f"{path} has {missing}; name the reflector with --object.")
    _evaluate_as_rendered(reflector)
    return reflector


def _evaluate_as_rendered(reflector: bpy.types.Object) -> None:
    """Give the viewport the render's modifier levels: the framing and the true visibility read its geometry."""
    render = bpy.context.scene.render
    render.simplify_subdivision = render.simplify_subdivision_render
    reflector.hide_viewport = False
    for modifier in reflector.modifiers:
        modifier.show_viewport = modifier.show_render
        if modifier.type in ("SUBSURF", "MULTIRES"):
            modifier.levels = modifier.render_levels


def _import_mesh(path: Path) -> bpy.types.Object:
    with _reading(path):
        attrgetter(MESH_IMPORTERS[path.suffix.lower()])(bpy.ops)(filepath=str(path.absolute()))
    parts = [part for part in bpy.context.scene.objects if part.type == "MESH"]
    if not parts:
        raise PanoLessError(f"{path} holds no mesh.")
    for other in bpy.context.scene.objects:
        other.hide_render = other.type != "MESH"  # the file's lamps are not part of the HDRI
    if len(parts) > 1:
        with bpy.context.temp_override(active_object=parts[0], selected_editable_objects=parts):
            bpy.ops.object.join()
    if not parts[0].data.has_custom_normals:
        parts[0].data.shade_smooth()
        parts[0].data.set_sharp_from_angle(angle=CREASE_ANGLE)
    return parts[0]


def _turn_profile(recipe: Recipe) -> bpy.types.Object:
    vertices, triangles = lathe(np.array(recipe.profile), recipe.axis)
    mesh = bpy.data.meshes.new("Reflector")
    mesh.from_pydata(vertices.tolist(), [], triangles.tolist())
    mesh.polygons.foreach_set("use_smooth", np.ones(len(triangles), bool))
    reflector = bpy.data.objects.new("Reflector", mesh)
    bpy.context.scene.collection.objects.link(reflector)
    return reflector


def _coat(reflector: bpy.types.Object, material: bpy.types.Material) -> None:
    """Assign the material to the object's slots, since other objects may share its mesh."""
    if not reflector.material_slots and hasattr(reflector.data, "materials"):
        reflector.data.materials.append(None)
    for slot in reflector.material_slots:
        slot.link = "OBJECT"
        slot.material = material


def _hdri_world(path: Path, radians: float) -> bpy.types.World:
    world = bpy.data.worlds.new(path.stem)
    tree = empty_tree(world)
    directions = add_directions(tree, radians).outputs[0]
    texture = add_node(tree, "ShaderNodeTexEnvironment", {"Vector": directions}, image=load_image(path))
    # Lossy EXR compression leaves slightly negative pixels.
    light = add_node(tree, "ShaderNodeVectorMath", {0: texture.outputs[0], 1: (0, 0, 0)}, operation="MAXIMUM")
    background = add_node(tree, "ShaderNodeBackground", {"Color": light.outputs[0]})
    add_node(tree, "ShaderNodeOutputWorld", {"Surface": background.outputs[0]})
    return world
