"""What the buttons that start a job ask the generator and the trainer to do."""

import shutil
import sys
from pathlib import Path

import bpy

from ..benchmark_gen.arcs import plan_views
from ..benchmark_gen.arguments import SCRIPT, as_arguments, script_command
from ..benchmark_gen.geometry import Geometry
from ..benchmark_gen.recipe import Recipe
from ..benchmark_gen.record import LOCK, UNFINISHED
from ..formats.errors import PanoLessError
from . import box, sources, trainer_setup, world
from .job import SUPERVISED, Step
from .places import new_run_folder
from .running import Task

RENDER_SHARE = 2.5  # rendering a capture takes about this many times as long as reconstructing from it
OFFLINE = {"HF_HUB_OFFLINE": "1"}  # the masking model is downloaded only if Blender may go online
CAPTURE, RESULT = "capture", "result"  # inside a run's folder


def plan_dataset(task: Task, context: bpy.types.Context) -> None:
    scene_id = context.scene.session_uid
    capture = _plan_render(task, context, context.scene.panoless.test_views) / CAPTURE

    def deliver() -> str:
        _scene(scene_id).panoless.capture = str(capture)
        return f"Rendered a dataset into {capture.parent.name}."

    task.deliver = deliver


def plan_reconstruction(task: Task, context: bpy.types.Context, capture_path: str) -> None:
    """From `capture_path` if there is one, or else from what the scene's settings name."""
    settings = context.scene.panoless
    scene_id = context.scene.session_uid
    trainer = trainer_setup.trainer_command()
    if capture_path or settings.source == "CAPTURE":
        capture = sources.chosen_capture(capture_path or settings.capture)
        folder = _plan_folder(task, settings.output, sources.run_name(capture))
        options = sources.capture_options(settings, capture)
    elif settings.source == "TRACKED":
        folder = _plan_folder(task, settings.output, context.scene.name)
        capture = folder / CAPTURE
        task.steps, options = sources.plan_tracked(context, trainer, capture)
    else:
        task.steps.append(trainer_setup.doctor_step(trainer))  # a broken trainer shows before the render, not after
        folder = _plan_render(task, context, test_views=0)
        options = []
        capture = folder / CAPTURE

    options += ["--preset", settings.preset.lower(), "--device", settings.device.lower()]
    if settings.material == "CUSTOM":
        options += ["--reflectance", *map(str, settings.reflectance)]
    elif settings.material != "auto":
        options += ["--material", settings.material]
    if settings.map_height != "AUTO":
        options += ["--map-height", settings.map_height]
    options += ["--preview", task.scratch() / "preview.png", *SUPERVISED]
    command = [*trainer, "reconstruct", capture, "-o", folder / RESULT, *options]
    task.steps.append(Step("Starting the trainer", command, 1, variables={} if bpy.app.online_access else OFFLINE))

    def deliver() -> str:
        outcome = world.import_result(_scene(scene_id), folder / RESULT)
        if not bpy.app.background:  # the operator returned long ago, so its own undo step does not hold this
            bpy.ops.ed.undo_push(message="Reconstruct Environment")
        return outcome

    task.deliver = deliver


def plan_box(task: Task, context: bpy.types.Context) -> None:
    """The trainer fetches the picture, since Blender ignores a photo's EXIF rotation."""
    folder = task.scratch() / "first"
    source = sources.first_frame(context)
    command = [*trainer_setup.trainer_command(), "frames", *source, "-o", folder, *SUPERVISED]

    def deliver() -> str:
        box.ask(next(folder.glob("frame_*")))
        return ""

    task.steps = [Step("Reading the first frame", command, 1)]
    task.deliver = deliver


def _plan_render(task: Task, context: bpy.types.Context, test_views: int) -> Path:
    """Another Blender renders a copy of the file, so nothing in this one changes. Returns the run's folder."""
    settings = context.scene.panoless
    reflector = settings.chosen_reflector(context)
    if reflector is None or reflector.name not in context.view_layer.objects:
        raise PanoLessError("Select the shiny object, or pick one of this view layer as the Reflector.")
    for image in bpy.data.images:
        if image.is_dirty and image.users > image.use_fake_user and image.type in ("IMAGE", "UV_TEST"):
            raise PanoLessError(f"The image {image.name!r} has changes that a render would miss; save or pack it.")
    plan_views(Recipe(**settings.arc()), Geometry.of(reflector).ball)  # refuses a bad arc at once

    recipe = settings.arc() | {"test_views": test_views, "size": settings.size, "samples": settings.samples}
    recipe |= {"object": reflector.name} | ({"roughness": 0} if settings.as_mirror else {})
    folder = _plan_folder(task, settings.output, reflector.name)
    copy = task.scratch() / "scene.blend"
    try:
        bpy.ops.wm.save_as_mainfile(filepath=str(copy), copy=True, compress=False, relative_remap=True)
    except RuntimeError as error:
        raise PanoLessError(f"Cannot save a copy of the scene to render: {str(error).strip()}") from error
    command = script_command(bpy.app.binary_path or sys.executable, not bpy.app.binary_path, SCRIPT)
    command += ["--scene", copy, "-o", folder / CAPTURE, "--device", "cpu" if settings.device == "CPU" else "auto"]
    task.steps.append(Step("Starting the render", [*command, *as_arguments(recipe), *SUPERVISED], RENDER_SHARE))
    return folder


def _plan_folder(task: Task, output: str, name: str) -> Path:
    folder = task.folder = new_run_folder(output, name)

    @task.cleanup.callback
    def drop_unfinished() -> None:
        for partial in (*folder.glob(f"{CAPTURE}{UNFINISHED}*"), *folder.glob("**/.*.partial-*")):
            shutil.rmtree(partial, ignore_errors=True)
        for lock in folder.glob(f"{CAPTURE}{UNFINISHED}*{LOCK}"):
            lock.unlink()
        if folder.is_dir() and not any(folder.iterdir()):
            folder.rmdir()
            task.folder = None

    return folder


def _scene(session_uid: int) -> bpy.types.Scene:
    for scene in bpy.data.scenes:
        if scene.session_uid == session_uid:
            return scene
    raise PanoLessError("The scene that started this run is gone. Its files are in the run's folder.")
