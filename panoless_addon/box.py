# mypy: disable-error-code="valid-type"
"""Drawing the object's box over the first frame. The viewport turns into an image editor for as long as that takes."""

from pathlib import Path

import bpy

from .overlay import draw_lines

LEAST_SIDE = 0.01  # of the frame; a smaller box is a stray click
HINT = "Drag a box around the shiny object. Esc cancels"
NAVIGATION = ("MIDDLEMOUSE", "WHEELUPMOUSE", "WHEELDOWNMOUSE", "TRACKPADPAN", "TRACKPADZOOM")

Point = tuple[float, float]


def between(start: Point, end: Point) -> tuple[float, float, float, float] | None:
    """Left, top, right and bottom from two corners in the image editor, whose origin is at the bottom left."""
    left, right = sorted(min(max(x, 0), 1) for x, _ in (start, end))
    top, bottom = sorted(min(max(1 - y, 0), 1) for _, y in (start, end))
    return (left, top, right, bottom) if min(right - left, bottom - top) >= LEAST_SIDE else None


def ask(picture: Path) -> None:
    """Let the user draw over this picture, in the largest viewport."""
    windows = bpy.context.window_manager.windows
    views = [(window, area) for window in windows for area in window.screen.areas if area.type == "VIEW_3D"]
    if views:
        window, area = max(views, key=lambda view: view[1].width * view[1].height)
        with bpy.context.temp_override(window=window, area=area):
            bpy.ops.panoless.drag_box("INVOKE_DEFAULT", filepath=str(picture))


class PANOLESS_OT_drag_box(bpy.types.Operator):
    """Drag a box around the shiny object"""

    bl_idname = "panoless.drag_box"
    bl_label = "Drag Box"
    bl_options = {"INTERNAL", "UNDO"}

    filepath: bpy.props.StringProperty()

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        self._area = context.area
        self._image = bpy.data.images.load(self.filepath)
        self._is_framed = False
        self._corners: list[Point] = []
        self._image.pack()  # the file goes with the job that made it
        self._area.type = "IMAGE_EDITOR"
        self._area.spaces.active.image = self._image
        self._area.header_text_set(HINT)
        self._drawing = bpy.types.SpaceImageEditor.draw_handler_add(self._draw, (), "WINDOW", "POST_PIXEL")
        self._timer = context.window_manager.event_timer_add(0.05, window=context.window)
        context.window_manager.modal_handler_add(self)
        return {"RUNNING_MODAL"}

    def modal(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        region = next(region for region in self._area.regions if region.type == "WINDOW")
        point = region.view2d.region_to_view(event.mouse_x - region.x, event.mouse_y - region.y)
        if event.type == "TIMER" and not self._is_framed:  # by now the editor has its size
            with context.temp_override(area=self._area, region=region):
                bpy.ops.image.view_all(fit_view=True)
            self._is_framed = True
        elif event.type in ("ESC", "RIGHTMOUSE"):
            self.cancel(context)
            return {"CANCELLED"}
        elif (event.type, event.value) == ("LEFTMOUSE", "PRESS"):
            self._corners = [point, point]
        elif event.type == "MOUSEMOVE" and self._corners:
            self._corners[1] = point
            region.tag_redraw()
        elif event.type == "LEFTMOUSE" and self._corners:
            if box := between(self._corners[0], point):
                context.scene.panoless.box = box
                context.scene.panoless.use_box = True
                self.cancel(context)
                return {"FINISHED"}
            self._corners = []
        return {"PASS_THROUGH"} if event.type in NAVIGATION else {"RUNNING_MODAL"}

    def cancel(self, context: bpy.types.Context) -> None:
        """Put the viewport back."""
        bpy.types.SpaceImageEditor.draw_handler_remove(self._drawing, "WINDOW")
        context.window_manager.event_timer_remove(self._timer)
        self._area.header_text_set(None)
        self._area.type = "VIEW_3D"
        bpy.data.images.remove(self._image)

    def _draw(self) -> None:
        if self._corners and bpy.context.area == self._area:
            view = bpy.context.region.view2d
            (x, y), (u, v) = (view.view_to_region(*corner, clip=False) for corner in self._corners)
            corners = [(x, y, 0), (u, y, 0), (u, v, 0), (x, v, 0)]
            draw_lines([corners[index] for index in (0, 1, 1, 2, 2, 3, 3, 0)], width=2)


CLASSES = (PANOLESS_OT_drag_box,)
