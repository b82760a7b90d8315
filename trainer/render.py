"""Drawing a reflector under a map."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..formats.camera import Camera
from ..formats.errors import PanoLessError
from ..formats.events import Listener, ignore
from ..formats.folders import staged_folder
from ..formats.images import write_exr
from ..formats.paths import bare
from ..formats.sphere import unit
from ..formats.transforms import read_transforms
from .model import cubemap
from .model.reflector import Reflector
from .model.shading import shade
from .output.progress import Progress
from .output.result import read_scene
from .raster.device import choose_device

SUPERSAMPLING = 2  # along each axis
BAND_PIXELS = 1 << 20  # drawn at a time, which bounds the memory for any size of image

Painter = Callable[[Camera], tuple[np.ndarray, np.ndarray]]


def _samples(reflector: Reflector, camera: Camera, atlas: np.ndarray) -> np.ndarray:
    """(H, W, 7): premultiplied colour, alpha and weighted normal at each pixel's centre."""
    seen = reflector.seen_by(camera)
    colour = shade(reflector, seen, atlas)
    image = np.zeros((camera.height * camera.width, 7), np.float32)
    image[seen.pixels] = np.column_stack([colour, np.ones_like(seen.alpha), seen.hits.normal]) * seen.alpha[:, None]
    return image.reshape(camera.height, camera.width, 7)


def draw(reflector: Reflector, camera: Camera, atlas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Linear premultiplied RGBA, and unit world normals that are zero off the object.

    Surfels without a surface were fitted to their own aliasing, so they are drawn with one sample to a pixel."""
    fine = SUPERSAMPLING if reflector.surface else 1
    rows = max(16, BAND_PIXELS // camera.width // 16 * 16)
    bands = []
    for top in range(0, camera.height, rows):
        band = camera.cropped(0, top, camera.width, min(rows, camera.height - top))
        samples = _samples(reflector, band.resized(fine * band.width, fine * band.height), atlas)
        bands.append(sum(samples[i::fine, j::fine] for i in range(fine) for j in range(fine)) / np.float32(fine**2))
    image = np.concatenate(bands)
    return image[..., :4], unit(image[..., 4:]) * (image[..., 3:4] >= 0.5)


def painter(result: Path, device: str, say: Callable[[str], None]) -> Painter:
    """`draw` for a result folder, and cameras in its world."""
    reflector, placement, environment = read_scene(result)
    reflector = replace(reflector, surfels=reflector.surfels.to(choose_device(device, say)))
    atlas = cubemap.from_equirect(environment[..., :3])
    return lambda camera: draw(reflector, placement.to_working(camera), atlas)


def render(result: Path, cameras: Path, output: Path, device: str = "auto", listener: Listener = ignore) -> None:
    """Write `<stem>.exr` and `<stem>_normal.exr` into `output` for each frame of a transforms-style file."""
    views: dict[str, Camera] = {}
    for frame in read_transforms(cameras):
        stem = bare(Path(frame.file_path)).name
        if not stem.strip(".") or "\0" in stem or {stem, stem + "_normal", stem.removesuffix("_normal")} & views.keys():
            raise PanoLessError(f"{cameras}: frame {frame.file_path!r} needs a file name of its own.")
        views[stem] = frame.camera()
    inputs = result, cameras, *result.glob("*.*")
    progress = Progress({"render": 1}, listener)
    with staged_folder(output, "set of renders", inputs) as folder, progress.stage("render"):
        paint = painter(result, device, progress.note)
        for done, (stem, camera) in enumerate(views.items(), 1):
            colour, normals = paint(camera)
            write_exr(folder / f"{stem}.exr", colour)
            write_exr(folder / f"{stem}_normal.exr", normals)
            progress.advance(done / len(views))
