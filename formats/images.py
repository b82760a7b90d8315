"""Image files to arrays and back. Arrays are (height, width, channels) in RGB order, with row 0 on top."""

from pathlib import Path

import cv2
import numpy as np
import OpenEXR

from .errors import PanoLessError
from .transforms import MAX_IMAGE_SIDE

CLIP_LEVEL = "panoless:clipLevel"  # an EXR attribute: the value from which a pixel may have been clipped


def read_exr(path: Path) -> np.ndarray:
    """RGB or RGBA as stored (linear, premultiplied). A file with one colour channel comes back grey."""
    if not path.is_file():
        raise PanoLessError(f"{path} does not exist.")
    try:
        header = OpenEXR.File(str(path), header_only=True).header()
        shown, stored = (np.array(header[name], np.int64) for name in ("displayWindow", "dataWindow"))
        if max(np.ptp(shown, axis=0).max(), np.ptp(stored, axis=0).max()) >= MAX_IMAGE_SIDE:
            raise PanoLessError(f"{path} is too large; the limit is {MAX_IMAGE_SIDE} pixels a side.")
        pixels = _colour_channels(OpenEXR.File(str(path), separate_channels=True).channels(), path)
    except (RuntimeError, ValueError, IndexError, KeyError) as error:
        raise PanoLessError(f"{path} is truncated or is not an EXR image.") from error
    if (shown == stored).all():
        return pixels
    shift = np.column_stack([np.eye(2), stored[0] - shown[0]])  # compositors store less than the frame, or more
    return cv2.warpAffine(pixels, shift, (shown[1] - shown[0] + 1).tolist(), flags=cv2.INTER_NEAREST)


def _colour_channels(channels: dict[str, OpenEXR.Channel], path: Path) -> np.ndarray:
    layer = next((name[:-1] for name in channels if name == "R" or name.endswith(".Combined.R")), "")
    colour = [layer + name for name in "RGB"]
    if not set(colour) <= set(channels):
        colour = 3 * [name for name in channels if name != "A" or len(channels) == 1]
    if len(colour) != 3:
        raise PanoLessError(f"{path} has no R, G and B channels, only {', '.join(channels) or 'an empty header'}.")
    names = colour + [layer + "A"] * (layer + "A" in channels)
    return np.stack([channels[name].pixels for name in names], -1).astype(np.float32)


def stated_clip_level(path: Path) -> float:
    """What `write_exr` was told of a file that `read_exr` can read."""
    level = OpenEXR.File(str(path), header_only=True).header().get(CLIP_LEVEL)
    return level if isinstance(level, float) and level > 0 else np.inf


def write_exr(path: Path, image: np.ndarray, clip_level: float = np.inf) -> None:
    """32-bit RGB or RGBA. A (height, width) array is written grey, in all three channels."""
    image = np.dstack([image] * 3) if image.ndim == 2 else image
    header = {"compression": OpenEXR.ZIP_COMPRESSION, "type": OpenEXR.scanlineimage}
    header |= {CLIP_LEVEL: clip_level} if np.isfinite(clip_level) else {}
    try:
        OpenEXR.File(header, {"RGBA"[: image.shape[-1]]: np.ascontiguousarray(image, np.float32)}).write(str(path))
    except RuntimeError as error:
        raise OSError(str(error)) from error


def encode(image: np.ndarray, suffix: str) -> bytes:
    """The bytes of a '.png' or '.jpg' (from integer pixels) or '.hdr' (from floats) file."""
    if image.ndim == 3:
        image = image[..., [2, 1, 0, 3][: image.shape[-1]]]
    return cv2.imencode(suffix, image)[1].tobytes()


def write_image(path: Path, image: np.ndarray) -> None:
    path.write_bytes(encode(image, path.suffix))
