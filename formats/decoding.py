"""An image file's upright pixels, and what its header says of them."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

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
MILLIMETRES = {2: 25.4, 3: 10.0, 4: 1.0}  # in each of EXIF's units of resolution


@dataclass(frozen=True)
class Header:
    orientation: int = 1  # EXIF's
    exposure: float | None = None
    profile: bytes | None = None  # ICC
    is_premultiplied: bool = False  # as far as the file says, once it is decoded
    clip_level: float = np.inf


def decode(path: Path) -> tuple[np.ndarray, np.ndarray | None, Header]:
    """RGB and alpha in the file's own type."""
    if path.suffix.lower() == ".exr":
        light, header = read_exr(path), Header(is_premultiplied=True, clip_level=stated_clip_level(path))
        return light[..., :3], light[..., 3] if light.shape[-1] == 4 else None, header
    with _opened(path) as image:
        header, is_tiff = _header(image), image.format == "TIFF"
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
        exif, names = Image.Image.getexif(image), ExifTags.Base
        size = (exif[names.ImageWidth], exif[names.ImageLength]) if image.format == "TIFF" else image.size
        return size, _orientation(exif)


def listed_focal(path: Path) -> float | None:
    """The focal length over the picture's diagonal, where EXIF gives its 35 mm equivalent or the sensor's pitch."""
    if path.suffix.lower() == ".exr":
        return None
    with _opened(path) as image:
        tags, names = Image.Image.getexif(image).get_ifd(ExifTags.IFD.Exif), ExifTags.Base
        wanted = names.FocalLengthIn35mmFilm, names.FocalLength, names.FocalPlaneXResolution
        equivalent, actual, pitch = (float(np.ravel(tags.get(name) or 0)[0]) for name in wanted)
        pixels = actual * pitch / MILLIMETRES.get(tags.get(names.FocalPlaneResolutionUnit, 2), np.inf)
        focal = equivalent / FILM_DIAGONAL or pixels / float(np.hypot(*image.size))
    return focal if 0 < focal < np.inf else None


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
    exif, names = Image.Image.getexif(image), ExifTags.Base  # the PNG plug-in's own would decode every pixel
    alpha = tuple(np.ravel(exif.get(names.ExtraSamples, ()))) if image.format == "TIFF" else ()
    # OpenCV multiplies an 8-bit TIFF's straight colour as it reads it.
    is_premultiplied = alpha == ASSOCIATED or (alpha == UNASSOCIATED and np.max(exif[names.BitsPerSample]) == 8)
    profile = image.info.get("icc_profile") if image.mode != "CMYK" else None
    return Header(_orientation(exif), _exposure(exif), profile and bytes(profile), bool(is_premultiplied))


def _orientation(exif: Image.Exif) -> int:
    orientation = exif.get(ExifTags.Base.Orientation, 1)
    return int(orientation) if orientation in UPRIGHT else 1


def _exposure(exif: Image.Exif) -> float | None:
    tags, names = exif.get_ifd(ExifTags.IFD.Exif), ExifTags.Base
    time, iso, stop = (
        float(np.ravel(tags.get(name) or usual)[0])
        for name, usual in ((names.ExposureTime, 0), (names.ISOSpeedRatings, 100), (names.FNumber, 1))
    )
    exposure = time * iso / (stop if stop > 0 else 1) ** 2  # a manual lens leaves 0/0
    return exposure if 0 < exposure < np.inf else None
