"""Render passes to a dataset's files, through the OpenImageIO that Blender ships. Safe off the main thread."""

import importlib
import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import bpy
import numpy as np

from ..formats import dataset
from ..formats.colour import to_bytes
from ..formats.folders import replacing
from ..formats.sphere import unit

bpy.utils.expose_bundled_modules()
oiio = importlib.import_module("OpenImageIO")

BACKGROUND_DEPTH = 1e9  # Cycles writes 1e10 where a ray hits nothing
MATTE_LAYERS = 2  # of Cryptomatte; each holds the ID and the coverage of two objects in a pixel
# The fastest lossless settings: compression competes with Cycles for the cores.
FILE_OPTIONS: dict[str, dict[str, str | int]] = {
    ".exr": {"compression": "zip:1"},
    ".png": {"png:compressionLevel": 1, "oiio:UnassociatedAlpha": 1},
}


@dataclass(frozen=True)
class Passes:
    colour: np.ndarray  # (height, width, 4), linear, premultiplied
    normal: np.ndarray  # (height, width, 3), world, unit; zero off the reflector
    depth: np.ndarray  # (height, width), along the camera's axis; zero off the reflector


def take_passes(path: Path) -> Passes:
    """Read and delete a multilayer render."""
    channels = _read_channels(path)
    path.unlink()
    gather = partial(_gather, channels)
    depth = gather("Depth", "Z")[..., 0]
    return Passes(gather("Combined", "RGBA"), unit(gather("Normal", "XYZ")), depth * (depth < BACKGROUND_DEPTH))


def take_matted(path: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Read and delete a render with Cryptomatte: its linear RGB, and the share of each pixel that an object covers."""
    channels = _read_channels(path)
    file = oiio.ImageInput.open(str(path))
    manifest = next(one.value for one in file.spec().extra_attribs if one.name.endswith("/manifest"))
    file.close()
    path.unlink()
    ranks = np.dstack([_gather(channels, f"CryptoObject0{layer}", "rgba") for layer in range(MATTE_LAYERS)])
    is_object = ranks.view(np.uint32)[..., ::2] == int(json.loads(manifest)[name], 16)
    return _gather(channels, "Combined", "RGB"), (ranks[..., 1::2] * is_object).sum(-1)


def write_view(stem: Path, passes: Passes) -> None:
    """The PNG is written last and atomically, so it marks a complete view."""
    alpha = passes.colour[..., 3]
    covered = alpha > 0
    straight = np.zeros(passes.colour.shape, np.uint8)
    straight[covered, :3] = to_bytes(passes.colour[covered, :3] / alpha[covered, None])
    straight[..., 3] = (255 * alpha.clip(0, 1)).round()
    write_image(_beside(stem, dataset.LINEAR), passes.colour)
    write_image(_beside(stem, dataset.DEPTH), passes.depth)
    write_image(_beside(stem, dataset.MASK), straight[..., 3])
    np.save(_beside(stem, dataset.NORMAL), passes.normal)
    write_image(_beside(stem, dataset.COLOUR), straight)


def is_written(stem: Path) -> bool:
    return _beside(stem, dataset.COLOUR).exists()


def read_view(stem: Path) -> Passes:
    colour = np.dstack(list(_read_channels(_beside(stem, dataset.LINEAR)).values()))
    (depth,) = _read_channels(_beside(stem, dataset.DEPTH)).values()
    return Passes(colour, np.load(_beside(stem, dataset.NORMAL)), depth)


def read_bytes(path: Path) -> np.ndarray:
    return (255 * np.dstack(list(_read_channels(path).values()))).round().astype(np.uint8)


def write_image(path: Path, image: np.ndarray) -> None:
    """A PNG of bytes or an EXR of floats, with 1, 3 or 4 channels. The write is atomic."""
    image = np.ascontiguousarray(np.atleast_3d(image))
    height, width, channels = image.shape
    spec = oiio.ImageSpec(width, height, channels, image.dtype.name.removesuffix("32"))
    for name, value in FILE_OPTIONS[path.suffix].items():
        spec.attribute(name, value)
    with replacing(path, path.with_stem(f"{path.stem}.partial")) as scratch:
        file = oiio.ImageOutput.create(str(scratch))
        if not (file.open(str(scratch), spec) and file.write_image(image) and file.close()):
            raise OSError(" ".join(file.geterror().split()))


def _read_channels(path: Path) -> dict[str, np.ndarray]:
    """Every channel of every part: Blender 5 writes one part per pass."""
    file = oiio.ImageInput.open(str(path))
    part = 0
    channels: dict[str, np.ndarray] = {}
    if file is None:
        raise OSError(" ".join(oiio.geterror().split()))
    try:
        while file.seek_subimage(part, 0):
            pixels = file.read_image("float")
            if pixels is None:
                raise OSError(" ".join(file.geterror().split()))
            channels.update(zip(file.spec().channelnames, np.moveaxis(pixels, -1, 0), strict=True))
            part += 1
    finally:
        file.close()
    return channels


def _gather(channels: dict[str, np.ndarray], layer: str, names: str) -> np.ndarray:
    return np.dstack([next(v for k, v in channels.items() if k.endswith(f".{layer}.{name}")) for name in names])


def _beside(stem: Path, ending: str) -> Path:
    return stem.with_name(stem.name + ending)
