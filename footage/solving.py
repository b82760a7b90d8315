"""Cameras from the backdrop, by COLMAP, in an upright world."""

import copy
import shutil
import tempfile
import zlib  # noqa: F401  (if pycolmap is loaded first, zlib hangs and Numba aborts)
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pycolmap

from ..formats.camera import Camera
from ..formats.contact_sheet import MaskError
from ..formats.errors import PanoLessError
from ..formats.events import Event
from ..formats.poses import MIN_VIEWS, upright
from ..formats.sphere import nearest_point
from ..parallel import each
from .matching import is_turned, match_backdrop
from .shots import Shot
from .steps import Job
from .views import View

INITIAL_ANGLES = (8.0, 3.0)  # degrees of parallax in the first pair; COLMAP's 16 is more than a far backdrop gives
# Factors on the first guess at the focal length. If that is too short, a walk past a flat wall looks like a turn on the
# spot, and gives a model that is degrees off and fits only a little worse.
INITIAL_ZOOMS = (1.0, 1.6)
FEWEST_POINTS = 50  # in a model's first pair, and in all of it
ENOUGH = 0.8  # share of the views in one model at which no other initialisation is tried
STILL = 2.0  # pixels; a backdrop that moves by less between all matched views was filmed from a tripod
OUTLIER = 0.5  # pixels of reprojection error at which a feature's weight is halved
DISTORTION_EVIDENCE = 0.95  # of the error without distortion; freeing it for less costs percents of focal length
FIELDS_OF_VIEW = np.radians([3, 140])  # beyond these, a solved lens has diverged
DECIMALS = 6  # kept of a pose or a lens; beyond them, the final threaded adjustment differs from run to run
MATCHING_SHARE = 0.7  # of the step's time
POLISH_ITERATIONS = 40  # at most, of the final bundle adjustment
POLISH_TOLERANCE = 1e-7  # relative change of its cost at which it stops; the focal length converges slowly
SCRATCH_MEGABYTES = 5  # for each view: over twice what its picture, features and matches usually take
MAPPING = {  # a fraction of COLMAP's usual adjusting along the way, since the model is polished at the end
    "random_seed": 0,
    "num_threads": 1,  # threads sum in any order, and incremental mapping amplifies the rounding into other cameras
    "extract_colors": False,
    "min_model_size": MIN_VIEWS,
    "ba_refine_extra_params": False,
    "ba_global_frames_ratio": 1.4,
    "ba_global_points_ratio": 1.4,
    "ba_global_max_refinements": 2,
    "ba_global_max_num_iterations": 30,
    "ba_global_function_tolerance": 1e-5,
    "ba_local_max_refinements": 1,
    "ba_local_max_num_iterations": 10,
    "ba_local_function_tolerance": 1e-4,
}


def solve_cameras(views: list[View], masks: Callable[[int], np.ndarray], job: Job) -> list[Shot]:
    """The views that could be placed. `masks` gives the object in the view of an index."""
    pycolmap.logging.minloglevel = int(pycolmap.logging.Level.FATAL)
    _check_room(job.folder, len(views))
    with tempfile.TemporaryDirectory(dir=job.folder) as scratch:
        database = match_backdrop(views, masks, Path(scratch), lambda share: job.advance(MATCHING_SHARE * share))
        _check_movement(database)
        model = _largest(_models(database, len(views)), len(views), job)
    shots = _shots(_polished(model), views)
    if lost := [view.path.name for view in views if view not in {shot.view for shot in shots}]:
        cause = "show too little of the backdrop to be placed"
        job.say(Event("warning", f"Left out {len(lost)} frames that {cause}, such as {lost[0]!r}."))
    return _in_upright_world(shots)


def _in_upright_world(shots: list[Shot]) -> list[Shot]:
    """In a world with Z up, whose origin is where the cameras look, and from which they are 1 away, towards +X."""
    poses = np.array([shot.camera.to_world for shot in shots])
    poses[:, :3] = upright(poses) @ poses[:, :3]
    backs = poses[:, :3, 2]
    poses[:, :3, 3] -= nearest_point(poses[:, :3, 3], backs)
    poses[:, :3, 3] /= np.linalg.norm(poses[:, :3, 3], axis=1).mean()
    heading = np.arctan2(backs[:, 1].sum(), backs[:, 0].sum())
    cosine, sine = np.cos(heading), np.sin(heading)
    poses[:, :2] = np.array([[cosine, sine], [-sine, cosine]]) @ poses[:, :2]
    return [replace(shot, camera=replace(shot.camera, to_world=pose)) for shot, pose in zip(shots, poses, strict=True)]


def _check_room(folder: Path, count: int) -> None:
    """COLMAP aborts the whole process if the disk fills while it writes."""
    if shutil.disk_usage(folder).free < SCRATCH_MEGABYTES * count * 1e6:
        raise OSError(f"the disk is nearly full, and {SCRATCH_MEGABYTES * count} MB must be free")


def _check_movement(database: Path) -> None:
    with pycolmap.Database.open(database) as opened:
        places = {image.image_id: opened.read_keypoints(image.image_id)[:, :2] for image in opened.read_all_images()}
        shifts = []
        for pair, geometry in zip(*opened.read_two_view_geometries(), strict=True):
            one, other = pycolmap.pair_id_to_image_pair(pair)
            if len(matches := geometry.inlier_matches):
                shifts.append(np.median(np.hypot(*(places[one][matches[:, 0]] - places[other][matches[:, 1]]).T)))
    if not shifts:
        raise MaskError(
            "The frames share no backdrop from which to find the camera; film one subject, with detail behind it that "
            "the masks leave free."
        )
    if max(shifts) < STILL:
        raise PanoLessError("The camera never moves; leave the object still, and walk around it.")


def _models(database: Path, count: int) -> list[pycolmap.Reconstruction]:
    """The models of the initialisation that fits best, largest first."""
    best: list[pycolmap.Reconstruction] = []
    for angle in INITIAL_ANGLES:
        best = max(best, *each(partial(_attempt, database, angle), INITIAL_ZOOMS), key=_support)
        if best and best[0].num_reg_images() >= ENOUGH * count:
            break
    return best


def _attempt(original: Path, angle: float, zoom: float) -> list[pycolmap.Reconstruction]:
    """On a copy of the database, so that attempts can run side by side."""
    database = Path(shutil.copyfile(original, original.with_name(f"zoom {zoom}.db")))
    with pycolmap.Database.open(database) as opened:
        for lens in opened.read_all_cameras():
            lens.focal_length *= zoom
            opened.update_camera(lens)
    initial = {"init_min_tri_angle": angle, "init_min_num_inliers": FEWEST_POINTS}
    options = pycolmap.IncrementalPipelineOptions(MAPPING | {"mapper": initial})
    found = pycolmap.incremental_mapping(database, database.parent / "images", database.with_suffix(""), options)
    return sorted(filter(_is_sound, found.values()), key=lambda model: -model.num_reg_images())


def _support(models: list[pycolmap.Reconstruction]) -> float:
    """The features that the largest explains, each counted by how closely."""
    points = models[0].points3D.values() if models else ()
    return sum(point.track.length() / (1 + (point.error / OUTLIER) ** 2) for point in points)


def _is_sound(model: pycolmap.Reconstruction) -> bool:
    angles = [2 * np.arctan(camera.width / 2 / camera.focal_length) for camera in model.cameras.values()]
    is_lens_sound = FIELDS_OF_VIEW[0] < min(angles) <= max(angles) < FIELDS_OF_VIEW[1]
    return is_lens_sound and model.num_reg_images() >= MIN_VIEWS and model.num_points3D() >= FEWEST_POINTS


def _largest(models: list[pycolmap.Reconstruction], count: int, job: Job) -> pycolmap.Reconstruction:
    if not models:
        raise MaskError(
            f"The camera could not be found in {MIN_VIEWS} of the {count} frames; walk around the object rather than "
            "turning on the spot, and keep nearby things with detail in the picture and outside the masks."
        )
    if len(models) > 1:
        sizes = ", ".join(str(model.num_reg_images()) for model in models)
        job.say(Event("note", f"The frames fall into separate groups of {sizes}; took the largest."))
    return models[0]


def _polished(model: pycolmap.Reconstruction) -> pycolmap.Reconstruction:
    """As a pinhole, which is what a phone corrects its pictures to, unless distortion fits clearly better."""
    pinhole = _adjusted(model, distorts=False)
    distorted = _adjusted(pinhole, distorts=True)
    errors = [candidate.compute_mean_reprojection_error() for candidate in (pinhole, distorted)]
    return distorted if errors[1] < DISTORTION_EVIDENCE * errors[0] else pinhole


def _adjusted(model: pycolmap.Reconstruction, distorts: bool) -> pycolmap.Reconstruction:
    """Not by `pycolmap.bundle_adjustment`, which turns COLMAP's log back on."""
    model = copy.deepcopy(model)
    options = pycolmap.BundleAdjustmentOptions(refine_extra_params=distorts)
    options.ceres.loss_function_type = pycolmap.LossFunctionType.CAUCHY
    options.ceres.loss_function_scale = OUTLIER
    options.ceres.solver_options.max_num_iterations = POLISH_ITERATIONS
    options.ceres.solver_options.function_tolerance = POLISH_TOLERANCE
    config = pycolmap.BundleAdjustmentConfig()
    for image_id in model.reg_image_ids():
        config.add_image(image_id)
    config.fix_gauge(pycolmap.BundleAdjustmentGauge.TWO_CAMS_FROM_WORLD)
    pycolmap.create_default_bundle_adjuster(options, config, model).solve()
    model.update_point_3d_errors()
    return model


def _shots(model: pycolmap.Reconstruction, views: list[View]) -> list[Shot]:
    images = sorted((image for image in model.images.values() if image.has_pose), key=lambda image: image.name)
    return [_shot(views[int(Path(image.name).stem)], image) for image in images]


def _shot(view: View, image: pycolmap.Image) -> Shot:
    assert image.camera
    focal, _, _, k1 = image.camera.params.round(DECIMALS).tolist()
    right, down, forward, position = image.cam_from_world().inverse().matrix().round(DECIMALS).T
    size = image.camera.width, image.camera.height
    if is_turned(view):
        right, down = -down, right
        size = size[::-1]
    camera = Camera(np.eye(4), *size, (focal, focal), (size[0] / 2, size[1] / 2))
    camera = camera.posed(np.column_stack([right, down, forward]), position).resized(view.width, view.height)
    return Shot(view, camera, np.array([k1, 0, 0, 0, 0]), is_calibrated=True)
