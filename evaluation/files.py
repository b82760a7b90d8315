"""Maps, views and normals in the forms that datasets and other methods store them."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from ..formats.colour import from_srgb, to_fractions, to_srgb
from ..formats.errors import PanoLessError
from ..formats.paths import bare, find_image
from ..formats.photos import Photo, read_photo

NORMAL_ENDING = "_normal"
SHORTEST_ENCODED = 0.1  # a shorter normal in an integer image is mid grey, which stands for none


@dataclass(frozen=True)
class View:
    """Either part may be missing."""

    photo: Photo | None
    normals: np.ndarray | None  # (H, W, 3), world; zero where there is none


def find_map(stem: Path) -> Path | None:
    radiance = stem.with_name(stem.name + ".hdr")
    found = find_image(stem)
    return radiance if radiance.is_file() and not (found and found.suffix.lower() == ".exr") else found


def find_normals(frame: Path) -> Path | None:
    stem = frame.parent / (bare(frame).name + NORMAL_ENDING)
    array = stem.with_name(stem.name + ".npy")
    return array if array.is_file() else find_image(stem)


def read_view(frame: Path) -> View:
    image = find_image(frame)
    normals = find_normals(frame)
    view = View(read_photo(image) if image else None, _read_normals(normals) if normals else None)
    if image and view.photo:
        _check_finite(view.photo.colour, image)
    return view


def read_map(path: Path, is_colour: bool = True) -> np.ndarray:
    """An equirectangular (H, 2 H, 3) map in linear light. Integer pixels are sRGB, unless they are a mask's."""
    if not path.is_file():
        raise PanoLessError(f"{path} does not exist.")
    pixels = _read_radiance(path) if path.suffix.lower() == ".hdr" else read_photo(path).colour
    if pixels.shape[1] != 2 * len(pixels):
        raise PanoLessError(f"{path} is {pixels.shape[1]} x {len(pixels)}; a map must be twice as wide as it is high.")
    _check_finite(pixels, path)
    if pixels.dtype.kind == "u":
        pixels = from_srgb(to_fractions(pixels)) if is_colour else to_fractions(pixels)
    return np.ascontiguousarray(pixels.clip(0), np.float32)


def resampled(image: np.ndarray, height: int) -> np.ndarray:
    """An equirectangular image at another height: means over areas if smaller, bilinear across the seam if larger."""
    if height <= len(image):
        return cv2.resize(image, (2 * height, height), interpolation=cv2.INTER_AREA)
    return cv2.resize(np.hstack([image] * 3), (6 * height, height))[:, 2 * height : 4 * height]


def displayed(photo: Photo, background: float) -> np.ndarray:
    """8-bit sRGB over a grey level, blended after encoding as NeRF-style loaders do."""
    colour = to_fractions(photo.colour) if photo.colour.dtype.kind == "u" else to_srgb(photo.colour)
    alpha = 1.0 if photo.alpha is None else photo.alpha[..., None]
    return (255 * (alpha * colour + (1 - alpha) * background)).round().astype(np.uint8)


def _check_finite(values: np.ndarray, path: Path) -> None:
    if not np.isfinite(values).all():
        raise PanoLessError(f"{path} holds values that are not finite.")


def _read_radiance(path: Path) -> np.ndarray:
    content = np.fromfile(path, np.uint8)
    pixels = cv2.imdecode(content, cv2.IMREAD_UNCHANGED) if len(content) else None
    if pixels is None or pixels.ndim != 3:
        raise PanoLessError(f"{path} is truncated or is not a Radiance image.")
    return pixels[..., 2::-1]


def _read_normals(path: Path) -> np.ndarray:
    if path.suffix == ".npy":
        try:
            normals = np.asarray(np.load(path), np.float32)
        except (ValueError, TypeError, EOFError) as error:
            raise PanoLessError(f"{path} is truncated or is not an array of numbers.") from error
        if normals.ndim != 3 or normals.shape[2] not in (3, 4):
            raise PanoLessError(f"{path} has the shape {normals.shape}, not (height, width, 3).")
    else:
        photo = read_photo(path)
        normals = photo.colour
        if normals.dtype.kind == "u":
            normals = 2 * to_fractions(normals) - 1
            normals *= np.linalg.norm(normals, axis=-1, keepdims=True) > SHORTEST_ENCODED
        normals = normals if photo.alpha is None else normals * (photo.alpha[..., None] > 0)
    return np.where(np.isfinite(normals[..., :3]).all(-1, keepdims=True), normals[..., :3], 0)
