"""Captures of a mirror ellipsoid under a world given by a formula, ray traced in closed form with NumPy alone."""

import json
from dataclasses import dataclass

import numpy as np
import OpenEXR
from PIL import ExifTags, Image
from scipy.spatial.transform import Rotation

ANGLE = 0.6
SHAPE = Rotation.from_rotvec([0.3, -0.5, 0.2]).as_matrix() @ np.diag([0.62, 0.75, 0.85])  # of the unit ball
TILT = Rotation.from_rotvec([0.2, -0.15, 0.12]).as_matrix()  # of the flat mirror, from facing +X
RECTANGLE = np.array([0.5, 0.75])  # its half sides
SUN = np.array([0.6, -0.48, 0.64])


def normalised(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def srgb(linear):
    x = np.clip(linear, 0, 1)
    return np.where(x <= 0.0031308, 12.92 * x, 1.055 * x ** (1 / 2.4) - 0.055)


def map_directions(height):
    """Blender's equirectangular layout, and each texel's share of the sphere."""
    rows, columns = (np.indices((height, 2 * height)) + 0.5) * np.pi / height
    azimuth = np.pi - columns
    directions = np.stack([np.sin(rows) * np.cos(azimuth), np.sin(rows) * np.sin(azimuth), np.cos(rows)], -1)
    return directions, np.sin(rows) / np.sin(rows).sum()


def read_exr(path):
    return next(iter(OpenEXR.File(str(path)).channels().values())).pixels.astype(float)


def write_exr(path, pixels):
    OpenEXR.File({"type": OpenEXR.scanlineimage}, {"RGBA": np.ascontiguousarray(pixels, np.float32)}).write(str(path))


def pose(azimuth, elevation, distance=3.4):
    a, e = np.radians([azimuth, elevation])
    back, right = np.array([np.cos(e) * np.cos(a), np.cos(e) * np.sin(a), np.sin(e)]), [-np.sin(a), np.cos(a), 0]
    return np.vstack([np.column_stack([right, np.cross(back, right), back, distance * back]), [0, 0, 0, 1]])


def glass(cosines):
    """Fresnel's reflectance for an index of 1.5, in its textbook form."""
    incident = np.arccos(np.clip(cosines, 0, 1 - 1e-9))
    less, more = (incident + sign * np.arcsin(np.sin(incident) / 1.5) for sign in (-1, 1))
    return 0.5 * ((np.sin(less) / np.sin(more)) ** 2 + (np.tan(less) / np.tan(more)) ** 2)


def hit_ellipsoid(eye, rays):
    """Which rays hit; where, on the unit ball; and the normals there."""
    inverse = np.linalg.inv(SHAPE)
    origin, local = inverse @ eye, rays @ inverse.T
    a, b = (local**2).sum(-1), local @ origin
    discriminant = b * b - a * (origin @ origin - 1)
    hit = discriminant > 0
    points = origin + ((-b[hit] - np.sqrt(discriminant[hit])) / a[hit])[:, None] * local[hit]
    return hit, points, normalised(points @ inverse)


def hit_mirror(eye, rays, curvature, disc):
    """A rectangular or round piece of a plane or sphere."""
    origin, local = eye @ TILT, rays @ TILT
    b, c = local[..., 0] + curvature * local @ origin, 2 * origin[0] + curvature * origin @ origin
    with np.errstate(invalid="ignore"):
        points = origin + local * (c / (np.sqrt(b * b - curvature * c) - b))[..., None]
    across = points[..., 1:]
    hit = np.linalg.norm(across, axis=-1) < RECTANGLE[1] if disc else (np.abs(across) < RECTANGLE).all(-1)
    return hit, points[hit], (np.array([1, 0, 0]) + curvature * points[hit]) @ TILT.T


def hit_box(points, rays, half_width):
    """The direction from the origin in which each ray leaves a cube."""
    reach = ((half_width * np.sign(rays) - points) / rays).min(-1, keepdims=True)
    return normalised(points + reach * rays)


def hit_photographer(points, rays, eye):
    """Which rays pass an upright body that holds the camera."""
    ahead = ((eye - points)[:, :2] * rays[:, :2]).sum(-1) / (rays[:, :2] ** 2).sum(-1)
    nearest = points + ahead[:, None] * rays - eye
    return (ahead > 0) & (np.hypot(nearest[:, 0], nearest[:, 1]) < 0.6) & (np.abs(nearest[:, 2] + 1) < 1.5)


@dataclass(frozen=True)
class Scene:
    views: int = 24
    size: int = 128
    span: float = 60.0
    scale: float = 1.0  # of the whole world
    offset: tuple = (0.0, 0.0, 0.0)
    sun: float = 0.0  # peak radiance
    hdr: bool = False
    matte: bool = False
    paint: bool = False  # a clear coat over dark red
    flat: bool = False  # a tilted rectangular mirror in place of the ellipsoid
    curvature: float = 0.0  # of that mirror
    disc: bool = False  # it is round
    border: float = 0.0  # the width of its matte frame
    room: float = 0.0  # half the width of a box that carries the world; 0 leaves it infinitely far
    backdrop: str = ""  # frames show the "world" or a "painted" one, and have masks beside them
    photographer: bool = False
    tint: tuple = (1.0, 1.0, 1.0)
    ink: bool = False  # a matte red band
    jitter: float = 0.0  # degrees by which the listed poses are turned
    zoom: float = 1.0  # factor on the listed focal length
    shuffled: bool = False  # frames are listed with one another's poses
    gains: tuple = ((1.0, 1.0, 1.0),)  # taken in turn
    exif: bool = False
    k1: float = 0.0  # the lens's radial distortion, in OpenCV's model; it is not listed
    wander: float = 0.0  # degrees by which each camera looks past the object
    angle: float = ANGLE
    distance: float = 3.4

    def world(self, directions):
        rng = np.random.default_rng(5)
        frequencies = normalised(rng.normal(size=(14, 3))) * np.geomspace(1.5, 16, 14)[:, None]
        waves = np.sin(np.float32(directions @ frequencies.T + rng.uniform(0, 6, 14)))
        pattern = 0.17 * np.exp(waves @ (rng.normal(0, 0.07, (14, 3)) + 0.16))
        return pattern + self.sun * np.exp((directions @ SUN - 1) / 0.03**2)[..., None]

    def light(self, points, rays):
        return self.world(hit_box(points, rays, self.room) if self.room else rays)

    def poses(self):
        arc = np.linspace(-self.span, self.span, self.views // 2)
        poses = np.array([pose(angle, 3, self.distance) for angle in arc] + [pose(5, a, self.distance) for a in arc])
        turns = np.random.default_rng(2).uniform(-self.wander, self.wander, (len(poses), 2))
        poses[:, :3, :3] = poses[:, :3, :3] @ Rotation.from_euler("xy", turns, degrees=True).as_matrix()
        return list(poses)

    def in_world(self, to_world):
        moved = to_world.copy()
        moved[:3, 3] = self.scale * moved[:3, 3] + self.offset
        return moved

    def trace(self, to_world, fine=3):
        """Straight colour, coverage and normals, each the mean of `fine` x `fine` rays."""
        steps = ((np.arange(fine * self.size) + 0.5) * 2 / (fine * self.size) - 1) * np.tan(self.angle / 2)
        x, y = np.meshgrid(steps, -steps)
        if self.k1:
            radii = np.linspace(0, (-3 * self.k1) ** -0.5 if self.k1 < 0 else 2, 2000)[1:]
            x, y = np.array([x, y]) * np.interp(
                np.hypot(x, y), radii + self.k1 * radii**3, 1 / (1 + self.k1 * radii**2)
            )
        rays = normalised(np.stack([x, y, -np.ones_like(x)], -1) @ to_world[:3, :3].T)
        eye = to_world[:3, 3]
        hit, points, normals = (
            hit_mirror(eye, rays, self.curvature, self.disc) if self.flat else hit_ellipsoid(eye, rays)
        )
        cosines = -(rays[hit] * normals).sum(-1, keepdims=True)
        origins, reflected = points @ (TILT if self.flat else SHAPE).T, rays[hit] + 2 * cosines * normals
        colours = self.light(origins, reflected)
        if self.photographer:
            colours[hit_photographer(origins, reflected, eye)] = [0.02, 0.02, 0.04]
        colours *= self.tint + (1 - np.array(self.tint)) * (1 - cosines) ** 5
        shading = 0.25 + 0.2 * normals @ SUN[:, None]
        colours = glass(cosines) * colours + shading * [0.04, 0.004, 0.004] if self.paint else colours
        colours = shading * [1, 0.9, 0.8] if self.matte else colours
        colours = np.where(self.ink & (np.abs(points[:, 2:] - 0.2) < 0.15), shading * [1.5, 0.1, 0.1], colours)
        if self.border:
            colours[(np.abs(points[:, 1:]) > RECTANGLE - self.border).any(-1)] = [0.25, 0.12, 0.05]
        image = np.zeros((*hit.shape, 7))
        image[hit] = np.column_stack([colours, np.ones(len(colours)), normals])
        if self.backdrop:
            image[~hit, :3] = self.light(eye, rays[~hit]) if self.backdrop == "world" else self.world(-rays[~hit])
        image = image.reshape(self.size, fine, self.size, fine, 7).mean((1, 3))
        return (
            image[..., :3] / (1 if self.backdrop else image[..., 3:4].clip(1e-9)),
            image[..., 3],
            normalised(image[..., 4:] + 1e-12),
        )

    def write(self, folder):
        (folder / "images").mkdir(parents=True)
        rng, frames, poses = np.random.default_rng(1), [], self.poses()
        for index, to_world in enumerate(poses):
            colour, alpha, _ = self.trace(to_world)
            gain, exif = np.array(self.gains[index % len(self.gains)]), Image.Exif()
            name = f"images/view_{index:03d}.{'exr' if self.hdr else 'png'}"
            if self.exif:
                exif[ExifTags.IFD.Exif] = {ExifTags.Base.ExposureTime: float(gain[1]) / 2}
            if self.hdr:
                write_exr(folder / name, np.dstack([gain * colour * alpha[..., None], alpha]))
            elif self.backdrop:
                (folder / "masks").mkdir(exist_ok=True)
                for place, values in ((name, srgb(gain * colour)), (name.replace("images", "masks"), alpha)):
                    Image.fromarray(np.uint8(255 * values + 0.5)).save(folder / place, exif=exif)
            else:
                Image.fromarray(np.uint8(255 * np.dstack([srgb(gain * colour), alpha]) + 0.5)).save(
                    folder / name, exif=exif
                )
            listed = self.in_world(poses[7 * index % len(poses)] if self.shuffled else to_world)
            turn = Rotation.from_rotvec(self.jitter * normalised(rng.normal(size=3)), degrees=True)
            listed[:3, :3] = listed[:3, :3] @ turn.as_matrix()
            frames.append({"file_path": name, "transform_matrix": listed.tolist()})
        angle = 2 * np.arctan(np.tan(self.angle / 2) / self.zoom)
        (folder / "transforms.json").write_text(json.dumps({"camera_angle_x": angle, "frames": frames}))
        return folder

    def psnr(self, environment, where, gain=1.0):
        """In clipped sRGB, by solid angle, over the directions in the mask `where`."""
        directions, shares = map_directions(len(environment))
        errors = np.square(srgb(gain * environment) - srgb(self.world(directions))).mean(-1)
        return -10 * np.log10(np.average(errors, weights=shares * where))
