"""Frames as the tiles of a contact sheet."""

from itertools import compress

import cv2
import numpy as np

from ...formats.colour import to_bytes
from ...formats.contact_sheet import TILE, Tile, some
from .frame import Frame, well_lit

SURROUNDINGS = 1.6  # a tile's side over the mask's; enough to show a part that the mask lacks


def tiles_of(frames: list[Frame]) -> list[Tile]:
    return [_tile(frame) for frame in some(list(compress(frames, well_lit([frame.gain for frame in frames]))))]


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
