"""Filling images/ from a clip or from photos, with files that can be read without naming a colour space."""

import json
import shutil
import struct
import zlib
from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from ..formats.errors import PanoLessError
from ..formats.images import encode, write_exr
from ..formats.photos import Photo, read_photo
from ..formats.transforms import read_json
from ..parallel import lazily
from .sources import check_enough
from .steps import Job
from .views import View

LISTING = ".views.json"
SMALLEST_SIDE = 96  # pixels
PNG_HEADER = 33  # bytes up to the end of the first chunk


def read_views(folder: Path) -> list[View]:
    return [View(**entry | {"path": folder / entry["path"]}) for entry in read_json(folder / LISTING)["views"]]


def extract_frames(clip: Path, colour_space: str | None, job: Job) -> None:
    from .video import Still, sharpest_frames
    from .video_colour import to_photo

    def saved(still: Still) -> tuple[View, float]:
        photo = to_photo(still.frame, still.pixel_aspect, colour_space)
        _check_size(photo.colour, clip)
        return write_photo(photo, job.folder, frame_stem(still.index)), still.share

    views = []
    for view, share in lazily(saved, sharpest_frames(clip)):
        views.append(view)
        job.advance(share)
    check_enough(len(views), clip, "frames that can be decoded")
    _write_listing(views, job.folder)


def copy_photos(photos: list[Path], colour_space: str | None, job: Job) -> None:
    """Byte for byte, EXIF and all, unless they must be converted from a `colour_space`."""
    views = []
    first_exposure = None
    for path, stem in zip(photos, distinct_stems(photos), strict=True):
        photo = read_photo(path, colour_space)
        _check_size(photo.colour, path)
        if colour_space:
            first_exposure = first_exposure or photo.exposure
            views.append(write_photo(_levelled(photo, first_exposure), job.folder, stem))
        else:
            copy = shutil.copyfile(path, job.folder / f"{stem}{path.suffix.lower()}")
            views.append(View(copy, photo.colour.shape[1], len(photo.colour)))
        job.advance(len(views) / len(photos))
    _write_listing(views, job.folder)


def frame_stem(index: int) -> str:
    return f"frame_{index:06d}"


def write_photo(photo: Photo, folder: Path, stem: str) -> View:
    """sRGB codes as PNG, and linear light as EXR."""
    if photo.colour.dtype.kind == "u":
        path = folder / f"{stem}.png"
        png = encode(photo.colour, ".png")
        path.write_bytes(png[:PNG_HEADER] + (_exif_chunk(photo.exposure) if photo.exposure else b"") + png[PNG_HEADER:])
    else:
        path = folder / f"{stem}.exr"
        write_exr(path, photo.colour, photo.clip_level)
    return View(path, photo.colour.shape[1], len(photo.colour))


def _check_size(pixels: np.ndarray, source: Path) -> None:
    if min(pixels.shape[:2]) < SMALLEST_SIDE:
        raise PanoLessError(
            f"{source} is {pixels.shape[1]} x {len(pixels)}; each side must be {SMALLEST_SIDE} or more."
        )


def distinct_stems(photos: list[Path]) -> list[str]:
    """Their own, unless two share one, as a.jpg and a.png or two cameras' frames may."""
    counts = Counter(path.stem.casefold() for path in photos)
    return [f"{p.stem}~{index}" if counts[p.stem.casefold()] > 1 else p.stem for index, p in enumerate(photos)]


def _levelled(photo: Photo, exposure: float | None) -> Photo:
    """An EXR carries no EXIF, so its light is scaled to what the given `exposure` would have recorded."""
    if photo.colour.dtype.kind == "u" or not (exposure and photo.exposure):
        return photo
    gain = exposure / photo.exposure
    return replace(photo, colour=photo.colour * np.float32(gain), clip_level=photo.clip_level * gain)


def _exif_chunk(exposure: float) -> bytes:
    """Pillow cannot write 16-bit colour, nor OpenCV EXIF. At ISO 1 and f/1, the shutter time is the exposure."""
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.ExposureTime: exposure, ExifTags.Base.ISOSpeedRatings: 1}
    chunk = b"eXIf" + exif.tobytes().removeprefix(b"Exif\0\0")
    return struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))


def _write_listing(views: list[View], folder: Path) -> None:
    entries = [asdict(view) | {"path": view.path.name} for view in views]
    (folder / LISTING).write_text(json.dumps({"views": entries}), encoding="utf-8")
