"""A video, bare photos, or posed frames without masks, to a capture that the trainer reads."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from ..formats.axes import USUAL
from ..formats.errors import PanoLessError
from ..formats.events import Event, Listener, ignore
from ..formats.extras import require
from ..formats.poses import MAX_VIEWS, find_poses
from ..formats.spaces import check_space
from ..formats.transforms import ListedFrame
from . import masks
from .frames import copy_photos, extract_frames, read_views
from .shots import Shot, pose_file, read_shots
from .sources import check_enough, has_cutout, is_video, list_photos, own_mask, posed_photos
from .steps import Job, Work, fingerprint
from .tracking import Box
from .views import View, check_movement

POSE_FILE = "transforms.json"
MOST_PHOTOS = 150  # more hardly improve the map, and each takes about a second


def prepare(
    source: Path,
    folder: Path,
    box: Box | None = None,
    colour_space: str | None = None,
    up: str = USUAL,
    listener: Listener = ignore,
) -> Path:
    """Fill the work `folder`, reusing the steps that it holds already, and return the pose file to reconstruct.

    `box` is the object's left, top, right and bottom in the upright first frame, from 0 to 1. `colour_space` is an
    OpenColorIO name that overrides the files' own. `up` applies to poses that come with the source."""
    source, folder = Path(source), Path(folder)
    box = _checked(box)
    photos, listed = _gather(source, up, listener)
    given = [] if box or listed else _given_masks(source, photos)
    require("colmap" if given else "footage")
    if colour_space:
        check_space(colour_space)
    work = Work(folder, listener)
    fill = partial(copy_photos, photos, colour_space) if photos else partial(extract_frames, source, colour_space)
    views = read_views(work.step("frames", "images", (fingerprint(photos or [source]), colour_space), fill))
    if given:
        rough = work.step("masks", "masks", fingerprint(given), partial(masks.adopt, views, photos, given))
    else:
        rough = work.step("masks", "rough", box, partial(_find_masks, views, box, bool(listed)))
    if listed:
        shots = [_listed_shot(view, entry) for view, entry in zip(views, listed, strict=True)]
    else:
        shots = read_shots(work.step("poses", "poses", None, partial(_solve, views, rough)) / POSE_FILE, views)
    if not given:
        work.step("outlines", "masks", pose_file(shots), partial(masks.tighten, shots, rough))
    return work.conclude(POSE_FILE, pose_file([s for s in shots if (folder / "masks" / s.view.mask_name).is_file()]))


def _checked(box: Sequence[float] | None) -> Box | None:
    if box is None:
        return None
    left, top, right, bottom = map(float, box)
    if not (0 <= left < right <= 1 and 0 <= top < bottom <= 1):
        raise PanoLessError(
            f"The box {left:g} {top:g} {right:g} {bottom:g} must be left, top, right and bottom, as shares of the "
            "frame from 0 to 1."
        )
    return left, top, right, bottom


def _gather(source: Path, up: str, listener: Listener) -> tuple[list[Path], list[ListedFrame]]:
    """The photos to use, and their poses if they have any. A video has neither."""
    if is_video(source):
        return [], []
    if find_poses(source):
        listed, photos = map(list, zip(*posed_photos(source, up, listener), strict=True))
        if not np.ptp([entry.to_world[:3, 3] for entry in listed], axis=0).any():
            raise PanoLessError(f"The camera of {source} never moves; it must go around the object.")
    elif source.is_dir():
        listed, photos = [], list_photos(source)
    else:
        raise PanoLessError(f"{source} is neither a video, a folder of photos nor a pose file.")
    check_enough(len(photos), source, "photos")
    if len(photos) > MAX_VIEWS:
        raise PanoLessError(f"{source} has {len(photos)} photos; the limit is {MAX_VIEWS}.")
    if len(photos) <= MOST_PHOTOS:
        return photos, listed
    listener(Event("note", f"Using {MOST_PHOTOS} of the {len(photos)} frames, evenly spread."))
    rng = np.random.default_rng(0)  # a fixed stride could miss every dark bracket
    chosen = [0, *(rng.choice(stretch) for stretch in np.array_split(np.arange(1, len(photos)), MOST_PHOTOS - 1))]
    return [photos[index] for index in chosen], [listed[index] for index in chosen if listed]


def _given_masks(source: Path, photos: list[Path]) -> list[Path]:
    """Each photo's mask file, or the photo itself for its alpha. Empty if they come without masks."""
    files = [own_mask(source, photo) for photo in photos]
    if not any(files) and not (photos and has_cutout(photos[0])):
        return []
    return [file or photo for file, photo in zip(files, photos, strict=True)]


def _listed_shot(view: View, entry: ListedFrame) -> Shot:
    return Shot(view, entry.camera((view.width, view.height)), entry.distortion, entry.clip_level)


def _find_masks(views: list[View], box: Box | None, is_posed: bool, job: Job) -> None:
    if not is_posed:
        check_movement(views)
    masks.find(views, box, job)


def _solve(views: list[View], rough: Path, job: Job) -> None:
    from .solving import solve_cameras

    shots = solve_cameras(views, partial(masks.nearest, views, rough), job)
    (job.folder / POSE_FILE).write_text(pose_file(shots), encoding="utf-8")
