"""COLMAP models, text and binary, and the project folders around them."""

import os
import re
import struct
import tempfile
import zlib  # noqa: F401  (if pycolmap is loaded first, zlib hangs and Numba aborts)
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import numpy as np

from .errors import PanoLessError
from .events import Event, Listener
from .extras import require
from .paths import SCALES, find_image
from .transforms import ListedFrame, rigid_pose

SUFFIXES = (".bin", ".txt")  # in COLMAP's order of preference
PARTS = ("cameras", "images", "points3D", "rigs", "frames")
MODEL_FOLDERS = (".", "sparse", "colmap/sparse", "colmap", "colmap_text", "distorted/sparse", "dense/sparse")
IMAGE_FOLDERS = (*(f"images{scale}" for scale in SCALES), "input", ".")
PROJECT_DEPTH = 3  # how far above its model a project's folder may be, as with colmap/sparse/0
LENS_KEYS = {"f": "fl_x", "fx": "fl_x", "fy": "fl_y", "k": "k1"}  # where COLMAP's names are not a pose file's
IMAGE_RECORD = 64  # bytes of an image's record before its name
POINT_RECORD = 24  # bytes of each of its points
CAMERA_RECORD = 24  # bytes of a camera's record before its parameters


def find_models(path: Path) -> list[Path]:
    """The image lists of the models in a project, in its folder of models, in a model, or beside a model's file."""
    if path.is_file():
        is_part = path.stem in PARTS and path.suffix in SUFFIXES
        return [path.with_stem("images")] if is_part else []
    for home in (path / name for name in MODEL_FOLDERS):
        numbered = sorted(folder for folder in home.glob("*") if folder.name.isdigit())
        if models := _model_in(home) or [model for folder in numbered for model in _model_in(folder)]:
            return models
    return []


def read_colmap(models: list[Path], listener: Listener) -> list[ListedFrame]:
    """The frames of the model with the most of them, by name, in COLMAP's world."""
    require("colmap")
    read = {model: _read_model(model) for model in models}
    model = max(read, key=lambda model: len(read[model]))
    if not read[model]:
        raise PanoLessError(f"{model} lists no frames.")
    if len(models) > 1:
        counts = ", ".join(str(len(images)) for images in read.values())
        listener(Event("note", f"Found COLMAP models of {counts} frames, and took the largest, {model.parent}."))
    source, folder = _find_images(model, list(read[model]))
    return [
        ListedFrame(source, (folder / name).as_posix(), None, rigid_pose(pose, f"{model}: frame {name!r}"), lens)
        for name, (pose, lens) in sorted(read[model].items())
    ]


def _model_in(folder: Path) -> list[Path]:
    lists = [folder / f"images{suffix}" for suffix in SUFFIXES]
    return [path for path in lists if path.is_file() and path.with_stem("cameras").is_file()][:1]


def _find_images(model: Path, names: list[str]) -> tuple[Path, Path]:
    """The entry of the project's folder that holds the model, and the images' folder from that of the project."""
    model = Path(os.path.abspath(model))
    some = names[:: 1 + len(names) // 10]
    for source in (model, *model.parents[:PROJECT_DEPTH]):
        for folder in IMAGE_FOLDERS:
            if any(find_image(source.parent / folder / name) for name in some):
                return source, Path(folder)
    return model, Path(IMAGE_FOLDERS[0])


def _read_model(images: Path) -> dict[str, tuple[np.ndarray, dict[str, Any]]]:
    """Each image's pose and lens. pycolmap reads a tidied copy without the points, which are not needed.

    It would hang on a truncated file, cut a name at its first space and stop at a byte-order mark."""
    import pycolmap

    cameras = images.with_stem("cameras")
    is_binary = images.suffix == ".bin"
    try:
        if is_binary:
            parts = cameras.read_bytes(), _tidy_binary(images.read_bytes()), bytes(8)
        else:
            parts = _text(cameras).encode(), _tidy_text(_text(images)).encode(), b""
        with tempfile.TemporaryDirectory() as folder:
            for name, content in zip(PARTS, parts, strict=False):
                Path(folder, name + images.suffix).write_bytes(content)
            pycolmap.logging.minloglevel = int(pycolmap.logging.Level.FATAL)  # the exception says the same
            model = pycolmap.Reconstruction(folder)
        expected = 8 + sum(CAMERA_RECORD + 8 * len(camera.params) for camera in model.cameras.values())
        if is_binary and len(parts[0]) != expected:
            raise ValueError("the cameras do not fill their file")
        return {unquote(image.name).replace("\\", "/"): (_pose(image), _lens(image)) for image in model.images.values()}
    except OSError as error:
        raise PanoLessError(f"Cannot read {error.filename}: {error.strerror}.") from error
    except (ValueError, IndexError, RuntimeError, OverflowError, MemoryError, struct.error) as error:
        cause = " ".join(re.sub(r"^\[.*?\]", "", str(error)).split())
        raise PanoLessError(f"{images} or {cameras.name} beside it is truncated or damaged: {cause}") from error


def _text(path: Path) -> str:
    return path.read_text("utf-8-sig")


def _tidy_text(text: str) -> str:
    """With names quoted, and an empty line of points after each, whether the writer gave it one or not."""
    tidy = []
    for line in text.splitlines():
        words = line.split()
        is_points = len(words) % 3 == 0 and (not words or re.fullmatch(r"-?\d+", words[-1]))
        if not is_points and not words[0].startswith("#"):
            if len(words) < 10:
                raise ValueError(f"the line {line[:40]!r} is incomplete")
            tidy.append(" ".join([*words[:9], quote(line.strip().split(maxsplit=9)[9])]) + "\n\n")
    return "".join(tidy)


def _tidy_binary(content: bytes) -> bytes:
    """With names quoted and no points. Raises unless the records end where the file does."""
    tidy = [content[:8]]
    start = 8
    for _ in range(*struct.unpack_from("<Q", content)):
        end = content.index(0, start + IMAGE_RECORD)
        tidy += content[start : start + IMAGE_RECORD], quote(content[start + IMAGE_RECORD : end]).encode(), bytes(9)
        start = end + 9 + POINT_RECORD * struct.unpack_from("<Q", content, end + 1)[0]
    if start != len(content):
        raise ValueError("the images do not fill their file")
    return b"".join(tidy)


def _pose(image: Any) -> np.ndarray:
    """Camera-to-world, from OpenCV's camera axes to Blender's."""
    from_world = image.cam_from_world()
    from_world.rotation.normalize()
    with np.errstate(invalid="ignore"):
        return from_world.inverse().matrix() * [1, -1, -1, 1]


def _lens(image: Any) -> dict[str, Any]:
    camera = image.camera
    names = [LENS_KEYS.get(name, name) for name in camera.params_info.split(", ")]
    described = dict(camera_model=camera.model.name, w=camera.width, h=camera.height, colmap_im_id=image.image_id)
    return dict(zip(names, camera.params.tolist(), strict=False)) | described
