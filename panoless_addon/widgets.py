"""Pieces of interface that the sidebar and the preferences share."""

import textwrap

import bpy

from . import running, trainer_setup

CHARACTER_PIXELS = 6.7  # the interface font's mean width at scale 1, with a little to spare
MARGIN_PIXELS = 75  # the tabs, the padding and an icon
PREFERENCES_PIXELS = 520  # an add-on's preferences take only part of their region
PREVIEW_SCALE = 8  # icon heights


def native(layout: bpy.types.UILayout) -> bpy.types.UILayout:
    layout.use_property_split = True
    layout.use_property_decorate = False
    return layout


def paragraph(layout: bpy.types.UILayout, context: bpy.types.Context, text: str, icon: str) -> None:
    """Labels do not wrap by themselves."""
    pixels = min(context.region.width / context.preferences.system.ui_scale, PREFERENCES_PIXELS)
    column = layout.column(align=True)
    column.scale_y = 0.85
    for index, line in enumerate(textwrap.wrap(text, max(int((pixels - MARGIN_PIXELS) / CHARACTER_PIXELS), 16))):
        column.label(text=line, icon="BLANK1" if index else icon, translate=False)


def fact(layout: bpy.types.UILayout, name: str, value: str) -> None:
    split = layout.split(factor=0.4)
    left = split.row()
    left.alignment = "RIGHT"
    left.label(text=name, translate=False)
    split.label(text=value, translate=False)


def set_up_button(layout: bpy.types.UILayout, context: bpy.types.Context) -> None:
    text = "Rebuild Trainer" if trainer_setup.has_own_environment() else "Set Up Trainer"
    layout.operator("panoless.set_up_trainer", text=text, icon="IMPORT")
    if not bpy.app.online_access:
        paragraph(layout, context, "Needs online access: Preferences > System > Network.", "INFO")


def job_status(layout: bpy.types.UILayout, context: bpy.types.Context) -> None:
    """The running job's progress, or how the latest one ended."""
    task = running.task
    job = running.job
    if not (task and job) or (job.state == "done" and not (running.busy() or task.outcome)):
        return
    box = layout.box()
    if running.busy():
        box.label(text="Stopping" if job.state == "stopping" else job.stage, icon="TIME", translate=False)
        box.progress(factor=job.fraction, text=f"{job.fraction:.0%}{_time_left(job.seconds_left)}")
        box.operator("panoless.cancel", icon="CANCEL")
        if icon := running.preview_icon():
            box.template_icon(icon_value=icon, scale=PREVIEW_SCALE)
    elif job.state == "failed":
        cause = box.column()
        cause.alert = True
        paragraph(cause, context, job.error, "ERROR")
        paragraph(box, context, f"Log: {job.log}", "TEXT")
        box.operator("wm.path_open", text="Open Log").filepath = str(job.log)
    elif job.state == "cancelled":
        box.label(text="Cancelled", icon="CANCEL")
    else:
        paragraph(box, context, task.outcome, "CHECKMARK")
    for warning in job.warnings:
        paragraph(box, context, warning, "ERROR")
    if task.folder and not running.busy():
        box.operator("wm.path_open", text="Open Folder", icon="FILE_FOLDER").filepath = str(task.folder)


def _time_left(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f", about {seconds / 60:.0f} min left" if seconds > 90 else f", about {seconds + 1:.0f} s left"
