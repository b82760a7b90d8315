"""An image file's upright pixels, and what its header says of them."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, Image

from .errors import PanoLessError
from .images import read_exr, stated_clip_level
from .transforms import MAX_IMAGE_SIDE

# How each EXIF orientation is stood upright: transpose, then flip rows, then flip columns.
UPRIGHT = {2: (0, 0, 1), 3: (0, 1, 1), 4: (0, 1, 0), 5: (1, 0, 0), 6: (1, 0, 1), 7: (1, 1, 1), 8: (1, 1, 0)}
ASSOCIATED, UNASSOCIATED = (1,), (2,)  # TIFF's two kinds of alpha
FILM_DIAGONAL = 43.27  # mm, of the 35 mm frame that EXIF's equivalent focal length refers to
INCHES = 2  # EXIF's default unit of resolution
MILLIMETRES = {INCHES: 25.4, 3: 10.0, 4: 1.0}  # in each such unit
TAGS = ExifTags.Base


@dataclass(frozen=True)
class Header:
    orientation: int = 1  # EXIF's
    exposure: float | None = None
    profile: bytes | None = None  # ICC
    is_premultiplied: bool = False  # as far as the file says, once it is decoded
    clip_level: float = np.inf


@dataclass(frozen=True)
class ListedFocal:
    """The focal length as EXIF gives it. Each is 0 where it does not say."""

    millimetres: float = 0.0
    equivalent: float = 0.0  # in diagonals of the picture, from the 35 mm equivalent
    from_pitch: float = 0.0  # the same, from the sensor's pixel pitch; wrong if the picture has been resized

    @property
    def diagonals(self) -> float:
        return self.equivalent or self.from_pitch


def decode(path: Path) -> tuple[np.ndarray, np.ndarray | None, Header]:
    """RGB and alpha in the file's own type."""
    if path.suffix.lower() == ".exr":
        light = read_exr(path)
        header = Header(is_premultiplied=True, clip_level=stated_clip_level(path))
        return light[..., :3], light[..., 3] if light.shape[-1] == 4 else None, header
    with _opened(path) as image:
        header = _header(image)
        is_tiff = image.format == "TIFF"
        _check_whole(image)
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None or pixels.dtype not in (np.uint8, np.uint16, np.float32):
        raise PanoLessError(f"{path} is truncated or damaged, or its pixels are of an unsupported type.")
    pixels = stood_upright(np.atleast_3d(pixels), 1 if is_tiff else header.orientation)  # OpenCV turns a TIFF itself
    colour = pixels[..., 2::-1] if pixels.shape[-1] >= 3 else pixels[..., [0, 0, 0]]
    return colour, pixels[..., -1] if pixels.shape[-1] in (2, 4) else None, header


def stored_shape(path: Path) -> tuple[tuple[int, int], int]:
    """The width and height before EXIF's orientation is applied, and that orientation, from the header alone."""
    with _opened(path) as image:
        exif = Image.Image.getexif(image)
        size = (exif[TAGS.ImageWidth], exif[TAGS.ImageLength]) if image.format == "TIFF" else image.size
        return size, _orientation(exif)


def listed_focal(path: Path) -> ListedFocal:
    """From the header alone."""
    if path.suffix.lower() == ".exr":
        return ListedFocal()
    with _opened(path) as image:
        tags = Image.Image.getexif(image).get_ifd(ExifTags.IFD.Exif)
        millimetres = _positive(tags, TAGS.FocalLength)
        unit = MILLIMETRES.get(tags.get(TAGS.FocalPlaneResolutionUnit, INCHES), np.inf)
        pixels = millimetres * _positive(tags, TAGS.FocalPlaneXResolution) / unit
        equivalent = _positive(tags, TAGS.FocalLengthIn35mmFilm)
        return ListedFocal(millimetres, equivalent / FILM_DIAGONAL, pixels / float(np.hypot(*image.size)))


def stood_upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    transpose, flip_rows, flip_columns = UPRIGHT.get(orientation, (0, 0, 0))
    return pixels.swapaxes(0, transpose)[:: 1 - 2 * flip_rows, :: 1 - 2 * flip_columns]


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            if max(image.size) > MAX_IMAGE_SIDE:
                raise PanoLessError(f"{path} is {image.width} x {image.height}; the limit is {MAX_IMAGE_SIDE} a side.")
            yield image
    except PanoLessError:
        raise
    except Exception as error:  # Pillow's parsers raise a dozen types on damaged bytes
        raise PanoLessError(f"{path} is truncated, damaged or not an image: {error}") from error


def _check_whole(image: Image.Image) -> None:
    if image.format in ("JPEG", "MPO"):  # OpenCV greys out what a truncated one lacks. Phones write MPO as .jpg
        image.draft("L", (1, 1))
        image.load()
    else:
        image.verify()


def _header(image: Image.Image) -> Header:
    exif = Image.Image.getexif(image)  # the PNG plug-in's own would decode every pixel
    alpha = tuple(np.ravel(exif.get(TAGS.ExtraSamples, ()))) if image.format == "TIFF" else ()
    # OpenCV multiplies an 8-bit TIFF's straight colour as it reads it.
    is_premultiplied = alpha == ASSOCIATED or (alpha == UNASSOCIATED and np.max(exif[TAGS.BitsPerSample]) == 8)
    profile = image.info.get("icc_profile") if image.mode != "CMYK" else None
    return Header(_orientation(exif), _exposure(exif), profile and bytes(profile), bool(is_premultiplied))


def _orientation(exif: Image.Exif) -> int:
    orientation = exif.get(TAGS.Orientation, 1)
    return int(orientation) if orientation in UPRIGHT else 1


def _exposure(exif: Image.Exif) -> float | None:
    tags = exif.get_ifd(ExifTags.IFD.Exif)
    iso = _positive(tags, TAGS.ISOSpeedRatings) or 100
    stop = _positive(tags, TAGS.FNumber) or 1  # a manual lens leaves 0/0
    exposure = _positive(tags, TAGS.ExposureTime) * iso / stop**2
    return exposure if 0 < exposure < np.inf else None


def _positive(tags: dict[int, Any], tag: int) -> float:
    """An EXIF number, or 0 where it is missing or is not a positive number."""
    value = tags.get(tag)
    value = value[0] if isinstance(value, tuple) and value else value
    return float(value) if isinstance(value, Real) and 0 < float(value) < np.inf else 0.0
