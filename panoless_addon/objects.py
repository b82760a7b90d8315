"""Objects that go with a recovered world: its reflector, its cameras and check balls."""

from pathlib import Path

import bmesh
import bpy
from mathutils import Vector

from ..benchmark_gen.datablocks import add_node, empty_tree, new_material, place_camera
from ..formats import result as files
from ..formats.errors import PanoLessError
from ..formats.transforms import read_transforms

GREY = (0.18, 0.18, 0.18)  # the reflectance of a film set's grey ball
BALL_SPACING = 1.2  # each centre's distance from the 3D cursor, in radii
CAMERA_DISPLAY = 0.05  # a camera's drawn size, as a share of the path's extent


def import_reflector(context: bpy.types.Context, result: Path) -> str:
    """Into a new collection, in the capture's frame."""
    files.read_report(result)
    cameras = [(Path(frame.file_path).stem, frame.camera()) for frame in read_transforms(result / files.CAMERAS)]
    reflector = _import_mesh(context, result / files.MESH) if (result / files.MESH).exists() else None
    collection = _new_collection(context, "PanoLess Capture")
    if reflector:
        for other in reflector.users_collection:
            other.objects.unlink(reflector)
        collection.objects.link(reflector)
    extent = max(Vector(camera.position - cameras[0][1].position).length for _, camera in cameras)
    for name, camera in cameras:
        target = bpy.data.objects.new(name, bpy.data.cameras.new(name))
        place_camera(target, camera)
        target.data.display_size = CAMERA_DISPLAY * extent
        target.data.clip_end = max(target.data.clip_end, 100 * extent)
        collection.objects.link(target)
    return f"Added {len(cameras)} cameras" + (" and the reflector." if reflector else ". This result has no mesh.")


def add_check_balls(context: bpy.types.Context, radius: float) -> None:
    collection = _new_collection(context, "Check Balls")
    for name, material, side in (("Chrome Ball", _chrome(), -1), ("Grey Ball", _grey(), 1)):
        mesh = bpy.data.meshes.new(name)
        ball = bmesh.new()
        bmesh.ops.create_uvsphere(ball, u_segments=96, v_segments=48, radius=radius)
        ball.to_mesh(mesh)
        ball.free()
        mesh.shade_smooth()
        mesh.materials.append(material)
        target = bpy.data.objects.new(name, mesh)
        target.location = context.scene.cursor.location + Vector((side * BALL_SPACING * radius, 0, 0))
        collection.objects.link(target)


def _import_mesh(context: bpy.types.Context, path: Path) -> bpy.types.Object:
    earlier = set(context.scene.objects)
    try:
        bpy.ops.wm.ply_import(filepath=str(path), forward_axis="Y", up_axis="Z")
        (reflector,) = set(context.scene.objects) - earlier
    except (RuntimeError, ValueError) as error:
        raise PanoLessError(f"{path} is damaged or is not a mesh.") from error
    reflector.name = "Reflector"
    reflector.data.shade_smooth()
    reflector.data.materials.append(_chrome())
    return reflector


def _new_collection(context: bpy.types.Context, name: str) -> bpy.types.Collection:
    collection = bpy.data.collections.new(name)
    context.scene.collection.children.link(collection)
    return collection


def _chrome() -> bpy.types.Material:
    return new_material("Chrome", (1, 1, 1), roughness=0, metallic=1)


def _grey() -> bpy.types.Material:
    material = bpy.data.materials.new("18% Grey")
    material.diffuse_color = (*GREY, 1)
    material.roughness = 1
    tree = empty_tree(material)
    matte = add_node(tree, "ShaderNodeBsdfDiffuse", {"Color": (*GREY, 1)}, location=(-200, 0))
    add_node(tree, "ShaderNodeOutputMaterial", {"Surface": matte.outputs[0]})
    return material
