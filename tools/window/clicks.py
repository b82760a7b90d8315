"""Runs inside Blender's window: finds buttons by hovering, clicks them, checks what happens, and takes screenshots."""

import importlib
import os
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import addon_utils
import bpy
from mathutils import Euler

OUTPUT, TRAINER_PYTHON = sys.argv[sys.argv.index("--") + 1 :]
ROW_PIXELS = 18  # a little under a button's height
ARC_HEADER = 160  # pixels from the top of the sidebar to the Capture Arc panel
PATIENCE_SECONDS = 900

Steps = Iterator[None]  # each step lets Blender handle its events and redraw

addon_utils.enable("panoless", default_set=True, handle_error=lambda error: sys.exit(traceback.format_exc()))
running = importlib.import_module("panoless.panoless_addon.running")


def view() -> tuple[Any, Any, Any]:
    window = bpy.context.window_manager.windows[0]
    area = max(window.screen.areas, key=lambda area: area.width * area.height)
    return window, area, next((region for region in area.regions if region.type == "UI"), None)


def until(condition: Callable[[], object]) -> Steps:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        yield


def click(x: int, y: int) -> Steps:
    for kind, value in (("MOUSEMOVE", "NOTHING"), ("LEFTMOUSE", "PRESS"), ("LEFTMOUSE", "RELEASE")):
        view()[0].event_simulate(kind, value, x=x, y=y)
        yield
    yield


def press(operator: str) -> Steps:
    """Run the pointer down the sidebar until it is over the operator's button, and click there."""
    window, area, sidebar = view()
    x = sidebar.x + sidebar.width // 2
    for y in range(sidebar.y + sidebar.height - ROW_PIXELS, sidebar.y, -ROW_PIXELS):
        for _ in range(2):  # one move may only leave the previous button
            window.event_simulate("MOUSEMOVE", "NOTHING", x=x, y=y)
            yield
        with bpy.context.temp_override(window=window, area=area, region=sidebar):
            if not bpy.ops.ui.copy_python_command_button.poll():
                continue
            bpy.ops.ui.copy_python_command_button()
        if f"panoless.{operator}(" in bpy.context.window_manager.clipboard:
            yield from click(x, y)
            return
    raise AssertionError(f"the sidebar has no {operator} button")


def screenshot(name: str) -> Steps:
    window, area, _ = view()
    window.event_simulate("MOUSEMOVE", "NOTHING", x=area.x + 200, y=area.y + 50)
    area.tag_redraw()
    for _ in range(8):
        yield
    with bpy.context.temp_override(window=window):
        bpy.ops.screen.screenshot(filepath=str(Path(OUTPUT, f"{name}.png")))
    print("screenshot:", name, flush=True)


def frame_nodes(name: str) -> Steps:
    window, area, _ = view()
    for kind, value in (*[("MOUSEMOVE", "NOTHING")] * 3, ("HOME", "PRESS"), ("HOME", "RELEASE")):
        window.event_simulate(kind, value, x=area.x + 200, y=area.y + 50)
        yield
    yield from screenshot(name)


def set_the_stage() -> Steps:
    stage, recipe = (importlib.import_module(f"panoless.benchmark_gen.{name}") for name in ("stage", "recipe"))
    stage_recipe = recipe.load_recipe("vase")
    bpy.data.batch_remove(bpy.data.objects)
    vase = bpy.context.view_layer.objects.active = stage._turn_profile(stage_recipe)
    vase.name = "Vase"
    stage._coat(vase, stage.new_material("Chrome", (1, 1, 1), 0.02, 1))
    bpy.context.scene.world = stage._hdri_world(Path(stage_recipe.hdri), 0)
    bpy.context.scene.view_settings.view_transform = "Standard"
    bpy.context.scene.eevee.taa_samples = 8
    settings = bpy.context.scene.panoless
    settings.reflector = vase
    settings.output = str(Path(OUTPUT, "runs"))
    _, area, sidebar = view()
    space = area.spaces.active
    space.show_region_ui = True
    space.show_region_toolbar = False
    space.region_3d.view_distance = 7.5
    space.overlay.show_floor = space.overlay.show_axis_x = space.overlay.show_axis_y = False
    space.overlay.show_cursor = space.overlay.show_text = False
    space.region_3d.view_location = (0.9, -0.6, 0.3)
    space.region_3d.view_rotation = Euler((1.45, 0, 0.6)).to_quaternion()
    space.shading.type = "MATERIAL"
    space.shading.use_scene_world = True
    yield from until(lambda: sidebar.width > 1)
    yield from click(sidebar.x + sidebar.width - 10, sidebar.y + sidebar.height - 190)  # the fourth tab


def drag_a_box() -> Steps:
    """Over a stand-in for a photo, from its middle toward the top right."""
    settings = bpy.context.scene.panoless
    photo = bpy.data.images.new("Photo", 600, 400)
    photo.generated_type = "COLOR_GRID"
    photo.file_format = "PNG"
    photo.filepath_raw = str(Path(OUTPUT, "photos", "0001.png"))
    photo.save()
    settings.source = "CAPTURE"
    settings.capture = str(Path(OUTPUT, "photos"))
    yield from press("draw_box")
    yield from until(lambda: not running.busy())
    assert view()[1].type == "IMAGE_EDITOR", running.job.error
    yield from screenshot("first-frame")
    window = view()[0]
    region = next(region for region in view()[1].regions if region.type == "WINDOW")
    for kind, value, corner in (
        ("MOUSEMOVE", "NOTHING", (0.5, 0.5)),
        ("LEFTMOUSE", "PRESS", (0.5, 0.5)),
        ("MOUSEMOVE", "NOTHING", (0.8, 0.9)),
        ("LEFTMOUSE", "RELEASE", (0.8, 0.9)),
    ):
        if value == "RELEASE":
            yield from screenshot("dragging")
        x, y = region.view2d.view_to_region(*corner)
        window.event_simulate(kind, value, x=region.x + x, y=region.y + y)
        yield
    yield from until(lambda: view()[1].type == "VIEW_3D")
    assert settings.use_box and [round(side, 2) for side in settings.box] == [0.5, 0.1, 0.8, 0.5], settings.box[:]
    yield from screenshot("footage")
    settings.source = "TRACKED"
    yield from screenshot("tracked")


def story() -> Steps:
    yield from set_the_stage()
    yield from screenshot("not-set-up")
    bpy.context.preferences.addons["panoless"].preferences.python = TRAINER_PYTHON
    settings = bpy.context.scene.panoless
    settings.show_cameras = True
    header = view()[2].x + 80, view()[2].y + view()[2].height - ARC_HEADER
    yield from screenshot("ready")
    yield from click(*header)
    yield from screenshot("arc")
    yield from click(*header)
    settings.size = 300
    settings.samples = 4
    settings.train_views = 40

    yield from press("reconstruct_environment")
    yield from until(lambda: running.job.seconds_left or not running.busy())
    yield from screenshot("rendering")
    yield from press("cancel")
    assert running.job.state != "running"
    yield from until(lambda: not running.busy())
    assert running.job.state == "cancelled" and not any(Path(OUTPUT, "runs").iterdir()), running.job.error
    yield from screenshot("cancelled")

    yield from drag_a_box()
    settings.source = "CAPTURE"
    settings.capture = str(Path(OUTPUT, "nowhere"))
    yield from press("reconstruct_environment")
    yield from until(lambda: not running.busy())
    assert "nowhere" in running.job.error
    yield from screenshot("failed")

    settings.source = "OBJECT"
    old_world = bpy.context.scene.world.name
    with bpy.context.temp_override(window=view()[0]):
        bpy.ops.ed.undo_push(message="Settings")
    yield from press("reconstruct_environment")
    yield from until(lambda: running.job.previews or not running.busy())
    yield from screenshot("training")
    yield from until(lambda: not running.busy())
    assert running.job.state == "done", running.job.error
    for key, is_old in ((False, True), (True, False)):  # undo, then redo
        view()[0].event_simulate("Z", "PRESS", ctrl=True, shift=key, x=view()[1].x + 200, y=view()[1].y + 50)
        view()[0].event_simulate("Z", "RELEASE", x=view()[1].x + 200, y=view()[1].y + 50)
        yield from until(lambda is_old=is_old: (bpy.context.scene.world.name == old_world) == is_old)  # type: ignore[misc]

    bpy.context.scene.cursor.location = (1.9, 0, -0.4)
    yield from press("add_check_balls")
    assert "Grey Ball" in bpy.data.objects
    bpy.context.scene.panoless.show_cameras = False
    # This old EEVEE ignores a group's boolean input, and reads the socket behind it.
    bpy.data.node_groups["Visibility Mask"].nodes["Mix.003"].inputs[0].default_value = 0
    yield from screenshot("done")

    area = view()[1]
    area.type = "NODE_EDITOR"
    area.ui_type = "ShaderNodeTree"
    area.spaces.active.shader_type = "WORLD"
    area.spaces.active.show_region_ui = False
    yield from frame_nodes("world-nodes")
    area.spaces.active.path.append(bpy.context.scene.world.node_tree.nodes["Visibility Mask"].node_tree)
    yield from frame_nodes("mask-nodes")
    area.type = "PREFERENCES"
    bpy.context.preferences.active_section = "ADDONS"
    bpy.context.window_manager.addon_search = "PanoLess"
    yield from until(lambda: addon_utils.addons_fake_modules)
    bpy.ops.preferences.addon_expand(module="panoless")
    yield from screenshot("preferences")


def advance(steps: Steps = story()) -> float | None:  # noqa: B008
    try:
        next(steps)
    except StopIteration:
        os._exit(0)
    except Exception:
        traceback.print_exc()
        os._exit(1)
    return 0.1


bpy.context.preferences.view.show_splash = bpy.context.preferences.view.show_tooltips = False
bpy.app.timers.register(advance, first_interval=1)
