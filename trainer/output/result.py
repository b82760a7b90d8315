"""A reconstruction in memory, in the capture's world frame, and its folder."""

import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from ...formats import result as names
from ...formats.camera import Camera
from ...formats.colour import to_srgb
from ...formats.errors import PanoLessError
from ...formats.images import read_exr, write_exr, write_image
from ...formats.ply import read_splats, write_mesh, write_splats
from ...formats.sphere import cube_directions
from ...formats.transforms import write_transforms
from ...parallel import each
from ..capture.placement import Placement
from ..model import cubemap
from ..model.reflector import Reflector
from ..model.sensor import Sensor
from ..model.surface import Surface
from ..model.surfels import Surfels
from ..model.surroundings import FAR, sphere


@dataclass(frozen=True)
class Result:
    environment: np.ndarray  # (H, 2 H, 3), equirectangular, linear
    visibility: np.ndarray  # (H, 2 H), 0 to 1
    clipped: np.ndarray  # (H, 2 H), 0 to 1
    distance: np.ndarray  # (H, 2 H), from the object's centre; 0 where it is too far to measure
    cube: np.ndarray  # (H / 2, 3 H, 3), the environment as a cubemap
    cameras: list[tuple[str, Camera]]
    reflector: Reflector
    surfel_colours: np.ndarray  # (N, 3), sRGB, for splat viewers
    report: dict[str, Any]


def cube_image(atlas: np.ndarray, size: int) -> np.ndarray:
    """The stored cubemap, with four samples to a texel."""
    samples = cubemap.sample(atlas, cube_directions(2 * size))
    return cv2.resize(samples, (6 * size, size), interpolation=cv2.INTER_AREA)[..., :3]


def head_on_colours(reflector: Reflector, atlas: np.ndarray) -> np.ndarray:
    """How each surfel looks from along its outward normal."""
    surfels = reflector.surfels
    positions, normals = surfels.positions.numpy(), surfels.axes()[:, 2].numpy()
    outwards = reflector.surface.evaluate(positions)[1] if reflector.surface else positions
    light = cubemap.sample(atlas, normals * np.sign((normals * outwards).sum(1, keepdims=True)))[:, :3]
    return to_srgb(surfels.diffuse.numpy() + surfels.reflectance.numpy() * light)


def write_result(folder: Path, result: Result) -> None:
    """Everything but the report's page."""
    images = {
        names.ENVIRONMENT: result.environment,
        names.CUBEMAP: result.cube,
        names.VISIBILITY: result.visibility,
        names.CLIPPED: result.clipped,
        names.DISTANCE: result.distance,
    }
    each(lambda name: write_exr(folder / name, images[name]), images)
    write_image(folder / names.ENVIRONMENT_HDR, result.environment)
    write_transforms(folder / names.CAMERAS, result.cameras, Sensor.of(result.cameras[0][1]).k1)
    reflector = result.reflector
    arrays = {name: tensor.numpy() for name, tensor in reflector.surfels.tensors().items()}
    write_splats(folder / names.SURFELS, arrays, reflector.surfels.axes()[:, 2].numpy(), result.surfel_colours)
    if surface := reflector.surface:
        shell, ground, layout, _ = reflector.surroundings
        around: dict[str, Any] = {"nearness": shell[..., 0], "ground": ground, "layout": layout}
        np.savez_compressed(folder / names.SURFACE, dip=reflector.dip, **around, **vars(surface))
        write_mesh(folder / names.MESH, *_standing(surface, result.report["surroundings"]["ground"]))
    (folder / names.REPORT).write_text(json.dumps(result.report, indent=1), encoding="utf-8")


def _standing(surface: Surface, ground: dict[str, list[float]] | None) -> tuple[np.ndarray, ...]:
    """Its mesh. No camera sees the base, so the smooth guess there is pressed flat where it enters the ground."""
    vertices, normals, triangles = surface.mesh()
    if not ground:
        return vertices, normals, triangles
    up = np.array(ground["normal"])
    heights = ((vertices - ground["point"]) @ up)[:, None]
    return vertices - heights.clip(max=0) * up, np.where(heights < 0, -up, normals), triangles


def read_scene(folder: Path) -> tuple[Reflector, Placement, np.ndarray]:
    """What it takes to draw a result: its reflector in the working frame, that frame, and the environment."""
    report = names.read_report(folder)
    surroundings = sphere(0)
    surface = None
    dip = 0.0
    try:
        placement = Placement(np.array(report["object"]["centre"]), float(report["object"]["radius"]))
        if report["settings"]["preset"] != "paper":
            with np.load(folder / names.SURFACE) as saved:
                surface = Surface(saved["coefficients"].astype(np.float32), saved["origin"], float(saved["cell"]))
                surroundings.shell[..., 0] = saved.get("nearness", 0)
                surroundings.ground[:] = saved.get("ground", 0)
                if (layout := saved.get("layout", FAR.layout)).shape != (6, *layout.shape[-1:] * 2) or not layout.size:
                    raise ValueError("its layout is no cubemap")
                surroundings = surroundings.laid_out(layout)
                dip = float(saved.get("dip", 0))
    except (OSError, KeyError, TypeError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise PanoLessError(f"{folder}: {names.REPORT} or {names.SURFACE} is missing or damaged: {error}.") from error
    tensors = {name: torch.tensor(array).float() for name, array in read_splats(folder / names.SURFELS).items()}
    reflector = Reflector(Surfels(**tensors), surface, surroundings, dip)
    environment = read_exr(folder / names.ENVIRONMENT)
    if environment.shape[1] != 2 * len(environment):
        raise PanoLessError(f"{folder / names.ENVIRONMENT} is not twice as wide as it is high.")
    return reflector.transformed(1 / placement.radius, -placement.centre / placement.radius), placement, environment
