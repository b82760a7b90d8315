"""A phone camera's faults: what it does in each frame, and how it turns light into codes."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ..formats.colour import MID_GREY, from_srgb, to_bytes
from ..formats.sphere import unit
from .recipe import FAULTS, Recipe

RESPONSE_SAMPLES = 1 << 16  # of the curve, from which its inverse is interpolated


@dataclass(frozen=True)
class Exposure:
    """One frame. Turns are rotation vectors in radians, in the camera's frame: X right, Y up and Z backward."""

    stops: float
    readout_turn: np.ndarray  # from the top row to the bottom row; the listed pose is the middle's
    blur_turn: np.ndarray  # while a row is exposed, about the same axis


@dataclass(frozen=True)
class Phone:
    """The settings of the same names. With a `contrast` of 1 and the rest 0, the camera is ideal."""

    contrast: float
    shoulder: float
    vignetting: float
    rolling_shutter: float
    motion_blur: float
    noise: float
    flicker: float
    seed: int

    @classmethod
    def of(cls, recipe: Recipe) -> "Phone":
        return cls(**{name: recipe.fault(name) for name in FAULTS}, seed=recipe.seed)

    def exposure(self, index: int) -> Exposure:
        rng = np.random.default_rng([self.seed, 3, index])
        turn = np.radians(unit(rng.normal(size=3)) * rng.normal())  # its RMS is one degree
        return Exposure(self.flicker * rng.normal(), self.rolling_shutter * turn, self.motion_blur * turn)

    def develop(self, light: np.ndarray, index: int) -> np.ndarray:
        """The 8-bit sRGB frame for a square of (size, size, 3) linear light."""
        steps = (2 * np.arange(len(light)) + 1) / len(light) - 1
        falloff = 1 - self.vignetting * (steps[:, None] ** 2 + steps**2) / 2
        sensed = light.clip(0) * falloff[..., None] * 2 ** self.exposure(index).stops
        grain = np.random.default_rng([self.seed, 4, index]).normal(size=light.shape)
        return to_bytes(self._response(sensed + self.noise * np.sqrt(MID_GREY * sensed) * grain))

    def describe(self, names: list[str]) -> dict[str, Any]:
        """The content of `truth/phone.json`, for frames of these names."""
        light = 2**self.shoulder * np.linspace(0, 1, RESPONSE_SAMPLES) ** 2
        response = np.interp(from_srgb(np.arange(256) / 255), self._response(light), light)
        frames = [
            {"file_path": name} | {key: np.array(value).tolist() for key, value in asdict(self.exposure(index)).items()}
            for index, name in enumerate(names)
        ]
        return asdict(self) | {"response": response.tolist(), "frames": frames}

    def _response(self, light: np.ndarray) -> np.ndarray:
        """A power about mid grey, and above mid grey Reinhard's curve with a white point. Mid grey stays as it is."""
        white = 2**self.shoulder
        steep = self._steepened(light.clip(0, white))
        above = ((steep - MID_GREY) / (1 - MID_GREY)).clip(0)
        top = (self._steepened(white) - MID_GREY) / (1 - MID_GREY)
        return np.minimum(steep, MID_GREY) + (1 - MID_GREY) * above * (1 + above / top**2) / (1 + above)

    def _steepened(self, light: Any) -> Any:
        return MID_GREY * (light / MID_GREY) ** self.contrast
