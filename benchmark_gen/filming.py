"""The training views as a person films them: with the backdrop and the photographer, through a phone."""

import json
from pathlib import Path

import bpy
import numpy as np

from ..formats import dataset
from ..formats.camera import Camera
from ..formats.events import Event, Listener
from . import cycles, export
from .furniture import build_figure, place
from .layout import Layout
from .phone import Phone
from .stage import show_everything


def film(
    reflector: bpy.types.Object,
    layout: Layout,
    phone: Phone,
    cameras: list[Camera],
    folder: Path,
    scratch: Path,
    listener: Listener,
) -> list[Path]:
    """Write each camera's frame and mask unless they exist, and the phone's true values. Returns the frames."""
    for name in (dataset.IMAGES, dataset.MASKS):
        (folder / name).mkdir(exist_ok=True)
    show_everything(reflector)
    figure = build_figure(layout.figure(cameras[0]))
    bpy.context.view_layer.use_pass_cryptomatte_object = True
    bpy.context.view_layer.pass_cryptomatte_depth = 2 * export.MATTE_LAYERS
    frames = [folder / dataset.IMAGES / (dataset.frame_name(index) + dataset.COLOUR) for index in range(len(cameras))]
    for index, (frame, camera) in enumerate(zip(frames, cameras, strict=True)):
        listener(Event("progress", "Filming", index / len(frames)))
        if frame.exists():
            continue
        for part, solid in zip(figure, layout.figure(camera), strict=True):
            place(part, solid)
        exposure = phone.exposure(index)
        cycles.aim(camera, phone.seed * len(frames) + index)
        if phone.rolling_shutter or phone.motion_blur:
            cycles.shake(camera, exposure.readout_turn, exposure.blur_turn)
        cycles.render(scratch / "frame.exr")
        light, coverage = export.take_matted(scratch / "frame.exr", reflector.name)
        export.write_image(folder / dataset.MASKS / frame.name, (255 * coverage.clip(0, 1)).round().astype(np.uint8))
        export.write_image(frame, phone.develop(light, index))  # last, so it marks a complete view
    names = [f"../{dataset.IMAGES}/{frame.stem}" for frame in frames]
    (folder / dataset.TRUE_PHONE).write_text(json.dumps(phone.describe(names), indent=1), encoding="utf-8")
    return frames
