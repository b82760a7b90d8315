"""A photograph as the trainer holds it: cut down to the object, with its mask, camera and exposure."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ...formats.camera import Camera
from ...formats.colour import CLIPPED_CODE, from_srgb
from ...formats.photos import decoded

DARKER = 0.4  # of the median exposure; below it, a frame is one of the brackets that are there for the highlights


@dataclass(frozen=True, eq=False)
class Backdrop:
    """The surroundings as a frame shows them directly. Its camera is the frame's `backdrop_camera`."""

    colour: np.ndarray  # (h, w, 3), float32: the whole undistorted photograph, in linear light as recorded
    clear: np.ndarray  # (h, w), bool: wholly background, and well away from the object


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
    clip_level: float = np.inf  # of a floating-point `colour`, as in `Photo`
    backdrop: Backdrop | None = None  # unless the background is transparent or one colour
    weight: float = 1.0  # in the map; less for a blurred frame
    crew: np.ndarray | None = None  # whether the photographer stands at each of `model.crew.bearings`
    is_calibrated: bool = False  # its focal length is better known than reflections can tell it

    @property
    def whole_camera(self) -> Camera:
        left, top, width, height = self.window
        return respaced(self.camera, 1 / self.stride).cropped(-left, -top, width, height)

    @property
    def backdrop_camera(self) -> Camera:
        assert self.backdrop
        return self.whole_camera.resized(*self.backdrop.clear.shape[::-1])

    @property
    def ceiling(self) -> float:
        """A linear value this high may have been clipped."""
        return float(from_srgb(np.float32(CLIPPED_CODE))) if self.colour.dtype.kind == "u" else self.clip_level

    @property
    def gain(self) -> float:
        """The exposure, as far as it bears on the pixels' rounding."""
        return float(self.exposure[1]) if np.isfinite(self.ceiling) else 1.0

    def thinned(self, stride: int) -> Frame:
        """Every so-manyth pixel. The insets keep their values."""
        colour, mask, insets = (array[::stride, ::stride].copy() for array in (self.colour, self.mask, self.insets))
        camera = respaced(self.camera, stride)
        return replace(self, camera=camera, colour=colour, mask=mask, insets=insets, stride=self.stride * stride)

    def band(self, rows: slice) -> Frame:
        """Some of its rows, to be measured on their own."""
        colour, mask, insets = (array[rows] for array in (self.colour, self.mask, self.insets))
        camera = self.camera.cropped(0, rows.start, self.camera.width, len(mask))
        return replace(self, camera=camera, colour=colour, mask=mask, insets=insets)

    def linear(self, pixels: np.ndarray | None = None) -> np.ndarray:
        """Linear light as recorded, (H, W, 3), or (N, 3) at flat pixel indices."""
        return decoded(self.colour if pixels is None else self.colour.reshape(-1, 3)[pixels])


def respaced(camera: Camera, stride: float) -> Camera:
    """For pixels that lie `stride` times as far apart, with the first one in its place."""
    focal, centre = np.divide(camera.focal, stride), np.subtract(camera.centre, 0.5) / stride + 0.5
    width, height = (math.ceil(side / stride) for side in (camera.width, camera.height))
    return replace(camera, width=width, height=height, focal=tuple(focal.tolist()), centre=tuple(centre.tolist()))


def stride_for(frames: list[Frame], pixels: float) -> int:
    """The least stride that leaves at most so many of the object's pixels."""
    return int(np.ceil(np.sqrt(sum(np.count_nonzero(frame.insets) for frame in frames) / pixels + 1e-9)))


def pixel_span(frames: list[Frame]) -> float:
    """How wide the usual pixel is at the origin."""
    return float(np.median([np.linalg.norm(frame.camera.position) / frame.camera.focal[0] for frame in frames]))


def well_lit(exposures: Sequence[float] | np.ndarray) -> np.ndarray:
    """Which of the frames' exposures are the usual one, or brighter."""
    return np.greater(exposures, DARKER * np.median(exposures))
