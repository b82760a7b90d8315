"""Colour spaces by their OpenColorIO names: those of the config that $OCIO names, then of the ACES studio config."""

import difflib
import os
from functools import cache
from typing import Any

import numpy as np

from .colour import CLIPPED_CODE, from_srgb
from .errors import PanoLessError
from .extras import require

STUDIO_CONFIG = "ocio://studio-config-latest"
WORKING_SPACE = "Linear Rec.709 (sRGB)"
SRGB = "srgb"  # in any case. The studio config has no space of this plain name, and it needs no library
LEAST_SENSOR_CLIP = 4.0  # linear; log cameras hold at least 4.5 stops above mid grey
LEAST_PLATEAU = 16  # pixels; fewer at one level may be chance


def check_space(name: str) -> None:
    """Raise unless `to_linear` knows the name."""
    to_linear(np.zeros(3), name)


def to_linear(pixels: np.ndarray, name: str) -> np.ndarray:
    """(..., 3) float RGB in the named space, with a file's codes scaled to 0 to 1, as float32 linear Rec.709.

    Colours outside Rec.709 get negative channels."""
    converted = np.array(pixels, np.float32, order="C")
    if name.lower() == SRGB:
        return from_srgb(converted.clip(0)).astype(np.float32)
    _processor(name, os.environ.get("OCIO")).applyRGB(converted)
    return converted


def clip_level(codes: np.ndarray, name: str) -> float:
    """The linear value from which a pixel of an integer image may have been clipped. `codes` are scaled to 0 to 1.

    A log camera's sensor fills up below the top code, which shows as white pixels piled up at their highest level."""
    white = np.minimum(np.minimum(codes[..., 0], codes[..., 1]), codes[..., 2])
    margin = 1 - CLIPPED_CODE
    edge = float(white.max()) - margin
    above = np.count_nonzero(white > edge)
    beneath = np.count_nonzero(white > edge - 2 * margin) - above  # a smooth highlight has twice as many of these
    plateau, top = to_linear(np.repeat([[edge], [CLIPPED_CODE]], 3, 1), name).min(1).tolist()
    return plateau if above >= max(int(beneath), LEAST_PLATEAU) and plateau > LEAST_SENSOR_CLIP else top


@cache
def _processor(name: str, own_config: str | None) -> Any:
    require("colour")
    import PyOpenColorIO as ocio

    try:
        configs = [ocio.Config.CreateFromFile(source) for source in (own_config, STUDIO_CONFIG) if source]
        for config in configs:
            if config.getColorSpace(name):
                conversion = ocio.Config.GetProcessorToBuiltinColorSpace(config, name, WORKING_SPACE)
                return conversion.getDefaultCPUProcessor()
    except (ocio.Exception, ocio.ExceptionMissingFile) as error:
        cause = " ".join(str(error).split())
        raise PanoLessError(f"Cannot convert from {name!r} with {own_config or STUDIO_CONFIG}: {cause}") from error
    close = _close_names(name, ["sRGB", *(known for config in configs for known in config.getColorSpaceNames())])
    raise PanoLessError(f"{name!r} is not an OpenColorIO colour space. The closest are {', '.join(map(repr, close))}.")


def _close_names(name: str, known: list[str]) -> list[str]:
    def plain(text: str) -> str:
        return "".join(filter(str.isalnum, text.lower()))

    def distance(other: str) -> tuple[bool, float]:
        return plain(name) not in plain(other), -difflib.SequenceMatcher(None, plain(name), plain(other)).ratio()

    return sorted(dict.fromkeys(known), key=distance)[:5]
