"""Draws the planned cameras over the viewport, so that showing them adds nothing to the scene."""

from typing import Any

import bpy

from ..formats.errors import PanoLessError

COLOR = (1.0, 0.62, 0.16, 1.0)

_handle: object = None


def draw() -> None:
    settings = bpy.context.scene.panoless
    if not (settings.show_cameras and settings.source == "OBJECT" and bpy.context.space_data.overlay.show_overlays):
        return
    from .arc_preview import preview_arc

    try:
        lines = preview_arc(bpy.context).lines
    except PanoLessError:
        return  # the panel says why
    draw_lines(lines, depth_test="LESS_EQUAL")


def draw_lines(ends: Any, width: float = 1, depth_test: str = "NONE") -> None:
    """`ends` holds the two (x, y, z) of each line in turn."""
    import gpu
    from gpu_extras.batch import batch_for_shader

    shader = gpu.shader.from_builtin("POLYLINE_UNIFORM_COLOR")
    shader.bind()
    shader.uniform_float("viewportSize", gpu.state.viewport_get()[2:])
    shader.uniform_float("lineWidth", width * bpy.context.preferences.system.pixel_size)
    shader.uniform_float("color", COLOR)
    gpu.state.depth_test_set(depth_test)
    gpu.state.blend_set("ALPHA")
    batch_for_shader(shader, "LINES", {"pos": ends}).draw(shader)
    gpu.state.blend_set("NONE")
    gpu.state.depth_test_set("NONE")


def register() -> None:
    global _handle
    _handle = bpy.types.SpaceView3D.draw_handler_add(draw, (), "WINDOW", "POST_VIEW")


def unregister() -> None:
    bpy.types.SpaceView3D.draw_handler_remove(_handle, "WINDOW")
