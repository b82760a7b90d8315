"""Gives Debian 12's Blender 3.4 the newer API that the add-on uses. Its progress bar is a slider in disguise."""

import os
import types
from pathlib import Path
from typing import Any

import bpy

PROFILE = Path(os.environ["BLENDER_USER_RESOURCES"])
Layout = bpy.types.UILayout


class App:
    """Starts each rendering Blender through this file too."""

    online_access = True
    binary_path = str(PROFILE / "blender")

    def __getattr__(self, name: str, real: Any = bpy.app) -> Any:
        return getattr(real, name)


def extension_path_user(package: str, path: str, create: bool) -> str:
    (PROFILE / path).mkdir(exist_ok=True)
    return str(PROFILE / path)


def string_property(real: Any = bpy.props.StringProperty, **named: Any) -> Any:
    return real(**named | {"options": named.get("options", set()) - {"PATH_SUPPORTS_BLEND_RELATIVE"}})


def layout_attribute(layout: Any, name: str, real: Any = Layout.__getattribute__) -> Any:
    if name == "prop":
        return lambda *given, placeholder="", **named: real(layout, name)(*given, **named)
    return real(layout, name)


def progress(layout: Any, factor: float, text: str) -> None:
    bpy.app.driver_namespace["progress"] = 100 * factor
    layout = layout.row()
    layout.use_property_split = False
    layout.prop(bpy.context.window_manager, "progress", text=text.partition(", ")[2], slider=True)


def interface(tree: Any) -> Any:
    def new_socket(name: str, in_out: str, socket_type: str) -> Any:
        return (tree.inputs if in_out == "INPUT" else tree.outputs).new(socket_type, name)

    return types.SimpleNamespace(new_socket=new_socket)


def object_attribute(target: Any, name: str, real: Any = bpy.types.Object.__getattribute__) -> Any:
    def to_mesh() -> Any:
        if mesh := real(target, name)():
            mesh.calc_normals_split()
        return mesh

    return to_mesh if name == "to_mesh" else real(target, name)


bpy.app = App()
bpy.utils.extension_path_user = extension_path_user
bpy.utils.expose_bundled_modules = lambda: None  # Debian's python3-openimageio stands in
bpy.props.StringProperty = string_property
Layout.__getattribute__ = layout_attribute
Layout.progress = progress
bpy.types.WindowManager.progress = bpy.props.FloatProperty(
    subtype="PERCENTAGE",
    min=0,
    max=100,
    precision=0,
    get=lambda _: bpy.app.driver_namespace.get("progress", 0),
    set=lambda _, value: None,
)
bpy.types.Object.__getattribute__ = object_attribute
bpy.types.ID.session_uid = property(lambda block: hash(block.name))
bpy.types.NodeTree.interface = property(interface)
bpy.types.Mesh.shade_smooth = lambda mesh: mesh.polygons.foreach_set("use_smooth", [True] * len(mesh.polygons))
bpy.types.Camera.panorama_type = property(None, lambda lens, kind: setattr(lens.cycles, "panorama_type", kind))
