"""The whole job as an artist does it: a chrome vase in a courtyard, and one press of Reconstruct Environment."""

import importlib
import shutil
import sys
from pathlib import Path

import numpy as np
from panoless.formats import dataset, result
from panoless.formats.colour import to_bytes
from panoless.formats.errors import PanoLessError
from panoless.formats.folders import staged_folder
from panoless.formats.images import read_exr
from panoless.tools import extension
from PIL import Image, ImageDraw

TILE = (768, 384)  # pixels of each map in the picture


def run_demo(folder: Path) -> None:
    extension.start_blender("demo")
    import bpy

    stage, recipe = (
        importlib.import_module(f"{extension.MODULE}.benchmark_gen.{name}") for name in ("stage", "recipe")
    )
    bpy.context.preferences.addons[extension.MODULE].preferences.python = sys.executable
    bpy.context.preferences.filepaths.save_version = 0
    vase = stage.build_stage(recipe.load_recipe("vase"))
    vase.name, bpy.context.view_layer.objects.active = "Vase", vase
    bpy.ops.file.pack_all()
    bpy.ops.wm.save_as_mainfile(filepath=str(folder / "demo.blend"))

    bpy.ops.panoless.reconstruct_environment()

    settings = bpy.context.scene.world.panoless
    recovered, settings.result = Path(settings.result), bpy.path.relpath(settings.result)
    for name in (result.ENVIRONMENT, result.VISIBILITY):
        shutil.copy(recovered / name, folder)
    draw_comparison(recovered, recovered.with_name("capture")).save(folder / "recovered_and_true.png")
    dress_scene()
    bpy.ops.wm.save_mainfile(compress=True)
    with importlib.import_module(f"{extension.MODULE}.benchmark_gen.cycles").quiet():
        bpy.ops.render.render(write_still=True)


def dress_scene() -> None:
    """Check balls beside the vase, a camera, and viewports that show the new world."""
    import bpy

    scene = bpy.context.scene
    scene.cursor.location = (1.7, 0, -0.5)
    bpy.ops.panoless.add_check_balls(radius=0.4)
    bpy.ops.object.camera_add(location=(0.95, -5, 0), rotation=(np.pi / 2, 0, 0))
    scene.camera = bpy.context.active_object
    scene.camera.data.lens = 40
    bpy.context.view_layer.objects.active = bpy.data.objects["Vase"]
    scene.render.engine, scene.cycles.samples, scene.render.filepath = "CYCLES", 16, "//lit.png"
    scene.render.resolution_x, scene.render.resolution_y = 800, 450
    for screen in bpy.data.screens:
        for area in (area for area in screen.areas if area.type == "VIEW_3D"):
            view = area.spaces.active
            view.shading.type, view.shading.use_scene_world = "MATERIAL", True
            view.region_3d.view_perspective = "CAMERA"


def draw_comparison(recovered: Path, capture: Path) -> Image.Image:
    maps = {
        "Recovered": recovered / result.ENVIRONMENT,
        "True": capture / dataset.TRUE_ENVIRONMENT,
        "Recovered visibility": recovered / result.VISIBILITY,
        "True visibility": capture / dataset.TRUE_VISIBILITY,
    }
    sheet = Image.new("RGB", (2 * TILE[0], 2 * TILE[1]))
    for index, (title, path) in enumerate(maps.items()):
        tile = Image.fromarray(to_bytes(read_exr(path)[..., :3])).resize(TILE, Image.Resampling.LANCZOS)
        ImageDraw.Draw(tile).text((12, 8), title, "white", font_size=22, stroke_width=2, stroke_fill="black")
        sheet.paste(tile, (index % 2 * TILE[0], index // 2 * TILE[1]))
    return sheet


if __name__ == "__main__":
    output = Path(sys.argv[1])
    try:
        with staged_folder(output, "demo") as scratch:
            run_demo(scratch)
    except (PanoLessError, RuntimeError) as error:
        sys.exit(str(error))
    print(f"\nLook at {output / 'recovered_and_true.png'} and {output / 'lit.png'}, or open {output / 'demo.blend'}.")
    print(f"The report is {next(output.rglob(result.REPORT_PAGE))}.")
