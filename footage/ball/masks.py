"""The ball's mask in each still, and what the user has painted out of it: a finger, a stand or a dent."""

from functools import partial
from pathlib import Path

import cv2
import numpy as np

from ...formats.images import write_image
from ...formats.photos import read_mask, read_photo
from ...parallel import each
from ..sources import Footage
from ..steps import Job, Work, fingerprint, retouched
from .brackets import Exposure
from .registration import warped
from .stills import Still
from .views import BallView, pixel_grid

PAINTED = 192  # of 255: coverage that a pixel must have lost, to be left out


def given_mask(footage: Footage, still: Still) -> np.ndarray | None:
    """The coverage that came with a photo."""
    if not footage.masks:
        return None
    file = footage.masks[still.order]
    return read_photo(file).alpha if file == footage.photos[still.order] else read_mask(file, *still.size)


def usable_pixels(views: list[BallView], footage: Footage, work: Work) -> list[np.ndarray]:
    """Write the masks, unless an earlier run did. Gives, in each ball's part, what none of its masks leaves out."""
    inputs = fingerprint(footage.photos or [footage.source]), footage.box
    folder = work.step("outlines", "masks", inputs, partial(_write, views))
    painted = retouched(folder)

    def left_out(view: BallView, exposure: Exposure) -> np.ndarray:
        still = exposure.still
        shape = view.ball.light.shape[:2]
        is_painted = _name(still) in painted
        mask = read_mask(folder / _name(still), *still.size) if is_painted else given_mask(footage, still)
        if mask is None:
            return np.zeros(shape, np.uint8)
        return warped(((1 - mask) * _drawn(view, exposure) > PAINTED).view(np.uint8), exposure.to_still, shape)

    return [~np.any(each(partial(left_out, view), view.bracket.exposures), 0) for view in views]


def _write(views: list[BallView], job: Job) -> None:
    pairs = [(view, exposure) for view in views for exposure in view.bracket.exposures]
    each(lambda pair: write_image(job.folder / _name(pair[1].still), _drawn(*pair)), pairs)


def _drawn(view: BallView, exposure: Exposure) -> np.ndarray:
    """(H, W) uint8 coverage in a still. The distance to the outline is what is resampled, so the edge stays sharp."""
    depths = view.ellipse.depths(pixel_grid(*view.ball.light.shape[:2])) * float(exposure.to_still[0, 0])
    depths = warped((depths + 0.5).astype(np.float32), np.linalg.inv(exposure.to_still), exposure.still.size[::-1])
    return cv2.convertScaleAbs(cv2.threshold(depths, 0, 0, cv2.THRESH_TOZERO, dst=depths)[1], alpha=255)


def _name(still: Still) -> str:
    return f"{Path(still.name).stem}.png"
