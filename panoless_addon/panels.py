"""The sidebar's PanoLess tab."""

import bpy

from ..formats.errors import PanoLessError
from . import node_names, running, trainer_setup, widgets
from .places import EXTENSION


class Sidebar:
    bl_space_type = "VIEW_3D"
    bl_region_type = "UI"
    bl_category = "PanoLess"


class PANOLESS_PT_reconstruct(Sidebar, bpy.types.Panel):
    bl_label = "Reconstruct"

    def draw(self, context: bpy.types.Context) -> None:
        layout = widgets.native(self.layout)
        settings = context.scene.panoless
        if not trainer_setup.is_set_up() and not running.busy():
            box = layout.box()
            widgets.paragraph(box, context, "The trainer needs a one-time download.", "INFO")
            widgets.set_up_button(box, context)
            box.operator("preferences.addon_show", text="Use My Own Python", icon="PREFERENCES").module = EXTENSION
        layout.prop(settings, "source")
        if settings.source == "OBJECT":
            active = context.view_layer.objects.active
            layout.prop(settings, "reflector", placeholder=active.name if active else "Active object")
        elif settings.source == "CAPTURE":
            layout.prop(settings, "capture", placeholder="Video, photos or poses")
        else:
            layout.prop(context.scene, "camera")
            layout.prop(settings, "clip", placeholder="The camera's own")
        layout.prop(settings, "preset")
        row = layout.row()
        row.scale_y = 1.5
        row.operator("panoless.reconstruct_environment", icon="WORLD")
        widgets.job_status(layout, context)


class PANOLESS_PT_capture(Sidebar, bpy.types.Panel):
    bl_label = "Capture Arc"
    bl_parent_id = "PANOLESS_PT_reconstruct"
    bl_options = {"DEFAULT_CLOSED"}

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return context.scene.panoless.source == "OBJECT"

    def draw_header_preset(self, context: bpy.types.Context) -> None:
        settings = context.scene.panoless
        self.layout.prop(settings, "show_cameras", text="", icon="HIDE_OFF" if settings.show_cameras else "HIDE_ON")

    def draw(self, context: bpy.types.Context) -> None:
        from .arc_preview import preview_arc

        layout = widgets.native(self.layout)
        settings = context.scene.panoless
        for group in (
            ("path",),
            ("span_horizontal", "span_vertical"),
            ("azimuth", "elevation", "distance"),
            ("train_views", "test_views"),
            ("size", "samples"),
        ):
            column = layout.column(align=True)
            for name in group:
                column.prop(settings, name)
        column = layout.column(align=True)
        column.use_property_split = False  # half of a sidebar is too narrow for these labels
        column.prop(settings, "as_mirror")
        column.prop(settings, "show_cameras")
        try:
            widgets.paragraph(layout, context, f"Sees about {preview_arc(context).coverage:.0%} of the sphere", "INFO")
        except PanoLessError as error:
            widgets.paragraph(layout, context, str(error), "ERROR")
        layout.operator("panoless.render_dataset", icon="RENDER_ANIMATION")


class PANOLESS_PT_footage(Sidebar, bpy.types.Panel):
    bl_label = "Footage"
    bl_parent_id = "PANOLESS_PT_reconstruct"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return context.scene.panoless.source != "OBJECT"

    def draw(self, context: bpy.types.Context) -> None:
        layout = widgets.native(self.layout)
        settings = context.scene.panoless
        if trainer_setup.lacks_footage() and not running.busy():
            box = layout.box()
            widgets.paragraph(box, context, "Video, an arc of photos and COLMAP need Footage Support.", "INFO")
            box.prop(trainer_setup.preferences(), "footage")
            widgets.set_up_button(box, context)
        layout.operator("panoless.draw_box", icon="SELECT_SET")
        layout.prop(settings, "use_box")
        column = layout.column(align=True)
        for index, side in enumerate(("Left", "Top", "Right", "Bottom") if settings.use_box else ()):
            column.prop(settings, "box", index=index, text=side, slider=True)
        layout.prop(settings, "colour_space", text="Colors", placeholder="As the files say")
        layout.prop(settings, "up" if settings.source == "CAPTURE" else "train_views")


class PANOLESS_PT_options(Sidebar, bpy.types.Panel):
    bl_label = "Options"
    bl_parent_id = "PANOLESS_PT_reconstruct"
    bl_options = {"DEFAULT_CLOSED"}

    def draw(self, context: bpy.types.Context) -> None:
        layout = widgets.native(self.layout)
        settings = context.scene.panoless
        layout.prop(settings, "material")
        if settings.material == "CUSTOM":
            layout.prop(settings, "reflectance")
        for name in ("map_height", "device", "output"):
            layout.prop(settings, name)


class PANOLESS_PT_world(Sidebar, bpy.types.Panel):
    bl_label = "World"

    def draw(self, context: bpy.types.Context) -> None:
        layout = widgets.native(self.layout)
        world = context.scene.world
        layout.template_ID(context.scene, "world")
        if node_names.is_recovered(world):
            nodes = world.node_tree.nodes
            layout.prop(nodes[node_names.ROTATION].inputs["Angle"], "default_value", text="Rotation")
            layout.prop(nodes[node_names.STRENGTH].inputs["Strength"], "default_value", text="Strength")
            layout.prop(nodes[node_names.TINT].inputs[node_names.MIX_B], "default_value", text="Tint")
            if remark := world.panoless.light_remark:
                widgets.paragraph(layout.box(), context, remark, "ERROR" if world.panoless.may_be_dim else "LIGHT_SUN")
        layout.operator("panoless.import_result", icon="IMPORT")


class OfRecoveredWorld(Sidebar):
    bl_parent_id = "PANOLESS_PT_world"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return node_names.is_recovered(context.scene.world)


class PANOLESS_PT_mask(OfRecoveredWorld, bpy.types.Panel):
    bl_label = "Visibility Mask"

    def draw(self, context: bpy.types.Context) -> None:
        layout = widgets.native(self.layout)
        world = context.scene.world
        inputs = world.node_tree.nodes[node_names.MASK].inputs
        layout.prop(world.panoless, "fill")
        if world.panoless.fill == "COLOR":
            layout.prop(inputs["Fill Color"], "default_value", text="Color")
        elif world.panoless.fill == "HDRI":
            layout.template_ID(world.node_tree.nodes[node_names.FILL_HDRI], "image", open="image.open")
        column = layout.column(align=True)
        column.active = world.panoless.fill != "SMOOTH" or bool(inputs["Show Mask"].default_value)
        for name in ("Threshold", "Feather"):
            column.prop(inputs[name], "default_value", text=name, slider=True)
        layout.prop(inputs["Show Mask"], "default_value", text="Show Mask")


class PANOLESS_PT_tools(OfRecoveredWorld, bpy.types.Panel):
    bl_label = "Tools"

    def draw(self, context: bpy.types.Context) -> None:
        layout = widgets.native(self.layout)
        world = context.scene.world
        column = layout.column(align=True)
        has_sun = node_names.SUN in world.node_tree.nodes
        column.operator("panoless.remove_sun" if has_sun else "panoless.add_sun", icon="LIGHT_SUN")
        column.operator("panoless.add_check_balls", icon="SHADING_RENDERED")
        column.operator("panoless.import_reflector", text="Reflector and Cameras", icon="OUTLINER_OB_CAMERA")
        column.operator("panoless.open_report", icon="URL")
        layout.prop(world.panoless, "result")


CLASSES = (
    PANOLESS_PT_reconstruct,
    PANOLESS_PT_capture,
    PANOLESS_PT_footage,
    PANOLESS_PT_options,
    PANOLESS_PT_world,
    PANOLESS_PT_mask,
    PANOLESS_PT_tools,
)
