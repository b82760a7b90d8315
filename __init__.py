"""PanoLess: the surroundings of a shiny object, as an HDRI.

This tree is both a Python package and a Blender extension. Nothing is imported here, because the trainer has
no bpy and Blender has no torch.
"""


def register() -> None:
    from .panoless_addon import register

    register()


def unregister() -> None:
    from .panoless_addon import unregister

    unregister()
