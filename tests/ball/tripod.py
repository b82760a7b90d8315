"""Photographs of a steel ball under a real panorama, ray traced in closed form and developed as a camera would."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import OpenEXR
from PIL import ExifTags, Image
from scipy.spatial.transform import Rotation

HDRIS = Path(__file__).parents[2] / "scenes" / "hdri"
CHROME = np.array([3.2 + 3.3j, 3.1 + 3.3j, 2.3 + 3.1j])  # refractive index for red, green and blue
SUN = np.array([0.6, -0.48, 0.64])
SUN_WIDTH = 0.012  # radians


def normalised(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def srgb(linear):
    x = np.clip(linear, 0, 1)
    return np.where(x <= 0.0031308, 12.92 * x, 1.055 * x ** (1 / 2.4) - 0.055)


def conductor(cosines, index=CHROME):
    """Fresnel's equations for a metal, in their complex form."""
    refracted = np.sqrt(index**2 - 1 + cosines**2)
    across = (cosines - refracted) / (cosines + refracted)
    within = (index**2 * cosines - refracted) / (index**2 * cosines + refracted)
    return (np.abs(across) ** 2 + np.abs(within) ** 2) / 2


@cache
def panorama(name):
    path = HDRIS / name
    if path.suffix == ".hdr":
        pixels = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)[..., ::-1]
    else:
        pixels = next(iter(OpenEXR.File(str(path)).channels().values())).pixels[..., :3].astype(np.float32)
    pixels = cv2.GaussianBlur(pixels.clip(0), (0, 0), 0.7)
    return (pixels * (0.2 / np.median(pixels))).clip(0, 60)


def hit_sphere(origins, rays, centre, radius):
    """The distance along each ray, or infinity."""
    offsets = origins - np.float32(centre)
    b = (offsets * rays).sum(-1)
    with np.errstate(invalid="ignore"):
        distances = -b - np.sqrt(b * b - (offsets**2).sum(-1) + radius**2)
    return np.where(distances > 1e-3, distances, np.inf)


@dataclass(frozen=True)
class Shoot:
    """The ball has radius 1 and is at the origin. Angles are in degrees."""

    hdri: str = "courtyard.exr"
    turn: float = 0.0  # of the panorama
    size: tuple = (640, 480)
    focal: float = 700.0  # pixels
    distance: float = 7.0
    positions: tuple = (0.0,)  # azimuths of the tripod
    elevation: float = 0.0
    aim: tuple = (0.0, 0.0, 0.0)  # the camera is tilted, panned and rolled off the ball
    stops: tuple = (0.0,)
    listed_stops: tuple | None = None  # what EXIF says, if it is wrong
    exif: bool = True
    shake: float = 0.0  # of the camera between exposures
    phone: bool = False  # an S-curve, and sharpening
    noise: float = 1.0  # 8-bit codes
    sun: float = 0.0  # peak radiance
    room: float = 0.0  # the radius of a dome that carries the panorama; 0 leaves it infinitely far
    table: float = 0.0  # half the width of a top that the ball lies on
    stand: bool = False
    photographer: bool = False
    passer_by: int | None = None  # the index of the exposure in which a bright figure crosses
    finish: str = "chrome"  # or "grey" or "printed"
    grey_ball: bool = False  # beside it
    stretch: float = 1.0  # of the ball's height

    def world(self, directions):
        pixels = panorama(self.hdri)
        x, y, z = np.float32(directions).reshape(-1, 3).T
        rows = np.arccos(z.clip(-1, 1)) / np.pi * len(pixels)
        columns = (1 - (np.arctan2(y, x) + np.float32(np.radians(self.turn))) / np.pi) % 2 * len(pixels)
        places = (np.resize(place - 0.5, (len(place) // 4096 + 1, 4096)) for place in (columns, rows))
        light = cv2.remap(pixels, *places, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        light = light.reshape(-1, 3)[: len(x)].reshape(directions.shape)
        if self.sun:
            light = light + self.sun * np.exp((directions @ SUN - 1) / SUN_WIDTH**2)[..., None]
        return light

    def surroundings(self, origins, rays, eye=None, is_crossed=False):
        """The light along (N, 3) rays that leave the ball or miss it."""
        origins, nearest = np.broadcast_to(origins, rays.shape), np.full(len(rays), np.inf)
        light = self.world(normalised(origins + self.room * rays) if self.room else rays)

        def paint(distances, colour):
            hit = distances < nearest
            nearest[hit] = distances[hit]
            light[hit] = colour(origins[hit] + distances[hit, None] * rays[hit]) if callable(colour) else colour

        if self.table:
            distances = (-1 - origins[:, 2]) / np.minimum(rays[:, 2], -1e-9)
            on_top = np.abs(origins + distances[:, None] * rays)[:, :2].max(1) < self.table
            paint(np.where(on_top, distances, np.inf), _wood)
        for height in np.arange(1.05, 6, 0.1) if self.stand else ():
            paint(hit_sphere(origins, rays, (0, 0, -height), 0.16), 0.02)
        if self.grey_ball:
            paint(hit_sphere(origins, rays, (0, 2.4, 0), 1), lambda points: _shaded(points - (0, 2.4, 0)))
        for drop in range(-1, 5) if self.photographer and eye is not None else ():
            paint(hit_sphere(origins, rays, eye * (1 + 2 / self.distance) - (0, 0, drop), 1.3), (0.5, 0.01, 0.5))
        if is_crossed:
            paint(hit_sphere(origins, rays, (6, 8, 0), 2), (0.05, 0.9, 0.05))
        return light

    def pose(self, azimuth, tremor=(0, 0, 0)):
        a, e = np.radians([azimuth, self.elevation])
        back, right = np.array([np.cos(e) * np.cos(a), np.cos(e) * np.sin(a), np.sin(e)]), [-np.sin(a), np.cos(a), 0]
        axes = np.column_stack([right, np.cross(back, right), back])
        axes = axes @ Rotation.from_euler("xyz", np.add(self.aim, tremor), degrees=True).as_matrix()
        return np.vstack([np.column_stack([axes, self.distance * back]), [0, 0, 0, 1]])

    def trace(self, pose, is_crossed=False, fine=2):
        """Linear light, and the ball's coverage."""
        width, height = self.size
        x, y = np.meshgrid(*(np.float32((np.arange(fine * side) + 0.5) / fine - side / 2) for side in self.size))
        rays = np.stack([x, -y, np.full_like(x, -self.focal)], -1).reshape(-1, 3) @ np.float32(pose[:3, :3].T)
        rays, eye, squash = normalised(rays), np.float32(pose[:3, 3]), np.float32([1, 1, 1 / self.stretch])
        distances = hit_sphere(eye * squash, normalised(rays * squash), (0, 0, 0), 1)
        hit = np.isfinite(distances)
        points = eye * squash + distances[hit, None] * normalised(rays[hit] * squash)
        normals = normalised(points * squash)
        cosines = -(rays[hit] * normals).sum(-1, keepdims=True)
        light = self.surroundings(eye, rays)
        if self.finish == "chrome":
            reflected = rays[hit] + 2 * cosines * normals
            light[hit] = conductor(cosines) * self.surroundings(points / squash, reflected, eye, is_crossed)
        else:
            light[hit] = _shaded(normals) * (3 * _wood(4 * points[:, [1, 2, 0]]) if self.finish == "printed" else 1)
        image = np.column_stack([light, hit]).astype(np.float32).reshape(fine * height, fine * width, 4)
        image = cv2.resize(image, self.size, interpolation=cv2.INTER_AREA)
        return image[..., :3], image[..., 3]

    def develop(self, light, rng):
        if self.phone:
            light = 0.18 * (light / 0.18) ** 1.2
            light = 1.04 * light / (1 + light**3) ** (1 / 3)
        codes = np.float32(255 * srgb(light))
        if self.phone:
            codes += 0.7 * (codes - cv2.GaussianBlur(codes, (0, 0), 1.0))
        return (codes + self.noise * rng.standard_normal(codes.shape, np.float32)).round().clip(0, 255).astype(np.uint8)

    def photographs(self, fine=2):
        """Each one's pixels, pose and stops as EXIF lists them."""
        rng, traced = np.random.default_rng(0), {}
        for azimuth in self.positions:
            for index, stops in enumerate(self.stops):
                pose, is_crossed = self.pose(azimuth, rng.normal(0, self.shake, 3)), index == self.passer_by
                if (key := (pose.tobytes(), is_crossed)) not in traced:
                    traced = {key: self.trace(pose, is_crossed, fine)[0]}
                yield self.develop(traced[key] * 2**stops, rng), pose, (self.listed_stops or self.stops)[index]

    def write(self, folder, fine=2):
        """Returns the true pose of each photo, by its stem."""
        folder.mkdir(parents=True)
        poses = {}
        for index, (pixels, pose, stops) in enumerate(self.photographs(fine)):
            exif, poses[f"IMG_{index:04d}"] = Image.Exif(), pose
            if self.exif:
                exif[ExifTags.IFD.Exif] = {
                    ExifTags.Base.ExposureTime: 2.0**stops / 8,
                    ExifTags.Base.FocalLengthIn35mmFilm: round(self.focal / np.hypot(*self.size) * 43.27),
                }
            Image.fromarray(pixels).save(folder / f"IMG_{index:04d}.jpg", quality=95, exif=exif)
        return poses


def _wood(points):
    rng = np.random.default_rng(3)
    frequencies = normalised(rng.normal(size=(12, 2))) * np.geomspace(0.7, 14, 12)[:, None]
    return np.exp(0.15 * np.sin(points[:, :2] @ frequencies.T).sum(1, keepdims=True)) * [0.3, 0.19, 0.1]


def _shaded(normals):
    return (0.12 + 0.2 * (normals @ SUN).clip(0))[:, None] * np.ones(3)
