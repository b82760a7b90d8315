"""The picture of the map so far. It carries a hash of its pixels, so only an untouched preview is ever replaced."""

import hashlib
import io
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin

from .errors import PanoLessError
from .folders import replacing
from .places import first_held, holds, resolved

MARK = "PanoLess preview"  # the key of the PNG text that holds the hash


def check_preview(preview: Path, output: Path, inputs: Iterable[Path]) -> Path:
    """The preview's resolved path. Raises if it would overwrite a file of the user's or clash with `output`."""
    place = resolved(preview)
    if holds(output, place) or holds(place, output):
        raise PanoLessError(f"The preview {preview} is in the way of the result {output}; name a file outside it.")
    if first_held(place, inputs) and not place.is_dir():
        raise PanoLessError(f"The preview {preview} is one of the inputs; name another file.")
    if not _is_replaceable(place):
        raise PanoLessError(f"{preview} exists and is not a preview as PanoLess wrote it; name another file.")
    return place


def write_preview(place: Path, pixels: np.ndarray) -> bool:
    """Show 8-bit RGB `pixels`, whole or not at all. Returns whether it could."""
    image = Image.fromarray(pixels)
    text = PngImagePlugin.PngInfo()
    text.add_text(MARK, _digest(image))
    png = io.BytesIO()
    image.save(png, "PNG", pnginfo=text, compress_level=1)
    try:
        if not _is_replaceable(place):  # the user may have saved a file there during the run
            return False
        place.parent.mkdir(parents=True, exist_ok=True)
        with replacing(place) as scratch:
            scratch.write_bytes(png.getvalue())
    except OSError:  # as when a viewer holds the file open on Windows; the next preview tries again
        return False
    return True


def _is_replaceable(place: Path) -> bool:
    """Nothing, an untouched preview, or an empty file, with which programs reserve a temporary name."""
    if not os.path.isfile(place):
        return not os.path.lexists(place)
    if not place.stat().st_size:
        return True
    try:
        with PngImagePlugin.PngImageFile(place) as image:
            return MARK in image.info and image.info[MARK] == _digest(image)
    except OSError, SyntaxError, ValueError:  # what Pillow raises for a file that is not a valid PNG
        return False


def _digest(image: Image.Image) -> str:
    return hashlib.sha256(image.tobytes()).hexdigest()
