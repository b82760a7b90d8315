"""The analytic ellipsoid on a round table beside a post, filmed by a camera that may have a phone's faults."""

from dataclasses import dataclass

import cv2
import numpy as np
from analytic import SHAPE, Scene, normalised, pose
from scipy.spatial.transform import Rotation

FLOOR = -np.linalg.norm(SHAPE[2])  # the ellipsoid's lowest point
POST, POST_RADIUS, POST_TOP = np.array([-0.9, 2.3]), 0.5, 0.7


def pattern(points, seed, frequencies):
    rng = np.random.default_rng(seed)
    waves = normalised(rng.normal(size=(12, 3))) * np.geomspace(*frequencies, 12)[:, None]
    return np.exp(0.16 * np.sin(np.float32(points @ waves.T + rng.uniform(0, 6, 12))).sum(-1, keepdims=True))


@dataclass(frozen=True)
class OnSet(Scene):
    size: int = 160
    span: float = 45.0
    distance: float = 4.2
    angle: float = 0.7
    backdrop: str = "world"
    tint: tuple = (0.6, 0.6, 0.6)
    table: float = 5.0  # its radius
    post: bool = False
    vignetting: float = 0.0  # the log gain is this times minus the squared tangent
    shoulder: float = 0.0  # light x is recorded as x / sqrt(1 + shoulder x^2)
    rolling: float = 0.0  # degrees that the camera turns from the top row to the bottom one
    shaken: float = 0.0  # pixels of blur in every third frame

    def reach(self, points, rays):
        """How far each ray goes to the table, and to the post."""
        points = np.broadcast_to(points, rays.shape)
        with np.errstate(divide="ignore", invalid="ignore"):
            down = (FLOOR - points[..., 2]) / rays[..., 2]
            on_table = (down > 0) & (np.linalg.norm((points + down[..., None] * rays)[..., :2], axis=-1) < self.table)
            offset, flat = points[..., :2] - POST, rays[..., :2]
            a, b = (flat**2).sum(-1), (offset * flat).sum(-1)
            across = (-b - np.sqrt(b * b - a * ((offset**2).sum(-1) - POST_RADIUS**2))) / a
            on_post = self.post & (across > 0) & (points[..., 2] + across * rays[..., 2] < POST_TOP)
        return np.where(on_table, down, np.inf), np.where(on_post, across, np.inf)

    def light(self, points, rays):
        table, post = self.reach(points, rays)
        places = points + np.minimum(np.minimum(table, post), 100)[..., None] * rays
        near = np.where((post < table)[..., None], [0.1, 0.15, 0.5], [0.42, 0.3, 0.16]) * pattern(places, 3, (2, 14))
        return np.where(np.isfinite(np.minimum(table, post))[..., None], near, Scene.world(self, rays))

    def world(self, directions):
        return self.light(np.zeros(3), directions)

    def poses(self):
        steps = np.linspace(-1, 1, self.views)
        poses = np.array([pose(self.span * step, 20 + 8 * np.sin(5 * step), self.distance) for step in steps])
        turns = np.random.default_rng(2).uniform(-3, 3, (self.views, 2))
        poses[:, :3, :3] = poses[:, :3, :3] @ Rotation.from_euler("xy", turns, degrees=True).as_matrix()
        return list(poses)

    def trace(self, to_world, fine=2):
        colour, alpha, normals = super().trace(to_world, fine)
        index = np.linalg.norm(np.array(self.poses()) - to_world, axis=(1, 2)).argmin()
        reach = np.tan(self.angle / 2)
        y, x = ((np.indices(alpha.shape) + 0.5) * 2 / self.size - 1) * reach
        if self.rolling:
            spin = np.radians(self.rolling) * normalised(np.random.default_rng(index).normal(size=3)) / (2 * reach)
            rays = np.dstack([x, y, np.ones_like(x)])
            rays += y[..., None] * np.cross(spin, rays)
            places = np.float32((rays[..., :2] / rays[..., 2:] / reach + 1) * self.size / 2 - 0.5)
            colour, alpha = (
                cv2.remap(image, places, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE).clip(0)
                for image in (colour, alpha)
            )
        if self.shaken and index % 3 == 1:
            colour = cv2.GaussianBlur(colour, (0, 0), self.shaken)
        colour = colour * np.exp(-self.vignetting * (x * x + y * y))[..., None]
        return colour / np.sqrt(1 + self.shoulder * colour**2), alpha.clip(0, 1), normals
