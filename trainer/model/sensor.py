"""The sensor: which ray each pixel sees, and how it records the light along it.

An effect of the camera lives in this file alone. It is a field of `Sensor`, a step in `rays` or `read`, or a
factor in `gain`, a block in `blocks`, its value in `corrected`, and its derivative in `columns`.
"""

from dataclasses import dataclass, replace
from itertools import starmap
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from ...formats.camera import Camera
from ...formats.colour import CLIPPED_CODE, MID_GREY, from_srgb
from ...formats.sphere import unit
from ..capture.frame import Frame
from ..solver.blocks import Block, Blocks, Prior

POSE = Prior(sigma=(0.005, 0.01), evidence=0.07)  # radians and object radii
ZOOM = Prior(sigma=(0.03,), evidence=0.002, coarsest_map=16)  # log focal length; outlines alone get it wrong
DISTORTION = Prior(sigma=(0.2,), evidence=0.05, coarsest_map=16)  # k1; on short arcs, errors of shape mimic it
EXPOSURE = Prior(sigma=(0.5,), evidence=0.2)  # log gain; the bar is high, since edges in the map mimic exposure
ROLLING = Prior(sigma=(0.01,), evidence=0.01, coarsest_map=32)  # radians of turn for each radian that is read out
VIGNETTING = Prior(sigma=(1.0,), evidence=0.02, coarsest_map=32, is_positive=True)  # log gain over a squared tangent
SHOULDER = Prior(evidence=0.01)
FOLD = -0.14  # k1 times a pixel's squared radius; at -4/27 the lens folds the image back on itself
TURN_SHARE = 0.1  # the orientations' weight in the gauge, beside the positions'; it matters on a straight path

Adjoint = tuple[np.ndarray, np.ndarray, np.ndarray]  # derivatives by a ray's origin and direction, and by the log gain


@dataclass(frozen=True, eq=False)
class Sensor(Camera):
    """A pinhole camera, and the effects that were solved on top of it. The methods stay the pinhole's."""

    k1: float = 0.0
    vignetting: float = 0.0
    shoulder: float = 0.0  # of the response curve
    contrast: float = 1.0  # its exponent about mid grey
    spin: tuple[float, ...] = (0.0, 0.0, 0.0)  # the camera's turn about the world's axes, over one radian of readout
    scan: int = 1  # the image's axis along which it is read out

    @classmethod
    def of(cls, camera: Camera) -> Sensor:
        return cls(**vars(camera))


class Rays(NamedTuple):
    """(N, 3) each."""

    origin: np.ndarray
    direction: np.ndarray  # to a depth of 1
    across: np.ndarray  # its change over the pixel's width
    down: np.ndarray  # and over its height

    def lines(self) -> tuple[np.ndarray, np.ndarray]:
        return self.origin.astype(float), unit(self.direction.astype(float))


def pixel_centres(pixels: np.ndarray, width: int) -> np.ndarray:
    """Flat pixel indices as (N, 2) float32 columns and rows."""
    return np.stack(np.divmod(pixels, width)[::-1], 1).astype(np.float32) + np.float32(0.5)


def _tangents(camera: Camera, positions: np.ndarray) -> list[np.ndarray]:
    return [(positions[:, axis] - float(camera.centre[axis])) / float(camera.focal[axis]) for axis in range(2)]


def rays(camera: Camera, positions: np.ndarray, pixel_size: float = 1.0) -> Rays:
    """Through (N, 2) columns and rows. The footprints are the pinhole's, which distortion hardly changes."""
    camera = Sensor.of(camera)
    x, y = _tangents(camera, positions)
    factor = np.ones_like(x)
    if k1 := camera.k1:
        bend = (k1 * (x * x + y * y)).clip(FOLD)
        for _ in range(4):  # Newton's method on factor (1 + bend factor^2) = 1
            factor = (1 + 2 * bend * factor**3) / (1 + 3 * bend * factor**2)
    direction = np.stack([factor * x, factor * y, np.ones_like(x)], 1, dtype=np.float32) @ camera.axes.T.astype("f")
    if any(camera.spin):
        direction += (factor * (x, y)[camera.scan])[:, None] * np.cross(np.array(camera.spin, np.float32), direction)
    constants = np.array([camera.position, *(pixel_size * camera.axes[:, :2] / camera.focal).T], np.float32)
    origin, across, down = constants[:, None].repeat(len(x), 1)
    return Rays(origin, direction, across, down)


def pinhole(camera: Camera, pixels: np.ndarray) -> tuple[Camera, np.ndarray]:
    """For the rasteriser: a pinhole that sees the rays of some flat pixel indices, and its nearest pixels."""
    if not (Sensor.of(camera).k1 or any(Sensor.of(camera).spin)) or not len(pixels):
        return camera, pixels
    seen = rays(camera, pixel_centres(pixels, camera.width))
    places = np.floor(camera.project(seen.origin + seen.direction)[0])
    left, top = places.min(0)
    columns, rows = (places - (left, top)).astype(int).T
    window = camera.cropped(left, top, int(columns.max()) + 1, int(rows.max()) + 1)
    return window, rows * window.width + columns


def gain(frame: Frame, positions: np.ndarray) -> np.ndarray:
    """(N, 3): the recorded value over the light that arrives, at (N, 2) columns and rows."""
    x, y = _tangents(frame.camera, positions)
    falloff = np.exp(-Sensor.of(frame.camera).vignetting * (x * x + y * y), dtype=np.float32)
    return falloff[:, None] * frame.exposure.astype(np.float32)


def linearised(recorded: np.ndarray, shoulder: float) -> np.ndarray:
    """The inverse of the response curve, which is straight in the dark and rolls off towards white."""
    return recorded / np.sqrt(1 - shoulder * recorded * recorded) if shoulder else recorded


def precision(frame: Frame, recorded: np.ndarray) -> np.ndarray | np.float32:
    """The weight of (N, 3) values in the map. It falls with the frame's blur, and with the response curve's slope."""
    shoulder = Sensor.of(frame.camera).shoulder
    return np.float32(frame.weight) * ((1 - shoulder * recorded.max(1) ** 2) ** 2 if shoulder else 1)


def ceiling(frame: Frame) -> float:
    """The most light that a frame can record in all channels, in its middle."""
    return float(read(frame, np.array([frame.camera.centre]), np.zeros((1, 3), np.float32)).ceiling.min())


class Reading(NamedTuple):
    light: np.ndarray  # (N, 3), along the pixels' rays
    ceiling: np.ndarray  # (N, 3); light that reaches it may have been brighter


def read(frame: Frame, positions: np.ndarray, recorded: np.ndarray) -> Reading:
    """The sensor's inverse, for (N, 3) linear values."""
    camera, gains = Sensor.of(frame.camera), gain(frame, positions)
    light = [linearised(values, camera.shoulder) / gains for values in (recorded, np.array(frame.ceiling, np.float32))]
    if camera.contrast != 1:
        light = [MID_GREY * (values / MID_GREY) ** (1 / camera.contrast) for values in light]
    return Reading(*light)


def blocks(frames: list[Frame]) -> Blocks:
    """Corrections to what the frames list. A pose is a rotation vector about the world's axes, and a shift."""
    return {
        "pose": Block(POSE, np.zeros((len(frames), 6)), gauge=_world_gauge(frames)),
        "zoom": Block(replace(ZOOM, evidence=1e30) if frames[0].is_calibrated else ZOOM, np.zeros(1)),
        "distortion": Block(DISTORTION, np.zeros(1)),
        "exposure": Block(EXPOSURE, np.zeros((len(frames), 3))),
        "rolling shutter": Block(ROLLING, np.zeros((len(frames), 3))),
        "vignetting": Block(VIGNETTING, np.zeros(1)),
        "shoulder": Block(SHOULDER, np.zeros(1)),
    }


def turned(solved: Blocks, frames: list[Frame], turn: np.ndarray) -> Blocks:
    """The blocks that hold vectors in the world, for `frames` that have been turned by that matrix."""
    values = {name: solved[name].value.reshape(-1, 3) @ turn.T for name in ("pose", "rolling shutter")}
    found = {name: replace(solved[name], value=value.reshape(len(frames), -1)) for name, value in values.items()}
    return found | {"pose": replace(found["pose"], gauge=_world_gauge(frames))}


def growth(solved: Blocks) -> float:
    """A longer lens looks almost like a larger object, and single precision cannot tell the two by cancellation. So
    the zoom is a dolly zoom: the cameras move back by this factor, and the working frame grows with them."""
    return float(np.exp(solved["zoom"].value[0]))


def corrected(frames: list[Frame], solved: Blocks) -> list[Frame]:
    """The listed frames with the blocks applied, in the working frame as it has grown."""
    factor = growth(solved)
    turns = Rotation.from_rotvec(solved["pose"].value[:, :3]).as_matrix()

    shared = {
        "k1": solved["distortion"].value.item(),
        "vignetting": solved["vignetting"].value.item(),
        "shoulder": solved["shoulder"].value.item(),
    }

    def one(view: int, frame: Frame) -> Frame:
        position = (frame.camera.position + solved["pose"].value[view, 3:]) * factor
        camera = Sensor.of(frame.camera.posed(turns[view] @ frame.camera.axes, position))
        spin, scan = tuple(solved["rolling shutter"].value[view]), _scan(frame)
        camera = replace(camera, focal=tuple(np.multiply(camera.focal, factor)), spin=spin, scan=scan, **shared)
        return replace(frame, camera=camera, exposure=frame.exposure * np.exp(solved["exposure"].value[view]))

    return list(starmap(one, enumerate(frames)))


def settled(camera: Camera) -> Camera:
    """Any power of a response curve fits the frames as well, so take the one that changes their tones least."""
    if not (shoulder := Sensor.of(camera).shoulder):
        return camera
    recorded = from_srgb(np.linspace(0.1, CLIPPED_CODE))
    contrast = np.polyfit(np.log(recorded), np.log(linearised(recorded, shoulder)), 1)[0]
    return replace(Sensor.of(camera), contrast=float(contrast))


def _scan(frame: Frame) -> int:
    """A sensor's rows run along its longer side."""
    return int(frame.window[2] >= frame.window[3])


def columns(frames: list[Frame], views: np.ndarray, ray: np.ndarray, adjoint: Adjoint) -> dict[str, np.ndarray]:
    """Each block's Jacobian, for N unit rays. Two need the channels apart, and are fitted on their own: see
    `align/exposure.py` and `backdrop/response.py`."""
    per_origin, per_ray, per_log_gain = adjoint
    poses = np.array([(frame.camera.axes[:, 2], frame.camera.position) for frame in frames], np.float32)
    forward, origin = poses.swapaxes(0, 1).take(views, 1)
    cosine = _dots(ray, forward).clip(0.01)  # rows of priors have no ray
    squared_radius = 1 / cosine**2 - 1
    per_log_radius = cosine * (cosine * _dots(ray, per_ray) - _dots(forward, per_ray))
    bend = Sensor.of(frames[0].camera).k1 * squared_radius
    per_log_recorded_radius = per_log_radius * (1 + bend) / (1 + 3 * bend).clip(0.1)
    per_turn = np.cross(ray, per_ray)
    found = {
        "pose": np.hstack([per_turn, per_origin]),
        "zoom": _dots(origin, per_origin) - per_log_recorded_radius,
        "distortion": -per_log_recorded_radius * squared_radius / (1 + bend),
    }
    if frames[0].backdrop:  # the object alone covers too little of the frame
        scanned = np.array([frame.camera.axes[:, _scan(frame)] for frame in frames], np.float32)[views]
        found["rolling shutter"] = per_turn * _dots(ray, scanned) / cosine
        found["vignetting"] = -per_log_gain[:, None] * squared_radius * (1 + bend) ** 2
    return found


def summary(solved: Blocks) -> dict[str, float]:
    """For the report."""
    turn, shift = np.linalg.norm(solved["pose"].value.reshape(-1, 2, 3), axis=2).mean(0)
    return {
        "camera_turn_degrees": round(float(np.degrees(turn)), 4),
        "camera_shift_radii": round(float(shift), 5),
        "focal_length_factor": round(growth(solved), 4),
        "distortion_k1": round(solved["distortion"].value.item(), 4),
        "vignetting": round(solved["vignetting"].value.item(), 3),
        "response_shoulder": round(solved["shoulder"].value.item(), 3),
        "rolling_shutter": round(float(solved["rolling shutter"].value.std()), 5),
        "exposure_spread_stops": round(float(solved["exposure"].value.mean(1).std() / np.log(2)), 3),
    }


def _dots(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("ni,ni->n", first, second)[:, None]


def _world_gauge(frames: list[Frame]) -> np.ndarray:
    """(7, V, 6): corrections that are perpendicular to these neither turn, shift nor scale the world."""
    positions = np.array([frame.camera.position for frame in frames])
    positions -= positions.mean(0)
    rows = np.zeros((7, len(positions), 6))
    for axis, direction in enumerate(np.eye(3)):
        rows[axis, :, :3] = TURN_SHARE * np.mean(positions**2) * direction
        rows[axis, :, 3:] = np.cross(direction, positions)
        rows[3 + axis, :, 3:] = direction
    rows[6, :, 3:] = positions
    return rows
