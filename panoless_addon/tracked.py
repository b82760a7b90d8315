"""The scene's camera, animated or solved, as a pose file for its plates."""

from typing import Any

import bpy
import numpy as np

from ..formats.errors import PanoLessError
from .plates import Plates, solver_clip

FITTED_RADII = 64
FIT_TOLERANCE = 0.5  # pixels, between Blender's lens and the one that stands for it


def chosen_frames(scene: bpy.types.Scene, plates: Plates) -> list[int]:
    """An even spread of the scene's frames that have both a plate and a pose."""
    frames = [frame for frame in range(scene.frame_start, scene.frame_end + 1) if frame in plates.frames]
    if clip := solver_clip(scene):
        solved = {camera.frame + clip.frame_start - 1 for camera in clip.tracking.objects[0].reconstruction.cameras}
        frames = [frame for frame in frames if frame in solved]
    if not frames:
        raise PanoLessError("No frame of the scene's range has both a plate and a solved or animated camera.")
    spread = np.linspace(0, len(frames) - 1, scene.panoless.train_views).round().astype(int)
    return [frames[index] for index in np.unique(spread)]


def listed_poses(context: bpy.types.Context, plates: Plates, files: dict[int, str]) -> dict[str, Any]:
    """The content of a transforms.json, from the plates' `files` by frame. The scene's frame is put back."""
    scene = context.scene
    current = context.scene.frame_current, context.scene.frame_subframe
    entries = []
    try:
        for frame, file in files.items():
            scene.frame_set(frame)
            camera = scene.camera.evaluated_get(context.evaluated_depsgraph_get())
            lens = _solved_lens(plates) if plates.clip and solver_clip(scene) else _lens(context, camera, plates)
            entries.append({"file_path": file, "transform_matrix": np.array(camera.matrix_world).tolist()} | lens)
    finally:
        scene.frame_set(current[0], subframe=current[1])
    if all(entry["transform_matrix"] == entries[0]["transform_matrix"] for entry in entries):
        raise PanoLessError(f"{scene.camera.name!r} never moves; animate it, or give it a Camera Solver constraint.")
    distortion = _distortion(plates.clip.tracking.camera, plates.size) if plates.clip else {}
    return {"w": plates.size[0], "h": plates.size[1], **distortion, "frames": entries}


def _lens(context: bpy.types.Context, camera: bpy.types.Object, plates: Plates) -> dict[str, float]:
    """Blender's own projection, which accounts for the sensor's fit, the shift and the pixels' aspect."""
    if camera.data.type != "PERSP":
        raise PanoLessError(f"{camera.name!r} is not a perspective camera.")
    width, height = plates.size
    render = context.scene.render
    aspect = {"scale_x": render.pixel_aspect_x, "scale_y": render.pixel_aspect_y}
    matrix = camera.calc_matrix_camera(context.evaluated_depsgraph_get(), x=width, y=height, **aspect)
    focal = {"fl_x": matrix[0][0] * width / 2, "fl_y": matrix[1][1] * height / 2}
    return focal | {"cx": (1 - matrix[0][2]) * width / 2, "cy": (1 + matrix[1][2]) * height / 2}


def _solved_lens(plates: Plates) -> dict[str, float]:
    """The constraint moves the camera but does not set its lens, so the track's own is the one that fits."""
    assert plates.clip
    lens = plates.clip.tracking.camera
    width, height = plates.size
    focal = lens.focal_length_pixels
    x, y = lens.principal_point
    return {"fl_x": focal, "fl_y": focal * lens.pixel_aspect, "cx": (1 + x) * width / 2, "cy": (1 - y) * height / 2}


def _distortion(lens: bpy.types.MovieTrackingCamera, size: tuple[int, int]) -> dict[str, Any]:
    """OpenCV's terms. Blender's rows run upward, and its Brown model swaps the two tangential terms."""
    if lens.distortion_model == "POLYNOMIAL":
        return {"k1": lens.k1, "k2": lens.k2, "k3": lens.k3}
    if lens.distortion_model == "DIVISION":
        return {"camera_model": "FULL_OPENCV", "k4": lens.division_k1, "k5": lens.division_k2}
    focal = lens.focal_length_pixels
    radii = np.linspace(0, np.hypot(*size) / 2 / focal, FITTED_RADII)
    if lens.distortion_model == "BROWN":
        terms = lens.brown_k4, lens.brown_k3, lens.brown_k2, lens.brown_k1, 1
        return _fitted(radii, radii * np.polyval(terms, radii**2), focal) | {"p1": -lens.brown_p2, "p2": lens.brown_p1}
    if any(getattr(lens, name, 0) for name in ("nuke_p1", "nuke_p2")):  # which newer Blenders have
        raise PanoLessError("The clip's Nuke lens has tangential terms; solve it with the Brown model instead.")
    squared = (radii * focal / (max(size) / 2)) ** 2
    return _fitted(radii / np.polyval((lens.nuke_k2, lens.nuke_k1, 1), squared), radii, focal)


def _fitted(ideal: np.ndarray, distorted: np.ndarray, focal: float) -> dict[str, Any]:
    """The three radial terms that best take one set of radii to the other."""
    powers = ideal[:, None] ** [3, 5, 7]
    terms = np.linalg.lstsq(powers, distorted - ideal, rcond=None)[0]
    if np.abs(ideal + powers @ terms - distorted).max() * focal > FIT_TOLERANCE:
        raise PanoLessError("The clip's lens distortion is too strong to convert; solve it with the Polynomial model.")
    return dict(zip(("k1", "k2", "k3"), terms.tolist(), strict=True))
