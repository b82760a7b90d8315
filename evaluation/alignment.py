"""A result whose cameras were solved from the pictures, moved into the dataset's world frame."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from ..formats.camera import Camera
from ..formats.errors import PanoLessError
from ..formats.sphere import equirect_directions, equirect_position
from ..formats.transforms import ListedFrame
from .entries import Entry, Viewer, stem_of
from .files import View


@dataclass(frozen=True)
class Similarity:
    """Takes a point x to scale * rotation @ x + shift."""

    rotation: np.ndarray
    scale: float
    shift: np.ndarray

    @classmethod
    def between(cls, poses: np.ndarray, targets: np.ndarray) -> Similarity:
        """From (n, 4, 4) poses to others. Orientations give the rotation, which positions along a line would not."""
        rotation = Rotation.from_matrix(targets[:, :3, :3] @ poses[:, :3, :3].mT).mean().as_matrix()
        points = poses[:, :3, 3] @ rotation.T
        goals = targets[:, :3, 3]
        offsets = points - points.mean(0)
        covariance = float(np.sum(offsets * (goals - goals.mean(0))))
        if covariance <= 0:
            raise PanoLessError("The result's cameras do not move as the dataset's do, so it cannot be aligned.")
        scale = covariance / float(np.sum(offsets**2))
        return cls(rotation, scale, goals.mean(0) - scale * points.mean(0))

    def inverse(self) -> Similarity:
        return Similarity(self.rotation.T, 1 / self.scale, -self.rotation.T @ self.shift / self.scale)

    def moved(self, pose: np.ndarray) -> np.ndarray:
        moved = np.eye(4)
        moved[:3, :3] = self.rotation @ pose[:3, :3]
        moved[:3, 3] = self.scale * self.rotation @ pose[:3, 3] + self.shift
        return moved


def paired_poses(found: list[ListedFrame], true: list[ListedFrame]) -> np.ndarray:
    """(n, 2, 4, 4): the found and the true pose of each frame that both name. Empty if true names repeat."""
    poses = {stem_of(frame): frame.to_world for frame in true}
    shared = [frame for frame in found if stem_of(frame) in poses] if len(poses) == len(true) else []
    return np.array([(frame.to_world, poses[stem_of(frame)]) for frame in shared]).reshape(-1, 2, 4, 4)


def aligned(entry: Entry, true: list[ListedFrame]) -> Entry:
    """The entry under the similarity transform that best takes its cameras to the `true` ones."""
    pairs = paired_poses(entry.cameras, true)
    if len(pairs) < 2:
        raise PanoLessError("Aligning needs a PanoLess result whose cameras are named after the dataset's frames.")
    similarity = Similarity.between(pairs[:, 0], pairs[:, 1])
    environment, visibility = (_turned(image, similarity.rotation) for image in (entry.environment, entry.visibility))
    cameras = [replace(frame, to_world=similarity.moved(frame.to_world)) for frame in entry.cameras]
    return Entry(environment, visibility, entry.viewer and _moved_viewer(entry.viewer, similarity), cameras)


def _turned(image: np.ndarray | None, rotation: np.ndarray) -> np.ndarray | None:
    if image is None:
        return None
    sources = equirect_directions(len(image)) @ rotation
    rows, columns = np.array(equirect_position(sources, len(image)), np.float32) - 0.5
    return cv2.remap(image, columns, rows.clip(0, len(image) - 1), cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)


def _moved_viewer(viewer: Viewer, similarity: Similarity) -> Viewer:
    def view(stem: str, camera: Camera) -> View:
        seen = viewer(stem, replace(camera, to_world=similarity.inverse().moved(camera.to_world)))
        return seen if seen.normals is None else replace(seen, normals=seen.normals @ similarity.rotation.T)

    return view
