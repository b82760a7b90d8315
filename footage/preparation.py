"""A video, bare photos, or posed frames without masks, to a capture that the trainer reads."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from ..formats.contact_sheet import MaskError, showing_masks
from ..formats.poses import MIN_VIEWS, read_poses
from ..formats.transforms import ListedFrame, rigid_pose
from . import masks
from .frames import copy_photos, extract_frames, read_views
from .shots import Shot, pose_file, read_shots
from .sources import Footage
from .steps import Job, Work, fingerprint
from .views import View, check_backdrop_moves

POSE_FILE = "transforms.json"


def make_capture(footage: Footage, colour_space: str | None, work: Work, device: str = "auto") -> list[ListedFrame]:
    """Fill the `work` folder, reusing the steps that it holds already, and return the frames to reconstruct.

    `colour_space` is an OpenColorIO name that overrides the files' own. `device` is where the segmenter runs."""
    photos = footage.photos
    fill = partial(copy_photos, photos) if photos else partial(extract_frames, footage.source)
    files = fingerprint(photos or [footage.source])
    views = read_views(work.step("frames", "images", (files, colour_space), partial(fill, colour_space)))
    if given := footage.masks:
        rough = work.step("masks", "masks", fingerprint(given), partial(masks.adopt, views, photos, given))
    else:
        rough = work.step("masks", "rough", footage.box, partial(_find_masks, views, footage, device))
    with showing_masks(partial(masks.tiles, views, rough)):
        if footage.poses:
            shots = [_listed_shot(view, entry) for view, entry in zip(views, footage.poses, strict=True)]
        else:
            shots = _solved_shots(views, rough, work)
        tighten = partial(masks.tighten, shots, rough)
        # The first revision did not mark lenses as calibrated, and its painted masks are kept under that digest.
        hashed = [replace(shot, is_calibrated=False) for shot in shots] if work.revision == "1" else shots
        exact = rough if given else work.step("outlines", "masks", pose_file(hashed), tighten)
        shots = [shot for shot in shots if (exact / shot.view.mask_name).is_file()]
        if len(shots) < MIN_VIEWS:
            raise MaskError(f"Only {len(shots)} frames show the object's outline; at least {MIN_VIEWS} are needed.")
    path = work.folder / POSE_FILE
    is_edited = work.conclude(POSE_FILE, pose_file(shots))
    return read_poses(path, up="+Z") if is_edited else [shot.listed(path) for shot in shots]


def _listed_shot(view: View, entry: ListedFrame) -> Shot:
    camera = entry.camera((view.width, view.height))
    return Shot(view, camera, entry.distortion, entry.clip_level, entry.is_calibrated)


def _find_masks(views: list[View], footage: Footage, device: str, job: Job) -> None:
    if not footage.poses:
        check_backdrop_moves(views)
    masks.find(views, footage.box, device, job)


def _solved_shots(views: list[View], rough: Path, work: Work) -> list[Shot]:
    """Solved now, or read from the run that solved them."""
    solved: list[Shot] = []

    def solve(job: Job) -> None:
        from .solving import solve_cameras

        shots = solve_cameras(views, partial(masks.nearest, views, rough), job)
        (job.folder / POSE_FILE).write_text(pose_file(shots), encoding="utf-8")
        for shot in shots:
            # Reading orthonormalises a pose. Doing so here gives this run and a resumed one the same digits.
            to_world = rigid_pose(shot.camera.to_world, shot.view.path.name)
            solved.append(replace(shot, camera=replace(shot.camera, to_world=to_world)))

    folder = work.step("poses", "poses", None, solve)
    return solved or read_shots(folder / POSE_FILE, views)
