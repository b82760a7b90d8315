# mypy: disable-error-code="valid-type"
"""The operators that work with a finished result."""

from pathlib import Path

import bpy
from bpy.props import FloatProperty, StringProperty

from ..formats.errors import PanoLessError
from . import node_names
from .operator_base import Reporting
from .places import absolute


class OnRecoveredWorld(Reporting):
    @classmethod
    def poll(cls: type[bpy.types.Operator], context: bpy.types.Context) -> bool:
        cls.poll_message_set("The scene's world was not made by PanoLess")
        return node_names.is_recovered(context.scene.world)


def _result_folder(context: bpy.types.Context) -> Path:
    folder = absolute(context.scene.world.panoless.result)
    if not folder.is_dir():
        raise PanoLessError(f"{folder} is gone; point Result at where that folder is now.")
    return folder


class PANOLESS_OT_import_result(Reporting, bpy.types.Operator):
    """Light the scene with a result folder that was made earlier or on another machine"""

    bl_idname = "panoless.import_result"
    bl_label = "Import Result"
    bl_options = {"UNDO"}

    directory: StringProperty(subtype="DIR_PATH", options={"SKIP_SAVE", "PATH_SUPPORTS_BLEND_RELATIVE"})

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def act(self, context: bpy.types.Context) -> str:
        from ..formats.result import read_report
        from .tasks import RESULT
        from .world import import_result

        folder = absolute(self.directory)
        if (folder / RESULT).is_dir():  # a run's folder
            folder /= RESULT
        warnings = read_report(folder).get("warnings")
        for warning in warnings if isinstance(warnings, list) else ():
            self.report({"WARNING"}, str(warning))
        return import_result(context.scene, folder)


class PANOLESS_OT_import_reflector(OnRecoveredWorld, bpy.types.Operator):
    """Add the recovered reflector and the refined cameras, in a new collection"""

    bl_idname = "panoless.import_reflector"
    bl_label = "Import Reflector and Cameras"
    bl_options = {"UNDO"}

    def act(self, context: bpy.types.Context) -> str:
        from .objects import import_reflector

        if context.mode != "OBJECT":
            raise PanoLessError("Switch to Object Mode to import the reflector.")
        return import_reflector(context, _result_folder(context))


class PANOLESS_OT_add_check_balls(Reporting, bpy.types.Operator):
    """Add a chrome ball and an 18% grey ball at the 3D cursor"""

    bl_idname = "panoless.add_check_balls"
    bl_label = "Add Check Balls"
    bl_options = {"REGISTER", "UNDO"}

    radius: FloatProperty(name="Radius", subtype="DISTANCE", default=0.5, min=0.001)

    def act(self, context: bpy.types.Context) -> None:
        from .objects import add_check_balls

        add_check_balls(context, self.radius)


class PANOLESS_OT_add_sun(OnRecoveredWorld, bpy.types.Operator):
    """Move the light of the map's brightest region into a sun lamp. The total light stays the same"""

    bl_idname = "panoless.add_sun"
    bl_label = "Make Sun Lamp"
    bl_options = {"UNDO"}

    def act(self, context: bpy.types.Context) -> str:
        from .sun import add_sun

        if node_names.SUN in context.scene.world.node_tree.nodes:
            raise PanoLessError("This world's brightest region is already a lamp.")
        return f"Moved the brightest region into {add_sun(context).name!r}."


class PANOLESS_OT_remove_sun(OnRecoveredWorld, bpy.types.Operator):
    """Delete the sun lamp and give its light back to the map"""

    bl_idname = "panoless.remove_sun"
    bl_label = "Remove Sun Lamp"
    bl_options = {"UNDO"}

    def act(self, context: bpy.types.Context) -> None:
        from .sun import remove_sun

        if node_names.SUN not in context.scene.world.node_tree.nodes:
            raise PanoLessError("This world has no sun lamp.")
        remove_sun(context.scene.world)


class PANOLESS_OT_open_report(OnRecoveredWorld, bpy.types.Operator):
    """Open this world's report in the web browser"""

    bl_idname = "panoless.open_report"
    bl_label = "Open Report"

    def act(self, context: bpy.types.Context) -> None:
        from ..formats.result import REPORT_PAGE

        page = _result_folder(context) / REPORT_PAGE
        if not page.is_file():
            raise PanoLessError(f"{page} does not exist.")
        bpy.ops.wm.url_open(url=page.resolve().as_uri())


CLASSES = (
    PANOLESS_OT_import_result,
    PANOLESS_OT_import_reflector,
    PANOLESS_OT_add_check_balls,
    PANOLESS_OT_add_sun,
    PANOLESS_OT_remove_sun,
    PANOLESS_OT_open_report,
)
