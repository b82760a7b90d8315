"""A video, bare photos, or posed frames without masks, to a capture that the trainer reads."""

from functools import partial
from pathlib import Path

from ..formats.transforms import ListedFrame
from ..trainer.capture.loading import CALIBRATED_KEY
from ..trainer.capture.overlay import showing_masks
from . import masks
from .frames import copy_photos, extract_frames, read_views
from .shots import Shot, pose_file, read_shots
from .sources import Footage
from .steps import Job, Work, fingerprint
from .views import View, check_backdrop_moves

POSE_FILE = "transforms.json"


def make_capture(footage: Footage, colour_space: str | None, work: Work, device: str = "auto") -> Path:
    """Fill the `work` folder, reusing the steps that it holds already, and return the pose file to reconstruct.

    `colour_space` is an OpenColorIO name that overrides the files' own. `device` is where the segmenter runs."""
    photos, given = footage.photos, footage.masks
    fill = partial(copy_photos, photos) if photos else partial(extract_frames, footage.source)
    files = fingerprint(photos or [footage.source])
    views = read_views(work.step("frames", "images", (files, colour_space), partial(fill, colour_space)))
    if given:
        rough = work.step("masks", "masks", fingerprint(given), partial(masks.adopt, views, photos, given))
    else:
        rough = work.step("masks", "rough", footage.box, partial(_find_masks, views, footage, device))
    with showing_masks(partial(masks.tiles, views, rough)):
        if footage.poses:
            shots = [_listed_shot(view, entry) for view, entry in zip(views, footage.poses, strict=True)]
        else:
            shots = read_shots(work.step("poses", "poses", None, partial(_solve, views, rough)) / POSE_FILE, views)
        tighten = partial(masks.tighten, shots, rough)
        exact = rough if given else work.step("outlines", "masks", pose_file(shots), tighten)
    return work.conclude(POSE_FILE, pose_file([shot for shot in shots if (exact / shot.view.mask_name).is_file()]))


def _listed_shot(view: View, entry: ListedFrame) -> Shot:
    camera = entry.camera((view.width, view.height))
    return Shot(view, camera, entry.distortion, entry.clip_level, entry.lens.get(CALIBRATED_KEY) is True)


def _find_masks(views: list[View], footage: Footage, device: str, job: Job) -> None:
    if not footage.poses:
        check_backdrop_moves(views)
    masks.find(views, footage.box, device, job)


def _solve(views: list[View], rough: Path, job: Job) -> None:
    from .solving import solve_cameras

    shots = solve_cameras(views, partial(masks.nearest, views, rough), job)
    (job.folder / POSE_FILE).write_text(pose_file(shots), encoding="utf-8")
