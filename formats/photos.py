"""Frames and masks as cameras, renderers and paint programs save them."""

import warnings
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image

from .errors import PanoLessError
from .images import read_exr
from .transforms import MAX_IMAGE_SIDE, ListedFrame

SUFFIXES = (".exr", ".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp")  # in order of preference
# How each EXIF orientation is stood upright: transpose, then flip rows, then flip columns.
UPRIGHT = {2: (0, 0, 1), 3: (0, 1, 1), 4: (0, 1, 0), 5: (1, 0, 0), 6: (1, 0, 1), 7: (1, 1, 1), 8: (1, 1, 0)}


@dataclass(frozen=True)
class Photo:
    colour: np.ndarray  # (H, W, 3), straight: sRGB codes if the type is an integer, else linear light
    alpha: np.ndarray | None  # (H, W), float32 from 0 to 1
    exposure: float | None = None  # shutter time * ISO / f-number squared, where EXIF has a shutter time


def find_image(listed: Path) -> Path | None:
    """The file that a listed path means, whose extension may be missing or in another case."""
    stems = [listed.name, listed.stem] if listed.suffix.lower() in SUFFIXES else [listed.name]
    names = [stem + spelling for stem in stems for suffix in SUFFIXES for spelling in (suffix, suffix.upper())]
    if listed.suffix.lower() in SUFFIXES:
        names.sort(key=lambda name: name.lower() != listed.name.lower())
    return next((path for name in (listed.name, *names) if _is_file(path := listed.parent / name)), None)


def bare(path: Path) -> Path:
    """A frame's path without its image extension, if it is listed with one."""
    return path.with_suffix("") if path.suffix.lower() in SUFFIXES else path


def find_mask(frame: ListedFrame, image: Path) -> Path | None:
    """A frame's separate mask: its listed mask_path, or else a file of its image's name in masks/."""
    root = frame.source.parent
    if frame.mask_path:
        return find_image(root / frame.mask_path)
    return find_image(root / "masks" / image.stem) or find_image(root / "masks" / image.name)


def read_photo(path: Path) -> Photo:
    if path.suffix.lower() == ".exr":
        pixels = read_exr(path)
        alpha = np.nan_to_num(pixels[..., 3]).clip(0, 1) if pixels.shape[-1] == 4 else None
        return Photo(pixels[..., :3] if alpha is None else pixels[..., :3] / alpha.clip(1e-4)[..., None], alpha)
    exif = _checked_header(path)
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None or pixels.dtype not in (np.uint8, np.uint16, np.float32):
        raise PanoLessError(f"{path} is truncated or damaged, or its pixels are of an unsupported type.")
    transpose, flip_rows, flip_columns = UPRIGHT.get(exif.get(ExifTags.Base.Orientation, 1), (0, 0, 0))
    pixels = np.atleast_3d(pixels).swapaxes(0, transpose)[:: 1 - 2 * flip_rows, :: 1 - 2 * flip_columns]
    colour = pixels[..., 2::-1] if pixels.shape[-1] >= 3 else pixels[..., [0, 0, 0]]
    alpha = _unit_range(pixels[..., -1]) if pixels.shape[-1] in (2, 4) else None
    return Photo(colour, alpha, _exposure(exif))


def read_mask(path: Path, width: int, height: int) -> np.ndarray:
    """Coverage from 0 to 1 at the frame's size: the file's alpha if that varies, else its brightness."""
    photo = read_photo(path)
    if photo.alpha is not None and photo.alpha.min() < photo.alpha.max():
        mask = photo.alpha
    else:
        mask = np.nan_to_num(_unit_range(photo.colour.max(-1)))
        mask = mask / max(mask.max(), 1e-9)  # labels such as 0 and 1
    if abs(mask.shape[1] * height - mask.shape[0] * width) > sum(mask.shape) + width + height:
        raise PanoLessError(f"{path} is {mask.shape[1]} x {mask.shape[0]}, another shape than its frame.")
    shrinking = mask.shape[1] > width
    return cv2.resize(mask, (width, height), interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR)


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # a name too long to exist
        return False


def _unit_range(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float32) / np.float32(np.iinfo(values.dtype).max if values.dtype.kind == "u" else 1)


def _checked_header(path: Path) -> Image.Exif:
    """The file's EXIF, once its size is known to be in bounds and its data whole."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            if max(image.size) > MAX_IMAGE_SIDE:
                raise PanoLessError(f"{path} is {image.width} x {image.height}; the limit is {MAX_IMAGE_SIDE} a side.")
            exif = Image.Image.getexif(image)  # the PNG plug-in's own would decode every pixel
            exif.get_ifd(ExifTags.IFD.Exif)
            if image.format == "JPEG":  # OpenCV greys out what a truncated one lacks
                image.draft("L", (1, 1))
                image.load()
            else:
                image.verify()
            return exif
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise PanoLessError(f"{path} is truncated, damaged or not an image: {error}") from error


def _exposure(exif: Image.Exif) -> float | None:
    tags, names = exif.get_ifd(ExifTags.IFD.Exif), ExifTags.Base
    iso = np.ravel(tags.get(names.ISOSpeedRatings) or 100)[0]
    exposure = float(tags.get(names.ExposureTime, 0)) * float(iso) / float(tags.get(names.FNumber) or 1) ** 2
    return exposure if 0 < exposure < np.inf else None
