"""Merged views as the trainer's frames, and a camera for each still that went into them."""

from dataclasses import replace

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from ...formats.camera import Camera
from ...formats.errors import PanoLessError
from ...trainer.capture.frame import Backdrop, Frame
from ...trainer.capture.loading import BACKDROP_SIDE, as_backdrop, cut_out
from .brackets import Exposure
from .registration import mapped
from .stills import shrunk
from .views import AROUND, BallView, headings, pixel_grid

MAP_SIZES = (128, 512)  # smallest and largest side of a cube face
TEXELS_PER_RADIUS = 1.2  # that side, over the ball's radius in pixels; a texel is then finer than any pixel's footprint
PIXELS_PER_TEXEL = 1.3  # the radius over that side, to which a frame is enlarged so that every texel has some pixels
SHARP = 1.2  # pixels: the blur of an outline from which the lens, not the pixel, sets the footprint
BACKDROP_MARGIN = 1.08  # radii; nearer the ball, its blur and its shadow show
LEAST_USABLE = 0.1  # share of the ball that its masks must leave
CLIPPED_SHARE = 0.98  # of the merged ceiling; resampling lowers a clipped pixel a little


def map_size(views: list[BallView]) -> int:
    resolved = TEXELS_PER_RADIUS * max(view.ellipse.radius for view in views)
    return int(np.clip(2 ** np.round(np.log2(resolved)), *MAP_SIZES))


def to_frame(view: BallView, usable: np.ndarray, size: int) -> tuple[Frame, float]:
    """For a map of that `size`, from the `usable` pixels; and how many of its pixels the camera blurs into one."""
    factor = int(np.ceil(PIXELS_PER_TEXEL * size / view.ellipse.radius))
    name = view.bracket.reference.still.name
    light = _enlarged(view.ball.light, factor, view.toe)
    mask = np.uint8(255) * (view.ellipse.depths(pixel_grid(*light.shape[:2]) / factor) > 0)
    mask[cv2.resize(usable.view(np.uint8), mask.shape[::-1], interpolation=cv2.INTER_NEAREST) == 0] = 0
    if np.count_nonzero(mask) < LEAST_USABLE * np.pi * (factor * view.ellipse.radius) ** 2:
        raise PanoLessError(
            f"The masks beside {name} leave little of the ball. To drop a photo, take it out of its folder."
        )
    frame = cut_out(name, view.ball_camera.resized(*mask.shape[::-1]), light, mask, np.inf)
    assert frame
    zoom = frame.camera.focal[0] / view.camera.focal[0]
    left, top = np.rint(zoom * np.array(view.camera.centre) - frame.camera.centre).astype(int).tolist()
    window = left, top, round(zoom * view.camera.width), round(zoom * view.camera.height)
    frame = replace(frame, window=window, clip_level=CLIPPED_SHARE * view.ball.ceiling, backdrop=_backdrop(view))
    return frame, factor * max(view.outline.blur / SHARP, 1.0)


def still_cameras(views: list[BallView]) -> list[tuple[str, Camera]]:
    """In the source's order. Each is its position's camera, turned to where that still shows the ball."""

    def turned(view: BallView, exposure: Exposure) -> Camera:
        outline = view.ellipse.points(AROUND)
        rays = view.ball_camera.rays(outline), view.camera.rays(mapped(exposure.to_still, outline))
        return view.camera.posed(Rotation.align_vectors(*rays)[0].as_matrix() @ view.camera.axes, view.camera.position)

    cameras = {exposure.still: turned(view, exposure) for view in views for exposure in view.bracket.exposures}
    return [(still.name, cameras[still]) for still in sorted(cameras, key=lambda still: still.order)]


def _enlarged(light: np.ndarray, factor: int, toe: float) -> np.ndarray:
    """Interpolated by its logarithm, which cannot ring, and scaled so that each pixel keeps its light."""
    if factor == 1:
        return light
    light = light + np.float32(toe)
    smooth = cv2.exp(cv2.resize(cv2.log(light), None, fx=factor, fy=factor, interpolation=cv2.INTER_CUBIC))
    for method in (cv2.INTER_LINEAR, cv2.INTER_NEAREST):
        ratios = light / cv2.resize(smooth, light.shape[1::-1], interpolation=cv2.INTER_AREA)
        smooth *= cv2.resize(ratios, smooth.shape[1::-1], interpolation=method)
    return (smooth - np.float32(toe)).clip(0)


def _backdrop(view: BallView) -> Backdrop | None:
    light = shrunk(view.backdrop.light, BACKDROP_SIDE / max(view.backdrop.light.shape))
    camera = view.camera.resized(light.shape[1], len(light))
    pixels = pixel_grid(camera.height, camera.width)
    clear = cv2.erode((headings(camera, pixels)[1] > BACKDROP_MARGIN).view(np.uint8), np.ones((3, 3), np.uint8))
    return as_backdrop(light, clear > 0)
