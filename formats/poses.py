"""Posed frames from any source, in a world with Z up: transforms files and COLMAP models."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from .axes import AXES, CAMERAS, UPS, USUAL, spelled_out
from .colmap import find_models, read_colmap
from .decoding import stored_shape
from .errors import PanoLessError
from .events import Event, Listener, ignore
from .lens import check_calibration, turned
from .paths import find_image, relocated
from .sphere import unit
from .transforms import ListedFrame, find_transforms, read_transforms, same_shape

MIN_VIEWS = 6  # fewer outlines do not bound a shape
MAX_VIEWS = 5_000
LEAST_PAN = np.radians(3)  # root-mean-square turn about the vertical below which the cameras' edges span no plane
PAN_OVER_ROLL = 2.0  # and the least ratio of that turn to their wobble
LEVEL = np.radians(45)  # cameras whose up is farther than this from the world's are worth a remark
STEADY = np.radians(10)  # mean roll; a hand holds a camera to within half of this
SOLVER_KEYS = ("colmap_im_id", "aabb_scale")  # mark lenses from COLMAP, which ignores EXIF's orientation


def find_poses(path: Path) -> Path | None:
    """What holds a path's poses: a transforms file, a COLMAP model's list of images, or a folder of several models.

    None for a video or a folder of photos."""
    if not path.exists():
        raise PanoLessError(f"{path} does not exist.")
    if path.suffix.lower() == ".json" or any(path.glob("transforms*.json")):
        return find_transforms(path)
    models = find_models(path)
    return (path if len(models) > 1 else models[0]) if models else None


def read_poses(path: Path, up: str = USUAL, listener: Listener = ignore) -> list[ListedFrame]:
    """The frames that a capture lists. Each image is `find_image(frame.source.parent / frame.file_path)`, and each
    lens is that of the upright image. `up` is one of `axes.UPS`, or `axes.USUAL`."""
    source = find_poses(path) or find_transforms(path)
    models = [] if source.suffix.lower() == ".json" else find_models(source)
    frames = read_colmap(models, listener) if models else read_transforms(source)
    if len(frames) > MAX_VIEWS:
        raise PanoLessError(f"{source} lists {len(frames)} frames; the limit is {MAX_VIEWS}.")
    frames = [_fitted(frame) for frame in frames]
    to_worlds = np.array([frame.to_world for frame in frames])
    if up == USUAL and not models:
        _mention_tilt(to_worlds, listener)
        return frames
    up = CAMERAS if up == USUAL else spelled_out(up)
    if up not in UPS:
        raise PanoLessError(f"The up axis must be one of {', '.join(UPS)}, not {up!r}.")
    to_worlds[:, :3] = (upright(to_worlds) if up == CAMERAS else _to_z(np.array(AXES[up]))) @ to_worlds[:, :3]
    if up == CAMERAS and np.abs(to_worlds[:, 2, 0]).mean() > np.sin(STEADY):
        listener(Event("warning", "The cameras were not held level, so the map's up is a guess; name it with --up."))
    return [replace(frame, to_world=to_world) for frame, to_world in zip(frames, to_worlds, strict=True)]


def find_images(frames: list[ListedFrame]) -> list[Path | None]:
    """Each frame's image, once it is known that enough of them exist."""
    images = [find_image(frame.source.parent / frame.file_path) for frame in frames]
    missing = [frame.file_path for frame, image in zip(frames, images, strict=True) if not image]
    if (count := len(frames) - len(missing)) < MIN_VIEWS:
        lacking = f" ({len(missing)} more are listed but missing, such as {missing[0]!r})" if missing else ""
        raise PanoLessError(f"{frames[0].source} has {count} frames{lacking}; at least {MIN_VIEWS} are needed.")
    return images


def upright(to_worlds: np.ndarray) -> np.ndarray:
    """The least (3, 3) rotation of the world that levels (N, 4, 4) cameras, which look along -Z with +Y up.

    People hold a camera's horizontal edge level however they tilt it, so up is perpendicular to all those edges."""
    rights = np.asarray(to_worlds)[:, :3, 0]
    mean_up = np.asarray(to_worlds)[:, :3, 1].mean(0)
    (roll, pan, _), axes = np.linalg.eigh(rights.T @ rights / len(rights))
    if pan < max(LEAST_PAN**2, PAN_OVER_ROLL**2 * roll):
        return _to_z(unit(mean_up))
    return _to_z(axes[:, 0] * np.copysign(1, axes[:, 0] @ mean_up))


def _to_z(up: np.ndarray) -> np.ndarray:
    x, y, z = up
    if z < 1e-9 - 1:
        return np.diag([1.0, -1, -1])
    cross = np.array([[0, 0, -x], [0, 0, -y], [x, y, 0]])
    return np.eye(3) + cross + cross @ cross / (1 + z)


def _mention_tilt(to_worlds: np.ndarray, listener: Listener) -> None:
    up = upright(to_worlds)[2]
    if up[2] < np.cos(LEVEL):
        nearest = max(AXES, key=lambda name: up @ AXES[name])
        advice = f"if the map comes out tilted, pass --up={nearest} or --up={CAMERAS}"
        listener(Event("note", f"The cameras' up is {np.degrees(np.arccos(max(up[2], -1))):.0f} deg from Z; {advice}."))


def _fitted(frame: ListedFrame) -> ListedFrame:
    """With paths that lead to its files, and a lens that is sound and fits the upright image."""
    root = frame.source.parent
    mask_path = frame.mask_path and relocated(root, frame.mask_path)
    frame = replace(frame, file_path=relocated(root, frame.file_path), mask_path=mask_path)
    if not {"w", "h"} <= frame.lens.keys():
        return frame
    camera = frame.camera()
    image = find_image(root / frame.file_path)
    check_calibration(frame, camera)
    if not image or image.suffix.lower() == ".exr":
        return frame
    stored, orientation = stored_shape(image)
    listed = camera.width, camera.height
    shown = stored[::-1] if orientation > 4 else stored
    by_solver = any(key in frame.lens for key in SOLVER_KEYS)
    as_stored = same_shape(listed, stored) and (by_solver or not same_shape(listed, shown))
    return turned(frame, orientation) if as_stored else frame
