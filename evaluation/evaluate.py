"""Scores a result against a dataset."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ..formats.colour import to_bytes
from ..formats.errors import PanoLessError
from ..formats.events import Event, Listener, ignore
from ..formats.sphere import solid_angles
from ..formats.transforms import ListedFrame
from . import metrics
from .alignment import aligned, paired_poses
from .entries import Entry, Viewer, read_entry, stem_of
from .files import displayed, read_view, resampled
from .metrics import Figures, Perceptual
from .protocol import BACKGROUNDS, DEFAULT_MAP_HEIGHT, FORMAT_VERSION, Protocol
from .truth import Truth, read_truth

WHOLLY_COVERED = 0.99  # alpha; on the outline a true normal is a blend with the background
MASK_THRESHOLD = 0.5  # visibility above which a texel is seen or trusted, as the result format defines it
OTHER_FRAME = 10.0  # degrees: cameras that differ by more were not refined from the dataset's
OTHER_PLACE = 0.05  # the same for their positions, as a share of the path's extent
OTHER_CAMERAS = "The result's cameras are not the dataset's: it is of another capture or world frame."

Scores = dict[str, Any]


@dataclass(frozen=True)
class ComparedView:
    """One test view. A part is None where either side lacks it."""

    image: np.ndarray | None  # (H, W, 3), 8-bit
    true_image: np.ndarray
    inside: np.ndarray  # (H, W): wholly on the object
    angles: np.ndarray | None  # (H, W), degrees between the normals; NaN off the object


def evaluate(result: Path, dataset: Path, protocol: Protocol | None = None, listener: Listener = ignore) -> Scores:
    """Score a result folder, another method's folder or a map's file against a dataset. Nothing is written."""
    protocol = protocol or Protocol()
    truth = read_truth(Path(dataset), protocol.true_map, protocol.test_views)
    entry = read_entry(Path(result), truth.tests, protocol.views, protocol.device)
    if truth.environment is None:
        listener(Event("note", f"{dataset} has no true map, so no map is scored; --true-map names one."))
    scores = score(entry, truth, protocol, listener)
    if not scores.keys() & {"map", "views", "normals"}:
        raise PanoLessError(f"{result} and {dataset} have no map, views or normals in common.")
    return scores


def score(entry: Entry, truth: Truth, protocol: Protocol, listener: Listener = ignore) -> Scores:
    perceptual = _perceptual(protocol.device, listener) if protocol.lpips else None
    used: dict[str, Any] = {"background": protocol.background, "test_views": len(truth.tests) if entry.viewer else 0}
    if protocol.align:
        entry = aligned(entry, truth.training)
        used["aligned"] = True
    groups = {"cameras": _camera_figures(entry.cameras, truth.training, listener)}
    if entry.environment is not None and truth.environment is not None:
        height = used["map_height"] = protocol.map_height or min(len(truth.environment), DEFAULT_MAP_HEIGHT)
        if height < metrics.SMALLEST_SIDE:
            raise PanoLessError(f"The true map has {height} rows; scoring needs {metrics.SMALLEST_SIDE}.")
        environment = resampled(entry.environment, height)
        true = resampled(truth.environment, height)
        trusted = mask_of(entry.visibility, height)
        seen = mask_of(truth.visibility, height)
        if protocol.match_gain:
            where = next(mask for mask in (seen, trusted, np.ones(true.shape[:2], bool)) if mask is not None)
            gain = metrics.matching_gain(environment, true, where)
            environment = environment * gain
            used["gain"] = gain.tolist()
        groups |= _map_figures(environment, true, trusted, seen, perceptual)
    if entry.viewer:
        groups |= _view_figures(entry.viewer, truth.tests, BACKGROUNDS[protocol.background], perceptual, listener)
    return {"format_version": FORMAT_VERSION, "protocol": used} | {name: one for name, one in groups.items() if one}


def mask_of(visibility: np.ndarray | None, height: int) -> np.ndarray | None:
    return None if visibility is None else resampled(visibility, height)[..., 0] > MASK_THRESHOLD


def compare_view(viewer: Viewer, frame: ListedFrame, background: float) -> ComparedView:
    path = frame.source.parent / frame.file_path
    true = read_view(path)
    if not true.photo:
        raise PanoLessError(f"{frame.source} lists {frame.file_path!r}, which does not exist.")
    height, width = true.photo.colour.shape[:2]
    if min(height, width) < metrics.SMALLEST_SIDE:
        raise PanoLessError(f"{path} is {width} x {height}; scoring needs {metrics.SMALLEST_SIDE} pixels a side.")
    view = viewer(stem_of(frame), frame.camera((width, height)))
    for array in (view.photo.colour if view.photo else None, view.normals, true.normals):
        if array is not None and array.shape[:2] != (height, width):
            found = f"{array.shape[1]} x {len(array)}"
            raise PanoLessError(f"{path} is {width} x {height}, but a view or normals for it are {found}.")
    inside = np.ones((height, width), bool) if true.photo.alpha is None else true.photo.alpha >= WHOLLY_COVERED
    angles = None
    if view.normals is not None and true.normals is not None:
        known = inside & true.normals.any(-1)
        angles = np.full((height, width), np.nan, np.float32)
        angles[known] = metrics.angles_between(view.normals[known], true.normals[known])
    image = displayed(view.photo, background) if view.photo else None
    return ComparedView(image, displayed(true.photo, background), inside, angles)


def _perceptual(device: str, listener: Listener) -> Perceptual:
    from ..trainer.raster.device import choose_device
    from .perceptual import load_weights, lpips

    listener(Event("note", "Loading VGG16 for LPIPS. The first use downloads 530 MB."))
    load_weights()
    return partial(lpips, device=choose_device(device, lambda _: None))


def _map_figures(
    environment: np.ndarray,
    true: np.ndarray,
    trusted: np.ndarray | None,
    seen: np.ndarray | None,
    perceptual: Perceptual | None,
) -> dict[str, Figures]:
    shown = (to_bytes(environment), to_bytes(true))
    areas = solid_angles(len(true))
    groups = {"map": metrics.image_figures(*shown, None, perceptual)}
    groups["lighting"] = metrics.lighting_figures(environment, true, np.ones(areas.shape, bool))
    if seen is not None and seen.any():
        groups["map_seen"] = metrics.image_figures(*shown, areas * seen, perceptual)
        groups["lighting_seen"] = metrics.lighting_figures(environment, true, seen)
    if trusted is not None and trusted.any():
        groups["map_trusted"] = metrics.image_figures(*shown, areas * trusted)
    return groups | {"visibility": metrics.mask_figures(trusted, seen)}


def _view_figures(
    viewer: Viewer, tests: list[ListedFrame], background: float, perceptual: Perceptual | None, listener: Listener
) -> dict[str, Figures]:
    """Image figures are means over the views; the normals' are over all their pixels together."""
    per_view = defaultdict[str, list[Figures]](list)
    angles = [np.empty(0, np.float32)]
    for done, frame in enumerate(tests):
        listener(Event("progress", "views", done / len(tests)))
        view = compare_view(viewer, frame, background)
        if view.image is not None:
            per_view["views"].append(metrics.image_figures(view.image, view.true_image, None, perceptual))
            if view.inside.any() and not view.inside.all():
                per_view["views_object"].append(metrics.image_figures(view.image, view.true_image, view.inside))
        if view.angles is not None:
            angles.append(view.angles[~np.isnan(view.angles)])
    groups = {
        group: {name: float(np.mean([row[name] for row in rows if name in row])) for name in rows[0]}
        for group, rows in per_view.items()
    }
    pooled = np.concatenate(angles)
    return groups | {"normals": metrics.normal_figures(pooled) if len(pooled) else {}}


def _camera_figures(refined: list[ListedFrame], true: list[ListedFrame], listener: Listener) -> Figures:
    if not refined or not true or len({stem_of(frame) for frame in true}) < len(true):  # they are matched by name
        return {}
    found, known = paired_poses(refined, true).swapaxes(0, 1)
    if not len(found):
        listener(Event("warning", OTHER_CAMERAS))
        return {}
    degrees = float(np.degrees(Rotation.from_matrix(known[:, :3, :3].mT @ found[:, :3, :3]).magnitude().mean()))
    positions = known[:, :3, 3]
    shift = np.linalg.norm(found[:, :3, 3] - positions, axis=1).mean()
    if degrees > OTHER_FRAME or shift > OTHER_PLACE * np.linalg.norm(np.ptp(positions, axis=0)):
        listener(Event("warning", f"{OTHER_CAMERAS} If it was made without poses, add --align."))
    return {"rotation_degrees": degrees}
