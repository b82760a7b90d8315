"""Reading a capture: frames cut down to the object, each with its mask and camera."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ...formats.camera import Camera
from ...formats.contact_sheet import show_masks
from ...formats.errors import PanoLessError
from ...formats.lens import check_calibration, distortion_map
from ...formats.paths import find_mask
from ...formats.photos import Photo, decoded, read_mask, read_photo, repaired
from ...formats.poses import MIN_VIEWS, find_images
from ...formats.transforms import ListedFrame
from ...parallel import each
from .frame import Backdrop, Frame, respaced
from .overlay import tiles_of

MIN_OBJECT_PIXELS = 64  # a smaller mask counts as empty
BORDER = 8  # pixels kept around the mask
KEPT_PIXELS = 26_000_000  # on the object, in all frames together; more would take memory and hardly sharpen the map
LEAST_KEPT_PIXELS = 60_000  # that each frame may keep, however many there are
WHOLLY_COVERED = 250  # of 255
MOST_BORDER = 0.9  # share of a frame's edge; masks that cover more are inverted
BACKDROP_SIDE = 256  # texels
BACKDROP_MARGIN = 3  # texels from the mask, which may be a few pixels too small
FAINT = 0.03  # coverage that JPEG's ringing in a mask stays below, once averaged over a texel
FLAT_SHARE = 0.03  # of its light; a background that varies by less is one colour
FLAT_FLOOR = 0.001  # linear light that is added to that, for a black one

Exposed = tuple[Frame, float | None]  # with the exposure that its file records


@dataclass(frozen=True)
class Capture:
    frames: list[Frame]
    missing: list[str]  # listed frames that have no file
    empty: list[str]  # frames whose mask shows no object


@dataclass(frozen=True)
class BallCapture:
    """A chrome ball of radius 1 at the origin, with a frame of linear light for each position of the camera."""

    frames: list[Frame]
    spans: list[float]  # how many of each frame's pixels its camera blurs into one
    cameras: list[tuple[str, Camera]]  # of each still that went into the frames
    map_size: int  # the cube face that they resolve
    inverse_depth: float  # of the surroundings
    warnings: list[str]
    findings: dict[str, Any]  # the report's `ball`


def load_capture(listed: list[ListedFrame], colour_space: str | None = None, pixels: float = KEPT_PIXELS) -> Capture:
    """`listed` is from `read_poses`. A frame with more than its share of the object's `pixels` is thinned."""
    source = listed[0].source
    files = list(zip(listed, find_images(listed), strict=True))
    present = [(entry, file) for entry, file in files if file]
    missing = [entry.file_path for entry, file in files if not file]
    share = max(pixels / len(present), LEAST_KEPT_PIXELS)
    loaded = each(lambda pair: _load_frame(*pair, colour_space, share), present)
    usable = [pair for pair in loaded if pair]
    empty = [entry.file_path for (entry, _), pair in zip(present, loaded, strict=True) if not pair]
    if len(usable) < MIN_VIEWS:
        raise PanoLessError(
            f"{source}: {len(empty)} of {len(present)} masks are empty, such as that of {empty[0]!r}; "
            f"at least {MIN_VIEWS} frames must show the object."
        )
    if np.median([_covered_border(frame) for frame, _ in usable]) > MOST_BORDER:
        raise PanoLessError(
            f"{source}: the masks cover the frames' edges, so they show no outline. They must be white on the object "
            "and black around it; COLMAP's own masks are the other way round. "
            + show_masks(tiles_of([frame for frame, _ in usable]))
        )
    return Capture(_with_recorded_exposures(usable), missing, empty)


def _covered_border(frame: Frame) -> float:
    return float(np.mean(np.concatenate([frame.mask[[0, -1]].ravel(), frame.mask[:, [0, -1]].ravel()]) > 127))


def _with_recorded_exposures(frames: list[Exposed]) -> list[Frame]:
    """Exposures relative to the commonest one, or to the brightest of the commonest."""
    counts = Counter(exposure for _, exposure in frames if exposure)
    usual = max(counts, key=lambda exposure: (counts[exposure], exposure), default=1.0)
    return [replace(frame, exposure=np.full(3, (exposure or usual) / usual)) for frame, exposure in frames]


def _load_frame(entry: ListedFrame, file: Path, colour_space: str | None, pixels: float) -> Exposed | None:
    photo = read_photo(file, colour_space)
    camera = entry.camera((photo.colour.shape[1], len(photo.colour)))
    check_calibration(entry, camera)
    colour = repaired(photo.colour)
    if (mask := _separate_mask(entry, file, photo)) is not None:
        backdrop = _backdrop(entry, camera, colour, mask if photo.alpha is None else np.maximum(mask, 1 - photo.alpha))
    elif photo.alpha is not None and photo.alpha.min() <= 0.5:
        mask = photo.alpha
        backdrop = None
    else:
        raise PanoLessError(f"{file} has no mask: give it a transparent background, or add masks/{file.stem}.png.")
    if entry.distortion.any():
        colour = colour if photo.alpha is None else colour * (photo.alpha > 0)[..., None]  # or hidden colours bleed in
        maps = distortion_map(camera, entry.distortion)
        colour, mask = (_remapped(image, maps) for image in (colour, mask))
    frame = cut_out(entry.file_path, camera, colour, (255 * mask + 0.5).astype(np.uint8), pixels)
    if not frame:
        return None
    clip_level = min(photo.clip_level, entry.clip_level)
    return replace(frame, clip_level=clip_level, backdrop=backdrop, is_calibrated=entry.is_calibrated), photo.exposure


def cut_out(name: str, camera: Camera, colour: np.ndarray, mask: np.ndarray, pixels: float) -> Frame | None:
    """Thinned to at most so many `pixels` on the object. The colours stay sharp, and the mask's edge stays smooth."""
    covered = (mask > 127).view(np.uint8)
    if (count := np.count_nonzero(covered)) < MIN_OBJECT_PIXELS:
        return None
    stride = max(math.ceil(math.sqrt(count / pixels)), 1)
    left, top, across, down = cv2.boundingRect(covered)
    rows, columns = (
        slice(max(start - BORDER * stride, 0), start + extent + BORDER * stride)
        for start, extent in ((top, down), (left, across))
    )
    colour, mask = (image[rows, columns] for image in (colour, mask))
    window = columns.start, rows.start
    part = respaced(camera.cropped(*window, mask.shape[1], len(mask)), stride)
    box = np.clip(stride / 2 + 0.5 - np.abs(np.arange(-(stride // 2), stride // 2 + 1)), 0, 1) / stride
    colour, mask = (image[::stride, ::stride].copy() for image in (colour, cv2.sepFilter2D(mask, -1, box, box)))
    insets = cv2.distanceTransform((mask >= WHOLLY_COVERED).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_3)
    whole = *window, camera.width, camera.height
    return Frame(name, part, whole, colour, mask, cv2.convertScaleAbs(insets), stride=stride)


def _separate_mask(entry: ListedFrame, file: Path, photo: Photo) -> np.ndarray | None:
    found = find_mask(entry, file)
    if entry.mask_path and not found:
        listed = entry.source.parent / entry.mask_path
        raise PanoLessError(f"{listed}, the mask of {entry.file_path!r}, does not exist.")
    return read_mask(found, photo.colour.shape[1], len(photo.colour), photo.orientation) if found else None


def _remapped(image: np.ndarray, maps: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    return cv2.remap(np.ascontiguousarray(image), *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _backdrop(entry: ListedFrame, camera: Camera, colour: np.ndarray, hidden: np.ndarray) -> Backdrop | None:
    """`hidden` is how much of each pixel is not the surroundings. Shrinking comes first, so undistorting is cheap."""
    scale = min(BACKDROP_SIDE / max(hidden.shape), 1)
    size = max(round(camera.width * scale), 1), max(round(camera.height * scale), 1)
    small, hidden = (cv2.resize(image, size, interpolation=cv2.INTER_AREA) for image in (decoded(colour), hidden))
    clear = cv2.erode((hidden < FAINT).view(np.uint8), np.ones((3, 3), np.uint8), iterations=BACKDROP_MARGIN)
    if entry.distortion.any():
        maps = distortion_map(camera.resized(*size), entry.distortion)
        small = _remapped(small, maps)
        clear = cv2.remap(255 * clear, *maps, cv2.INTER_LINEAR) // 255  # zero outside
    return as_backdrop(small, clear > 0)


def as_backdrop(light: np.ndarray, clear: np.ndarray) -> Backdrop | None:
    """None if its `clear` part is one colour."""
    if not clear.any():
        return None
    low, high = np.quantile(light[clear][::3], [0.02, 0.98], axis=0)
    return Backdrop(light, clear) if (high - low > FLAT_SHARE * high + FLAT_FLOOR).any() else None
