"""The steps that fill a folder with masks. What is slow to import is imported only by a step that runs."""

from pathlib import Path

import cv2
import numpy as np

from ..formats.contact_sheet import TILE, Tile, show_masks, some
from ..formats.errors import PanoLessError
from ..formats.events import Event
from ..formats.images import write_image
from ..formats.photos import read_mask, read_photo
from ..formats.poses import MIN_VIEWS
from ..parallel import each
from .shots import Shot
from .sources import Box
from .steps import Job
from .tracking import rough_masks
from .views import View


def find(views: list[View], box: Box | None, device: str, job: Job) -> None:
    """Rough masks, for the views in which the object is recognised."""
    count = 0
    for view, mask in rough_masks(views, box, device, job.advance):
        write_image(job.folder / view.mask_name, mask)
        count += 1
    if count < MIN_VIEWS:
        raise PanoLessError(
            f"No object was found in more than {count} of the {len(views)} frames, so they share no subject; keep it "
            f"whole and near the middle, or give a box around it with --box. {show_masks(tiles(views, job.folder))}"
        )


def adopt(views: list[View], photos: list[Path], given: list[Path], job: Job) -> None:
    """The user's own masks, as they are. Where the `given` file is the photo itself, its alpha is the mask."""
    for done, (view, path, file) in enumerate(zip(views, photos, given, strict=True), 1):
        photo = read_photo(path)
        mask = photo.alpha if file == path else read_mask(file, view.width, view.height, photo.orientation)
        if mask is None or (file == path and mask.min() > 0.5):
            raise PanoLessError(f"{path} has no mask, unlike other photos; add masks/{path.stem}.png, or use --box.")
        write_image(job.folder / view.mask_name, (255 * mask + 0.5).astype(np.uint8))
        job.advance(done / len(views))


def tighten(shots: list[Shot], rough: Path, job: Job) -> None:
    """Exact masks at the frames' own size, for the shots that show the object."""
    from . import outlines, tightening

    found = tightening.tighten(shots, lambda shot: _read(rough, shot.view), job.advance)

    def save(shot: Shot) -> None:
        write_image(job.folder / shot.view.mask_name, outlines.fill(found[shot], shot.view.width, shot.view.height))

    each(save, found)
    if absent := [shot.view.path.name for shot in shots if shot not in found]:
        job.say(Event("warning", f"Left out {len(absent)} frames that do not show the object, such as {absent[0]!r}."))


def nearest(views: list[View], folder: Path, index: int) -> np.ndarray:
    """The mask of a view, or else of the closest in the sequence that has one."""
    order = sorted(range(len(views)), key=lambda other: abs(other - index))
    return next(mask > 0.5 for other in order if (mask := _read(folder, views[other])) is not None)


def tiles(views: list[View], folder: Path) -> list[Tile]:
    """Some of the views that have a mask in the `folder`, or else some of those that have none."""

    def tile(view: View) -> Tile:
        picture = view.picture(TILE)
        mask = _read(folder, view)
        size = picture.shape[1], picture.shape[0]
        return picture, cv2.resize(np.zeros((1, 1)) if mask is None else mask, size, interpolation=cv2.INTER_AREA) > 0.5

    return each(tile, some([view for view in views if (folder / view.mask_name).is_file()] or views))


def _read(folder: Path, view: View) -> np.ndarray | None:
    path = folder / view.mask_name
    return read_photo(path).colour[..., 0] / np.float32(255) if path.is_file() else None
