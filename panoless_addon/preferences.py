# mypy: disable-error-code="valid-type"
"""The add-on's preferences: the trainer's Python, and what it has."""

import bpy
from bpy.props import BoolProperty, StringProperty

from . import trainer_setup, widgets
from .places import EXTENSION


def _forget_diagnosis(self: "Preferences", context: bpy.types.Context) -> None:
    self.diagnosis = ""


class Preferences(bpy.types.AddonPreferences):
    bl_idname = EXTENSION

    python: StringProperty(
        name="Interpreter",
        description="A Python 3.14 that has the trainer's packages. Leave empty to let the add-on build one",
        subtype="FILE_PATH",
        update=_forget_diagnosis,
    )
    cuda: BoolProperty(
        name="CUDA Support",
        description="Also install gsplat, which needs an NVIDIA GPU and the CUDA toolkit. The CPU needs neither",
    )
    footage: BoolProperty(
        name="Footage Support",
        description="Also install what video, photos, COLMAP models and named color spaces need",
        default=True,
    )
    diagnosis: StringProperty(options={"HIDDEN"})

    def draw(self, context: bpy.types.Context) -> None:
        layout = widgets.native(self.layout)
        layout.prop(self, "python", placeholder="The add-on's own environment")
        if not self.python:
            layout.prop(self, "footage")
            layout.prop(self, "cuda")
            widgets.set_up_button(layout, context)
        layout.operator("panoless.check_trainer", icon="FILE_REFRESH")
        widgets.job_status(layout, context)
        if diagnosis := trainer_setup.last_diagnosis():
            column = layout.box().column(align=True)
            widgets.fact(column, "Python", f"{diagnosis['python_version']}   {diagnosis['python']}")
            widgets.fact(column, "Device", diagnosis["device"])
            column.separator()
            for name, version in diagnosis["packages"].items():
                widgets.fact(column, name, version or "not installed")
            for problem in diagnosis["problems"]:
                widgets.paragraph(column, context, problem, "ERROR")


CLASSES = (Preferences,)
