"""The footage that a tracked camera was matched to, and which of its frames shows at each frame of the scene."""

import re
from dataclasses import dataclass
from pathlib import Path

import bpy

from ..formats.errors import PanoLessError

NUMBERED = re.compile(r"(.*?)(\d+)(\D*)")  # a sequence counts in the last digits of its name
AS_TAGGED = ("sRGB", "Linear Rec.709", "Non-Color", "Rec.1886", "Rec.2100-HLG", "Rec.2100-PQ")  # the file says as much


@dataclass(frozen=True)
class Plates:
    path: Path  # the movie, or a file of the sequence
    is_movie: bool
    size: tuple[int, int]
    frames: range  # of the scene, at which there is a plate
    offset: int  # from a frame of the scene to the movie's frame, counted from 0, or to the number in a file's name
    colour_space: str  # where the user has chosen one that the file cannot state
    clip: bpy.types.MovieClip | None = None

    def file(self, number: int) -> Path:
        head, digits, tail = _parts(self.path)
        return self.path.with_name(f"{head}{number:0{len(digits)}d}{tail}{self.path.suffix}")


def solver_clip(scene: bpy.types.Scene) -> bpy.types.MovieClip | None:
    """The clip whose track moves the scene's camera."""
    for constraint in scene.camera.constraints:
        if constraint.type == "CAMERA_SOLVER" and constraint.enabled:
            return scene.active_clip if constraint.use_active_clip else constraint.clip
    return None


def find_plates(scene: bpy.types.Scene) -> Plates:
    """The chosen clip, or else the Camera Solver's, the camera's background, or the scene's active clip."""
    if not (scene.camera and scene.camera.type == "CAMERA"):
        raise PanoLessError("The scene has no camera.")
    clip = scene.panoless.clip or solver_clip(scene)
    for background in () if clip else scene.camera.data.background_images:
        if background.source == "MOVIE_CLIP":
            clip = clip or (scene.active_clip if background.use_camera_clip else background.clip)
        elif not clip and background.image and background.image.source in ("MOVIE", "SEQUENCE"):
            return _of_image(background.image, background.image_user)
    if not (clip := clip or scene.active_clip):
        raise PanoLessError("Choose the movie clip that the camera was tracked on as the Plates.")
    path = _path(clip)
    is_movie = clip.source == "MOVIE"
    offset = clip.frame_offset - clip.frame_start
    start = clip.frame_start - clip.frame_offset
    frames = range(start, start + clip.frame_duration)
    offset += 0 if is_movie else int(_parts(path)[1])
    return Plates(path, is_movie, _size(clip, path), frames, offset, _colour_space(clip), clip)


def _of_image(image: bpy.types.Image, user: bpy.types.ImageUser) -> Plates:
    path = _path(image)
    is_movie = image.source == "MOVIE"
    frames = range(user.frame_start, user.frame_start + user.frame_duration)
    offset = user.frame_offset - user.frame_start + (not is_movie)
    if not path.is_file():
        raise PanoLessError(f"{path}, the camera's background, does not exist.")
    probe = bpy.data.images.load(str(path))  # a sequence has no size until one of its frames has been shown
    try:
        return Plates(path, is_movie, _size(probe, path), frames, offset, _colour_space(image))
    finally:
        bpy.data.images.remove(probe)


def _path(footage: bpy.types.ID) -> Path:
    return Path(bpy.path.abspath(footage.filepath, library=footage.library)).resolve()


def _size(footage: bpy.types.ID, path: Path) -> tuple[int, int]:
    width, height = footage.size
    if not (width and height and path.is_file()):
        raise PanoLessError(f"The plates of {footage.name!r} cannot be read from {path}.")
    return width, height


def _parts(path: Path) -> tuple[str, ...]:
    if not (match := NUMBERED.fullmatch(path.stem)):
        raise PanoLessError(f"{path} is one picture, not a numbered sequence.")
    return match.groups()


def _colour_space(footage: bpy.types.ID) -> str:
    name = footage.colorspace_settings.name
    return "" if name in AS_TAGGED else name
