"""Reading a capture: frames cut down to the object, each with its mask and camera."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from ..formats.camera import Camera
from ..formats.colour import from_srgb
from ..formats.errors import PanoLessError
from ..formats.photos import Photo, find_image, find_mask, read_mask, read_photo
from ..formats.transforms import ListedFrame, find_transforms, read_transforms
from .compute.threads import each

MIN_VIEWS = 6  # fewer outlines do not bound a shape
MAX_VIEWS = 5_000
MIN_OBJECT_PIXELS = 64  # a smaller mask counts as empty
BORDER = 8  # pixels kept around the mask
WHOLLY_COVERED = 250  # of 255
CLIPPED_CODE = 250 / 255  # noise and compression move a clipped value a few codes down from the top


@dataclass(frozen=True, eq=False)
class Frame:
    """The part of a photograph that holds the object."""

    name: str  # its file_path in the pose file
    camera: Camera  # of this part
    window: tuple[int, int, int, int]  # where the part starts in the photograph, and that one's width and height
    colour: np.ndarray  # (H, W, 3), as in `Photo`
    mask: np.ndarray  # (H, W), uint8 coverage
    insets: np.ndarray  # (H, W), uint8: pixels to the nearest one that the object does not wholly cover
    exposure: np.ndarray = field(default_factory=lambda: np.ones(3))  # per channel, so also the white balance
    stride: int = 1  # the arrays and the camera hold every so-manyth pixel, which keeps its own small size

    @property
    def whole_camera(self) -> Camera:
        left, top, width, height = self.window
        return self.camera.cropped(-left, -top, width, height)

    @property
    def ceiling(self) -> float:
        """A linear value this high may have been clipped."""
        return float(from_srgb(np.float32(CLIPPED_CODE))) if self.colour.dtype.kind == "u" else np.inf

    @property
    def gain(self) -> float:
        """The exposure, as far as it bears on the pixels' rounding."""
        return float(self.exposure[1]) if np.isfinite(self.ceiling) else 1.0

    @property
    def is_cut(self) -> bool:
        """Whether the object runs out of the photograph."""
        return bool(max(self.mask[[0, -1]].max(), self.mask[:, [0, -1]].max()) > 127)

    def thinned(self, stride: int) -> "Frame":
        colour, mask, insets = (
            np.ascontiguousarray(a[::stride, ::stride]) for a in (self.colour, self.mask, self.insets)
        )
        focal, centre = np.divide(self.camera.focal, stride), np.subtract(self.camera.centre, 0.5) / stride + 0.5
        camera = Camera(self.camera.to_world, mask.shape[1], len(mask), tuple(focal), tuple(centre))
        return replace(self, camera=camera, colour=colour, mask=mask, insets=insets, stride=stride)

    def linear(self, pixels: np.ndarray | None = None) -> np.ndarray:
        """Linear light as recorded, (H, W, 3), or (N, 3) at flat pixel indices."""
        colour = self.colour if pixels is None else self.colour.reshape(-1, 3)[pixels]
        return _decoding_table(colour.dtype).take(colour) if colour.dtype.kind == "u" else colour


@dataclass(frozen=True)
class Capture:
    frames: list[Frame]
    missing: list[str]  # listed frames that have no file
    empty: list[str]  # frames whose mask shows no object


def stride_for(frames: list[Frame], pixels: float) -> int:
    """The least stride that leaves at most so many of the object's pixels."""
    return int(np.ceil(np.sqrt(sum(np.count_nonzero(frame.insets) for frame in frames) / pixels + 1e-9)))


@cache
def _decoding_table(dtype: np.dtype) -> np.ndarray:
    return from_srgb(np.linspace(0, 1, np.iinfo(dtype).max + 1)).astype(np.float32)


def load_capture(path: Path) -> Capture:
    source = find_transforms(path)
    listed = read_transforms(source)
    if len(listed) > MAX_VIEWS:
        raise PanoLessError(f"{source} lists {len(listed)} frames; the limit is {MAX_VIEWS}.")
    files = [(entry, find_image(source.parent / entry.file_path)) for entry in listed]
    present = [(entry, file) for entry, file in files if file]
    missing = [entry.file_path for entry, file in files if not file]
    if len(present) < MIN_VIEWS:
        lacking = f" ({len(missing)} more are listed but missing, such as {missing[0]!r})" if missing else ""
        raise PanoLessError(f"{source} has {len(present)} frames{lacking}; at least {MIN_VIEWS} are needed.")
    loaded = each(lambda pair: _load_frame(*pair), present)
    usable = [pair for pair in loaded if pair]
    empty = [entry.file_path for (entry, _), pair in zip(present, loaded, strict=True) if not pair]
    if len(usable) < MIN_VIEWS:
        raise PanoLessError(
            f"{source}: {len(empty)} of {len(present)} masks are empty, such as that of {empty[0]!r}; "
            f"at least {MIN_VIEWS} frames must show the object."
        )
    return Capture(_with_recorded_exposures(usable), missing, empty)


def _with_recorded_exposures(frames: list[tuple[Frame, float | None]]) -> list[Frame]:
    """Exposures relative to the commonest one, or to the brightest of the commonest."""
    counts = Counter(exposure for _, exposure in frames if exposure)
    usual = max(counts, key=lambda exposure: (counts[exposure], exposure), default=1.0)
    return [replace(frame, exposure=np.full(3, (exposure or usual) / usual)) for frame, exposure in frames]


def _load_frame(entry: ListedFrame, file: Path) -> tuple[Frame, float | None] | None:
    photo = read_photo(file)
    height, width = photo.colour.shape[:2]
    camera, colour, mask = entry.camera((width, height)), photo.colour, _mask(entry, file, photo)
    if colour.dtype.kind == "f":  # a pixel that is not a number says nothing, but it is no hole in the object
        broken = ~np.isfinite(colour).all(-1, keepdims=True)
        colour = np.where(broken, np.float32(0), colour).clip(0)
        colour = np.where(broken, cv2.medianBlur(colour, 3), colour) if broken.any() else colour
    if entry.distortion.any():
        colour, mask = _undistorted(entry, camera, colour, mask)
    mask = (255 * mask + 0.5).astype(np.uint8)
    covered = (mask > 127).view(np.uint8)
    if np.count_nonzero(covered) < MIN_OBJECT_PIXELS:
        return None
    left, top, across, down = cv2.boundingRect(covered)
    rows, columns = (
        slice(max(top - BORDER, 0), top + down + BORDER),
        slice(max(left - BORDER, 0), left + across + BORDER),
    )
    colour, mask = colour[rows, columns].copy(), mask[rows, columns].copy()
    camera = camera.cropped(columns.start, rows.start, mask.shape[1], mask.shape[0])
    insets = cv2.distanceTransform((mask >= WHOLLY_COVERED).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_3)
    window, insets = (columns.start, rows.start, width, height), cv2.convertScaleAbs(insets)
    return Frame(entry.file_path, camera, window, colour, mask, insets), photo.exposure


def _mask(entry: ListedFrame, file: Path, photo: Photo) -> np.ndarray:
    found = find_mask(entry, file)
    if entry.mask_path and not found:
        raise PanoLessError(
            f"{entry.source.parent / entry.mask_path}, the mask of {entry.file_path!r}, does not exist."
        )
    if found:
        return read_mask(found, photo.colour.shape[1], photo.colour.shape[0])
    if photo.alpha is None or photo.alpha.min() > 0.5:
        raise PanoLessError(f"{file} has no mask: give it a transparent background, or add masks/{file.stem}.png.")
    return photo.alpha


def _undistorted(entry: ListedFrame, camera: Camera, *images: np.ndarray) -> list[np.ndarray]:
    """The images as a pinhole with the same intrinsics would have taken them."""
    intrinsics = camera.intrinsics - [[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]]  # OpenCV's pixel centres are whole numbers
    size = camera.width, camera.height
    x, y = cv2.initUndistortRectifyMap(intrinsics, entry.distortion, np.eye(3), intrinsics, size, cv2.CV_32FC1)
    stretch = np.concatenate([np.diff(x[::8], axis=1).ravel(), np.diff(y[:, ::8], axis=0).ravel()])
    if not 0.2 < stretch.min() <= stretch.max() < 3:
        raise PanoLessError(
            f"{entry.source}: the lens distortion of {entry.file_path!r} (k1 = {entry.distortion[0]:g}) folds or "
            "tears the image, so the calibration has diverged; solve the cameras again."
        )
    return [cv2.remap(np.ascontiguousarray(i), x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE) for i in images]
