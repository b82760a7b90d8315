"""The demo's part in Blender: a chrome vase is filmed on a table, then one press of Reconstruct Environment."""

import sys
from pathlib import Path

import bpy
import numpy as np
from panoless.tools.session import module

SETTINGS = {"size": 400, "test_views": 0, "map_height": 256, "phone": False, "clip": False}  # over the scene's own


def run_demo(folder: Path) -> None:
    recipe = module("benchmark_gen.recipe").load_recipe("table", **SETTINGS)
    print("Filming a vase on a table.", flush=True)
    module("benchmark_gen.generate").generate(recipe, folder / "capture")

    vase = module("benchmark_gen.stage").build_stage(recipe)
    vase.name = "Vase"
    geometry = module("benchmark_gen.geometry").Geometry.of(vase)
    layout = module("benchmark_gen.layout").plan_layout(recipe, geometry.ball, geometry.floor)
    module("benchmark_gen.furniture").build_furniture(layout, recipe.seed)
    bpy.context.preferences.filepaths.save_version = 0
    bpy.ops.file.pack_all()
    bpy.ops.wm.save_as_mainfile(filepath=str(folder / "demo.blend"))

    bpy.ops.panoless.reconstruct_environment(capture=str(folder / "capture"))

    settings = bpy.context.scene.world.panoless
    settings.result = bpy.path.relpath(settings.result)
    dress_scene()
    bpy.ops.wm.save_mainfile(compress=True)
    with module("benchmark_gen.cycles").quiet():
        bpy.ops.render.render(write_still=True)


def dress_scene() -> None:
    """Check balls beside the vase, a camera, and viewports that show the new world."""
    scene = bpy.context.scene
    scene.cursor.location = (1.7, 0, -0.5)
    bpy.ops.panoless.add_check_balls(radius=0.4)
    bpy.ops.object.camera_add(location=(0.95, -5.5, 1.2), rotation=(np.radians(76), 0, 0))
    scene.camera = bpy.context.active_object
    scene.camera.data.lens = 40
    bpy.context.view_layer.objects.active = bpy.data.objects["Vase"]
    scene.render.engine = "CYCLES"
    scene.cycles.samples = 16
    scene.render.filepath = "//lit.png"
    scene.render.resolution_x, scene.render.resolution_y = 800, 450
    for screen in bpy.data.screens:
        for area in (area for area in screen.areas if area.type == "VIEW_3D"):
            view = area.spaces.active
            view.shading.type = "MATERIAL"
            view.shading.use_scene_world = True
            view.region_3d.view_perspective = "CAMERA"


if __name__ == "__main__":
    try:
        run_demo(Path(sys.argv[1]))
    except RuntimeError as error:
        sys.exit(str(error))
