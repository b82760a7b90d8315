"""Rendering with Cycles: unbiased settings, one camera, and every pass in one file."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ..formats.camera import Camera
from ..formats.errors import PanoLessError
from .arcs import Ball, rotation
from .datablocks import place_camera, set_rec709

GPU_BACKENDS = ("OPTIX", "CUDA", "HIP", "METAL", "ONEAPI")  # fastest first where a card has two
CLIP_RANGE = (1e-3, 1e6)  # reflector radii; wide enough to clip neither the reflector nor the surroundings

# Set on every scene, so that a user's .blend measures light as the built-in scenes do.
RENDER_SETTINGS = {
    "engine": "CYCLES",
    "resolution_percentage": 100,
    "pixel_aspect_x": 1,
    "pixel_aspect_y": 1,
    "use_persistent_data": True,
    "use_border": False,
    "use_compositing": False,
    "use_sequencer": False,
    "use_freestyle": False,
    "use_motion_blur": False,
    "use_multiview": False,
}
CYCLES_SETTINGS = {
    "pixel_filter_type": "BOX",  # alpha is then the share of the pixel that the reflector covers
    "film_exposure": 1,
    "film_transparent_glass": False,
    "sample_clamp_direct": 0,
    "sample_clamp_indirect": 0,
    "blur_glossy": 0,
    "time_limit": 0,
    "use_adaptive_sampling": False,
    "use_animated_seed": False,
    "use_denoising": False,
    "use_camera_cull": False,
    "use_layer_samples": "IGNORE",
}


def choose_device(wanted: str, preferences: Any) -> str:
    """Enable the GPUs of Cycles' best back end in its `preferences`, and return that one's name, or "CPU"."""
    if wanted != "cpu":
        offered = [item[0] for item in preferences.get_device_types(bpy.context)]
        for backend in (name for name in GPU_BACKENDS if name in offered):
            devices = preferences.get_devices_for_type(backend)
            if any(device.type == backend for device in devices):
                preferences.compute_device_type = backend
                for device in devices:
                    device.use = device.type == backend
                return backend
    if wanted == "gpu":
        raise PanoLessError("Cycles finds no GPU on this machine; use --device cpu.")
    return "CPU"


def prepare(samples: int, device: str, ball: Ball) -> str:
    """Set the open scene up for rendering a reflector inside `ball`. Returns the device's name."""
    scene = bpy.context.scene
    layer = bpy.context.view_layer
    scene.animation_data_clear()
    scene.timeline_markers.clear()  # a marker would switch cameras
    for group, settings in ((scene.render, RENDER_SETTINGS), (scene.cycles, CYCLES_SETTINGS)):
        for name, value in settings.items():
            setattr(group, name, value)
    chosen = choose_device(device, bpy.context.preferences.addons["cycles"].preferences)
    scene.cycles.device = "CPU" if chosen == "CPU" else "GPU"
    scene.cycles.samples = samples

    for other in scene.view_layers:
        other.use = other == layer
    layer.use_pass_combined = layer.use_pass_normal = layer.use_pass_z = True
    output = scene.render.image_settings
    if hasattr(output, "media_type"):  # since Blender 5
        output.media_type = "MULTI_LAYER_IMAGE"
    output.file_format = "OPEN_EXR_MULTILAYER"
    output.color_depth = "32"
    output.exr_codec = "NONE"
    output.color_management = "OVERRIDE"
    set_rec709(output.linear_colorspace_settings)

    scene.camera = bpy.data.objects.new("Capture", bpy.data.cameras.new("Capture"))
    scene.collection.objects.link(scene.camera)
    scene.camera.data.clip_start, scene.camera.data.clip_end = ball.radius * np.array(CLIP_RANGE)
    return chosen


def aim(camera: Camera, seed: int) -> None:
    scene = bpy.context.scene
    place_camera(scene.camera, camera)
    scene.render.resolution_x, scene.render.resolution_y = camera.width, camera.height
    scene.cycles.seed = seed % 2**31


def aim_panorama(front: Camera, seed: int) -> None:
    """An equirectangular view, twice as wide as `front`, with that camera's direction in the middle."""
    aim(front, seed)
    scene = bpy.context.scene
    scene.render.resolution_x *= 2
    scene.camera.data.type = "PANO"
    scene.camera.data.panorama_type = "EQUIRECTANGULAR"


def shake(camera: Camera, readout_turn: np.ndarray, blur_turn: np.ndarray) -> None:
    """Turn the aimed camera steadily during the render, by parallel rotation vectors in its own frame.

    `readout_turn` passes between the top row and the bottom one, and `blur_turn` while each row is exposed."""
    scene = bpy.context.scene
    turn = readout_turn + blur_turn
    for step in (-1, 1, 0):
        turned = camera.to_world[:3, :3] @ rotation(step * turn / 2)
        place_camera(scene.camera, camera.posed(turned * [1, -1, -1], camera.position))
        scene.camera.keyframe_insert("rotation_euler", frame=scene.frame_current + step)
    for other in scene.objects:
        other.cycles.use_motion_blur = other == scene.camera
    scene.render.use_motion_blur = True
    scene.render.motion_blur_position = "CENTER"
    scene.render.motion_blur_shutter = 2  # frames: from the first key to the last, so interpolation plays no part
    scene.cycles.rolling_shutter_type = "TOP"
    scene.cycles.rolling_shutter_duration = np.linalg.norm(blur_turn) / np.linalg.norm(turn)


def render(path: Path) -> None:
    """Render the aimed camera into a multilayer EXR."""
    with reporting("Cycles failed"):
        run(bpy.ops.render.render)
        result = next(image for image in bpy.data.images if image.type == "RENDER_RESULT")
        result.save_render(str(path.absolute()))


def run(operator: Callable[..., set[str]], **options: Any) -> None:
    """Run an operator that Ctrl-C cancels."""
    if "FINISHED" not in operator(**options):
        raise KeyboardInterrupt


@contextmanager
def reporting(failure: str) -> Iterator[None]:
    """`quiet`, with Blender's errors raised as one line that starts with `failure`."""
    try:
        with quiet():
            yield
    except RuntimeError as error:
        raise PanoLessError(f"{failure}: {' '.join(str(error).split()).removeprefix('Error: ')}") from error


@contextmanager
def quiet() -> Iterator[None]:
    """Drop the line that Blender prints for every step of a render. Its errors are raised, so none is lost."""
    sys.stdout.flush()
    original = os.dup(1)
    try:
        with open(os.devnull, "wb") as nothing:
            os.dup2(nothing.fileno(), 1)
        yield
    finally:
        sys.stdout.flush()
        os.dup2(original, 1)
        os.close(original)
