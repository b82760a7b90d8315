"""Footage and captures as the trainer's arguments, with the steps that must come before it."""

import hashlib
import json
from pathlib import Path

import bpy

from ..formats.errors import PanoLessError
from . import tracked
from .job import SUPERVISED, Step
from .places import absolute, output_folder, safe_name
from .plates import find_plates

DECODE_SHARE = 0.1  # of the trainer's time
POSE_SUFFIXES = (".json", ".bin", ".txt")

Command = list[str | Path]


def chosen_capture(path: str) -> Path:
    if not path:
        raise PanoLessError("Choose a video, a folder of photos or a capture to reconstruct from.")
    return absolute(path)


def run_name(capture: Path) -> str:
    return capture.parent.name if capture.suffix in POSE_SUFFIXES else capture.stem


def capture_options(settings: bpy.types.PropertyGroup, capture: Path) -> Command:
    """Every run from one source shares a work folder, so that its masks and poses are found once."""
    mark = hashlib.sha256(bytes(capture)).hexdigest()[:6]
    work = output_folder(settings.output) / f"{safe_name(run_name(capture))}-{mark}.capture"
    up = [] if settings.up == "AUTO" else [f"--up={settings.up}"]
    return ["--work", work, *up, *_footage_options(settings, settings.colour_space)]


def plan_tracked(context: bpy.types.Context, trainer: Command, folder: Path) -> tuple[list[Step], Command]:
    """Write the camera's pose file into `folder`. Returns the steps that decode its plates, and the options."""
    settings = context.scene.panoless
    plates = find_plates(context.scene)
    steps = []
    numbers = {frame: frame + plates.offset for frame in tracked.chosen_frames(context.scene, plates)}
    colour_space = settings.colour_space or plates.colour_space
    if plates.is_movie:
        files = {frame: f"images/frame_{number:06d}" for frame, number in numbers.items()}
        command = [*trainer, "frames", plates.path, "-o", folder / "images", "--numbers", *map(str, numbers.values())]
        steps.append(
            Step("Reading the clip", [*command, *["--as-coded"] * bool(colour_space), *SUPERVISED], DECODE_SHARE)
        )
    else:
        files = {frame: str(plates.file(number)) for frame, number in numbers.items()}
    listed = tracked.listed_poses(context, plates, files)
    folder.mkdir()
    (folder / "transforms.json").write_text(json.dumps(listed, indent=1), encoding="utf-8")
    return steps, _footage_options(settings, colour_space)


def first_frame(context: bpy.types.Context) -> Command:
    """The arguments of `panoless frames` for the picture that a box refers to."""
    if context.scene.panoless.source != "TRACKED":
        return [chosen_capture(context.scene.panoless.capture)]
    plates = find_plates(context.scene)
    number = tracked.chosen_frames(context.scene, plates)[0] + plates.offset
    return [plates.path, "--numbers", str(number)] if plates.is_movie else [plates.file(number)]


def _footage_options(settings: bpy.types.PropertyGroup, colour_space: str) -> Command:
    box = ["--box", *(f"{side:.4f}" for side in settings.box)] if settings.use_box else []
    return [*box, *([f"--colour-space={colour_space}"] if colour_space else [])]
