"""Partial Shiny Blender (the paper's supplement S2): a full orbit, cut to one hemisphere and split again."""

import shutil
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path

import numpy as np

from ..formats import dataset as names
from ..formats.errors import PanoLessError
from ..formats.events import Event, Listener, ignore
from ..formats.folders import staged_folder
from ..formats.inputs import listed_files
from ..formats.paths import SUFFIXES, find_image, find_mask
from ..formats.places import holds, resolved
from ..formats.sphere import nearest_point, unit
from ..formats.transforms import ListedFrame, read_transforms
from .listings import relisted, write_listing

POSE_FILES = ("transforms_train.json", "transforms_val.json", "transforms_test.json", "transforms.json")
TRUE_MAPS = (names.TRUE_ENVIRONMENT, names.TRUE_CUBEMAP)  # the true visibility does not hold for a new split
LONGEST_STEP = np.radians(25)  # consecutive cameras that are farther apart do not form a path
LEAST_HORIZONTAL = 0.2  # sine of the angle from the vertical; nearer the zenith, a camera's azimuth is unreliable


@dataclass(frozen=True)
class Cut:
    toward: tuple[float, float, float] | None = None  # from the object to the middle of what is kept
    angle: float = 90.0  # degrees from there
    train_share: float = 0.4
    seed: int = 0

    def __post_init__(self) -> None:
        if not (0 < self.angle <= 180 and 0 < self.train_share < 1 and self.seed >= 0):
            raise PanoLessError("The angle must be in (0, 180], the training share in (0, 1), and the seed 0 or more.")
        if self.toward and not 0 < np.abs(self.toward).sum() < np.inf:
            raise PanoLessError("The direction to keep must be finite and not zero.")


def cut_dataset(source: Path, output: Path, cut: Cut | None = None, listener: Listener = ignore) -> None:
    """Pool every split of `source`, and copy the frames on one side into a new dataset."""
    cut = cut or Cut()
    source = Path(source)
    output = Path(output)
    if holds(resolved(output), source):
        raise PanoLessError(f"{output} holds the source; choose another output folder.")
    frames = _pooled(source, listener)
    poses = np.array([frame.to_world for frame in frames.values()])
    directions = unit(poses[:, :3, 3] - nearest_point(poses[:, :3, 3], poses[:, :3, 2]))
    toward = unit(np.array(cut.toward, float)) if cut.toward else _front(directions, poses[:, :3, 0])
    near = directions @ toward >= np.cos(np.radians(cut.angle)) - 1e-9
    kept = [image for image, is_near in zip(frames, near, strict=True) if is_near]
    training = np.random.default_rng(cut.seed).permutation(len(kept)) < round(cut.train_share * len(kept))
    if training.all() or not training.any():
        raise PanoLessError(f"Only {len(kept)} of {len(frames)} cameras are on that side, too few to split.")
    owners = {image.with_suffix("") for image in frames}
    listing = cache(lambda folder: sorted(folder.iterdir()))
    companions = {image: _companions(image, listing(image.parent), owners) for image in kept}
    maps = [source / name for name in TRUE_MAPS if (source / name).is_file()]
    inputs = chain(listed_files(frames.values()), maps, *companions.values())
    with staged_folder(output, "partial dataset", inputs) as folder:
        entries: dict[str, list[dict]] = {"train": [], "test": []}
        for done, (image, trains) in enumerate(zip(kept, training, strict=True)):
            listener(Event("progress", "copy", done / len(kept)))
            split = "train" if trains else "test"
            stem = f"./{split}/r_{len(entries[split])}"
            entries[split].append(_copy(frames[image], image, companions[image], folder, stem))
        for split, listed in entries.items():
            write_listing(folder / f"transforms_{split}.json", listed)
        for path in maps:
            _copy_file(path, folder / path.relative_to(source))
    axis = " ".join(f"{part:.3f}" for part in toward)
    counts = f"{training.sum()} train, {(~training).sum()} test"
    listener(Event("note", f"Kept {len(kept)} of {len(frames)} views within {cut.angle:g} deg of {axis}: {counts}."))


def _pooled(source: Path, listener: Listener) -> dict[Path, ListedFrame]:
    """The frames of all splits, keyed by image, so that an image that is listed twice counts once."""
    listed = [frame for name in POSE_FILES if (source / name).is_file() for frame in read_transforms(source / name)]
    if not listed:
        raise PanoLessError(f"{source} is not a folder with transforms_train.json or transforms.json.")
    found = [(find_image(source / frame.file_path), frame) for frame in listed]
    missing = [frame.file_path for image, frame in found if not image]
    if len(missing) == len(listed):
        raise PanoLessError(f"{source} has none of the frames that it lists, such as {missing[0]!r}.")
    if missing:
        listener(
            Event("warning", f"Skipped {len(missing)} frames that are listed but missing, such as {missing[0]!r}.")
        )
    frames = {image.parent.resolve() / image.name: frame for image, frame in found if image}
    for image in frames:  # copy only images: an untrusted pose file could list any of the user's files
        if image.suffix.lower() not in SUFFIXES:
            raise PanoLessError(f"{source} lists {image}, which is not an image.")
    return frames


def _front(directions: np.ndarray, rights: np.ndarray) -> np.ndarray:
    """The horizontal direction to where the path crosses itself or, if it never does, to its first camera."""
    up = np.linalg.eigh(rights.T @ rights)[1][:, 0]
    candidates = np.vstack([_crossings(directions), directions])
    level = candidates - np.outer(candidates @ up, up)
    return unit(level[(np.linalg.norm(level, axis=1) > LEAST_HORIZONTAL).argmax()])


def _crossings(directions: np.ndarray) -> np.ndarray:
    """Where two segments of the camera path cross, sorted with the most perpendicular crossing first."""
    is_step = (directions[:-1] * directions[1:]).sum(1) > np.cos(LONGEST_STEP)
    starts, ends = directions[:-1][is_step], directions[1:][is_step]
    poles = unit(np.cross(starts, ends))
    straddles = (poles @ starts.T) * (poles @ ends.T) < -1e-12  # steps that only share a camera give zero
    first, second = np.nonzero(straddles & straddles.T & (starts @ starts.T > 0))
    points = np.cross(poles[first], poles[second])  # as long as the sine of the angle between the steps
    points *= np.sign((points * starts[first]).sum(1, keepdims=True))
    return unit(points[np.argsort(-np.linalg.norm(points, axis=1), kind="stable")])


def _companions(image: Path, neighbours: list[Path], owners: set[Path]) -> list[Path]:
    """The files named after a frame, such as r_1.png and r_1_normal.npy, but not after another, as r_1_2.png may be."""

    def owner(path: Path) -> Path | None:
        stem = path.stem
        while stem and path.parent / stem not in owners:
            stem = stem.rpartition("_")[0]
        return path.parent / stem if stem else None

    own = image.with_suffix("")
    return [path for path in neighbours if path.name.startswith(own.name) and owner(path) == own and path.is_file()]


def _copy(frame: ListedFrame, image: Path, companions: list[Path], folder: Path, stem: str) -> dict:
    for path in companions:
        _copy_file(path, folder / (stem + path.name.removeprefix(image.stem)))
    mask = find_mask(frame, image)
    mask_path = None
    if frame.mask_path and not (mask and mask.suffix.lower() in SUFFIXES):
        raise PanoLessError(f"{frame.mask_path!r}, the mask of {frame.file_path!r}, is missing or is not an image.")
    if mask:
        mask_path = f"{stem}_mask{mask.suffix}"
        _copy_file(mask, folder / mask_path)
    suffix = image.suffix if Path(frame.file_path).suffix.lower() in SUFFIXES else ""
    return relisted(frame, file_path=stem + suffix, mask_path=mask_path, source=frame.file_path)


def _copy_file(source: Path, target: Path) -> None:
    target.parent.mkdir(exist_ok=True)
    shutil.copyfile(source, target)
