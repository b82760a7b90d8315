"""Masks' outlines drawn over their frames, for a user to check, and whether they follow anything there."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import compress

import cv2
import numpy as np

from ...formats.colour import to_bytes
from ...formats.errors import PanoLessError
from ...formats.images import encode
from .frame import Frame, well_lit

TILE = 256  # pixels across a frame on the sheet
ROWS, COLUMNS = 2, 4
SURROUNDINGS = 1.6  # a tile's side over the mask's; enough to show a part that the mask lacks
COLOUR = (255, 0, 255)  # which few scenes have
NEAR = 2  # pixels of a tile from the outline, within which its edge lies
BEYOND = (4, 9)  # pixels outside the outline, where the backdrop is sampled
PATCH = 4.0  # pixels over which the two are compared
EDGE = 1.5  # times the backdrop's contrast
NOISE = 1.0  # 8-bit codes per pixel; a gentler slope is no edge

Tile = tuple[np.ndarray, np.ndarray]  # an 8-bit sRGB picture, and its boolean mask


class MaskError(PanoLessError):
    """A failure that wrong masks may have caused."""


@contextmanager
def showing_masks(tiles: Callable[[], list[Tile]]) -> Iterator[None]:
    """Adds a contact sheet to such a failure."""
    try:
        yield
    except MaskError as error:
        raise PanoLessError(f"{error} {show_masks(tiles())}") from error


def show_masks(tiles: list[Tile]) -> str:
    """Save a contact sheet, and say where. A failed run has no folder of its own, so it is a temporary file."""
    with tempfile.NamedTemporaryFile(prefix="panoless-masks-", suffix=".jpg", delete=False) as file:
        file.write(encode(contact_sheet(tiles), ".jpg"))
    return f"The outlines are drawn in {file.name}"


def contact_sheet(tiles: list[Tile]) -> np.ndarray:
    """8-bit sRGB."""
    sheet = np.zeros((-(-len(tiles) // COLUMNS) * TILE, COLUMNS * TILE, 3), np.uint8)
    for index, (picture, mask) in enumerate(tiles):
        row, column = divmod(index, COLUMNS)
        outlines, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
        drawn = cv2.drawContours(picture.copy(), outlines, -1, COLOUR, 2)
        sheet[row * TILE :, column * TILE :][: len(mask), : mask.shape[1]] = drawn
    return sheet


def some[T](items: Sequence[T]) -> list[T]:
    """As many as a sheet holds, evenly spread."""
    return [items[index] for index in np.unique(np.linspace(0, len(items) - 1, ROWS * COLUMNS).astype(int))]


def tiles_of(frames: list[Frame]) -> list[Tile]:
    return [_tile(frame) for frame in some(list(compress(frames, well_lit([frame.gain for frame in frames]))))]


def edge_share(frames: list[Frame]) -> float:
    """The share of the masks' outlines that follows an edge in the picture. Without a backdrop, it is all of them."""
    opaque = [frame for frame in frames if frame.backdrop]
    return float(np.median([_edge_share(*tile) for tile in tiles_of(opaque)])) if opaque else 1.0


def _edge_share(picture: np.ndarray, mask: np.ndarray) -> float:
    outwards, inwards = (
        cv2.distanceTransform(one.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_3) for one in (~mask, mask)
    )
    smooth = cv2.GaussianBlur(picture.astype(np.float32), (0, 0), 1)
    slope = np.linalg.norm(np.dstack(np.gradient(smooth, axis=(0, 1))), axis=-1) + NOISE

    def mean(band: np.ndarray) -> np.ndarray:
        total, count = (cv2.GaussianBlur(one.astype(np.float32), (0, 0), PATCH) for one in (slope * band, band))
        return total / (count + 1e-9)

    is_edge = mean(outwards + inwards <= NEAR) > EDGE * mean((outwards > BEYOND[0]) & (outwards < BEYOND[1]))
    outline = mask & (inwards < 1.5)
    return float(is_edge[outline].mean()) if outline.any() else 0.0


def _tile(frame: Frame) -> Tile:
    """The frame's own pixels, set in its coarser backdrop."""
    left, top, width, height = cv2.boundingRect((frame.mask > 127).view(np.uint8))
    scale = TILE / (SURROUNDINGS * max(width, height, 1))
    shift = TILE / 2 - scale * np.array([left + width / 2, top + height / 2])
    lens = np.array([[scale, 0, shift[0]], [0, scale, shift[1]], [0, 0, 1]]) @ frame.camera.intrinsics
    light = np.zeros((TILE, TILE, 3), np.float32)
    mask = np.zeros((TILE, TILE), np.uint8)

    def paste(image: np.ndarray, intrinsics: np.ndarray, onto: np.ndarray, border: int) -> None:
        warp = (lens @ np.linalg.inv(intrinsics))[:2]
        warp[:, 2] += (warp.diagonal() - 1) / 2  # OpenCV's pixel centres are at whole numbers
        smooth = cv2.blur(image, (max(round(1 / warp[0, 0]), 1) | 1,) * 2)
        cv2.warpAffine(smooth, warp, (TILE, TILE), onto, borderMode=border)

    if frame.backdrop:
        whole = frame.whole_camera.resized(*frame.backdrop.clear.shape[::-1])
        paste(frame.backdrop.colour, whole.intrinsics, light, cv2.BORDER_REPLICATE)
    paste(frame.linear().astype(np.float32), frame.camera.intrinsics, light, cv2.BORDER_TRANSPARENT)
    paste(frame.mask, frame.camera.intrinsics, mask, cv2.BORDER_CONSTANT)
    white = max(float(np.quantile(light[mask > 127], 0.8)), 1e-12) if (mask > 127).any() else 1.0
    return to_bytes(light * (1 if 0.05 < white < 2 else 0.6 / white)), mask > 127
