"""The Blender add-on. Modules that need NumPy are imported on first use, which keeps enabling it quick."""

import bpy

from . import box, job_operators, overlay, panels, preferences, result_operators, running, settings

_register_classes, _unregister_classes = bpy.utils.register_classes_factory(
    [one for part in (settings, preferences, box, job_operators, result_operators, panels) for one in part.CLASSES]
)


def register() -> None:
    _register_classes()
    bpy.types.Scene.panoless = bpy.props.PointerProperty(type=settings.SceneSettings)
    bpy.types.World.panoless = bpy.props.PointerProperty(type=settings.WorldSettings)
    running.register()
    overlay.register()


def unregister() -> None:
    overlay.unregister()
    running.unregister()
    del bpy.types.Scene.panoless, bpy.types.World.panoless
    _unregister_classes()
