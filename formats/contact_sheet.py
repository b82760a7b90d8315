"""Masks' outlines drawn over their pictures, for a user to check, and whether they follow anything there."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import cv2
import numpy as np

from .errors import PanoLessError
from .images import encode

TILE = 256  # pixels across a frame on the sheet
ROWS, COLUMNS = 2, 4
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


def edge_share(picture: np.ndarray, mask: np.ndarray) -> float:
    """The share of a tile's outline that follows an edge in its picture."""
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
