"""Embedded ICC profiles, such as a phone's Display P3. Pillow converts only 8 bits, so it just reads the primaries."""

import io
import struct
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from PIL import ImageCms

from .colour import from_srgb, to_srgb
from .errors import PanoLessError

LEVELS = np.linspace(0, 1, 65536)  # every 16-bit code
SRGB_TOLERANCE = 0.004  # the many sRGB profiles differ from one another by up to one 8-bit code
TAG_TABLE = 128  # where it starts, in bytes
PARAMETER_COUNTS = (1, 3, 4, 5, 7)  # of ICC's five parametric curves


@dataclass(frozen=True)
class Profile:
    curves: np.ndarray  # (3, 65536): the linear value of each code, per channel
    to_rec709: np.ndarray  # (3, 3)


def as_srgb(codes: np.ndarray, embedded: bytes, path: Path) -> np.ndarray:
    """Integer RGB under a profile as sRGB codes: unchanged if the profile is sRGB, else in 16 bits."""
    try:
        profile = _parsed(embedded)
    except (OSError, KeyError, IndexError, TypeError, ValueError, struct.error) as error:
        raise PanoLessError(
            f"{path} has a colour profile that is damaged or is not made of primaries and curves; convert the "
            "image to sRGB, or name its space with --colour-space."
        ) from error
    if profile is None:
        return codes
    curves = profile.curves[:, :: 65535 // np.iinfo(codes.dtype).max]
    linear = cv2.transform(cv2.merge([curves[i].take(codes[..., i]) for i in range(3)]), profile.to_rec709)
    return srgb_codes(linear)


def srgb_codes(linear: np.ndarray) -> np.ndarray:
    """Linear light, clipped to 0 to 1, as 16-bit sRGB."""
    return _encoding_table().take((linear.clip(0, 1) * 65535 + 0.5).astype(np.uint16))


@lru_cache(1)
def _encoding_table() -> np.ndarray:
    return (65535 * to_srgb(LEVELS)).round().astype(np.uint16)


@lru_cache(8)
def _parsed(embedded: bytes) -> Profile | None:
    """None for sRGB."""
    header = ImageCms.ImageCmsProfile(io.BytesIO(embedded)).profile
    (count,) = struct.unpack_from(">I", embedded, TAG_TABLE)
    entries = struct.iter_unpack(">4sII", embedded[TAG_TABLE + 4 :][: 12 * count])
    tags = {name: embedded[start : start + size] for name, start, size in entries}
    if header.xcolor_space == "GRAY":
        names = [b"kTRC"] * 3
        matrix = np.eye(3)
    else:
        names = [b"rTRC", b"gTRC", b"bTRC"]
        matrix = np.linalg.solve(_primaries(ImageCms.createProfile("sRGB")), _primaries(header))
    with np.errstate(all="ignore"):
        curves = np.nan_to_num([_curve(tags[name]) for name in names]).clip(0, 1)
    if max(np.abs(curves - from_srgb(LEVELS)).max(), np.abs(matrix - np.eye(3)).max()) < SRGB_TOLERANCE:
        return None
    return Profile(curves.astype(np.float32), matrix)


def _primaries(profile: ImageCms.core.CmsProfile) -> np.ndarray:
    """XYZ of red, green and blue as columns."""
    return np.array([getattr(profile, f"{name}_colorant")[0] for name in ("red", "green", "blue")]).T


def _curve(tag: bytes) -> np.ndarray:
    """A `curv` or `para` tag of the ICC format, at every level."""
    if tag.startswith(b"curv"):
        table = np.frombuffer(tag, ">u2", int.from_bytes(tag[8:12]), 12)
        if len(table) < 2:
            return LEVELS ** (table[0] / 256 if len(table) else 1)
        return np.interp(LEVELS, np.linspace(0, 1, len(table)), table / 65535)
    kind = int.from_bytes(tag[8:10])
    given = [value / 65536 for value in struct.unpack_from(f">{PARAMETER_COUNTS[kind]}i", tag, 12)]
    gamma, a, b, c, d, e, f = given + [0.0, 1, 0, 0, 0, 0, 0][len(given) :]
    power = (a * LEVELS + b).clip(0) ** gamma
    return power + c if kind < 3 else np.where(d <= LEVELS, power + e, c * LEVELS + f)
