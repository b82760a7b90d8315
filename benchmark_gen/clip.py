"""Frames to an H.264 clip, through the FFmpeg that Blender ships."""

from pathlib import Path

import bpy
import numpy as np

from ..formats.colour import from_srgb
from . import cycles, export

FRAME_RATE = 10  # a second; 60 views then take six seconds, about as long as a walk along the arc


def write_clip(frames: list[Path], clip: Path, scratch: Path) -> None:
    """`frames` are 8-bit sRGB. Blender tags a clip as BT.709 and keeps its codes, so they are converted first."""
    light = from_srgb(np.arange(256) / 255)
    codes = (255 * np.where(light < 0.018, 4.5 * light, 1.099 * light**0.45 - 0.099)).round().astype(np.uint8)
    for frame in frames:
        picture = codes[export.read_bytes(frame)]
        export.write_image(scratch / frame.name, picture)

    scene = bpy.data.scenes.new("Clip")
    strip = scene.sequence_editor_create().strips.new_image("Frames", str((scratch / frames[0].name).absolute()), 1, 1)
    for frame in frames[1:]:
        strip.elements.append(frame.name)
    scene.frame_end = len(frames)
    scene.view_settings.view_transform = "Standard"
    render = scene.render
    render.resolution_y, render.resolution_x = picture.shape[:2]
    render.fps = FRAME_RATE
    render.dither_intensity = 0
    if hasattr(render.image_settings, "media_type"):  # since Blender 5
        render.image_settings.media_type = "VIDEO"
    render.image_settings.file_format = "FFMPEG"
    render.ffmpeg.format = "MPEG4"
    render.ffmpeg.codec = "H264"
    render.ffmpeg.constant_rate_factor = "HIGH"  # x264's 20
    render.filepath = str(clip.absolute())
    with cycles.reporting("Blender cannot write the clip"):
        cycles.run(bpy.ops.render.render, animation=True, scene=scene.name)
