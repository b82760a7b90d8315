"""What a user can choose. This module imports nothing heavy, so that the command line can read it."""

from dataclasses import dataclass

from ..formats.axes import UPS
from ..formats.errors import PanoLessError

PRESETS = ("draft", "standard", "paper")
DEVICES = ("auto", "cpu", "cuda")
FILLS = ("smooth", "blur", "none")
ABLATIONS = ("roughness", "no-silhouette", "no-normal")  # of the paper's recipe: its Table 3
MAP_HEIGHTS = (512, 4096)  # smallest and largest
MAX_STEPS = 1_000_000
POINTS = (100, 2_000_000)  # fewest and most


@dataclass(frozen=True)
class Settings:
    preset: str = "standard"
    device: str = "auto"
    steps: int | None = None  # of the surfel stage, one view each; by default the preset's
    seed: int = 0
    map_height: int | None = None  # by default what the capture resolves
    fill: str | None = None  # of unseen directions; by default "smooth", or "none" for the paper's recipe
    reflectance: tuple[float, float, float] | None = None  # head on, linear; by default measured, if the frames tell it
    points: int | None = None  # that the paper's recipe starts from; by default as published
    ablation: str | None = None  # of the paper's recipe
    colour_space: str | None = None  # of the frames, by its OpenColorIO name; by default what each file says
    up: str | None = None  # of the poses' world; by default +Z, or "cameras" for a COLMAP model

    def __post_init__(self) -> None:
        if self.preset != "paper" and (self.points, self.ablation) != (None, None):
            raise PanoLessError("Only the paper preset takes a number of points or an ablation.")
        if self.points is not None and not POINTS[0] <= self.points <= POINTS[1]:
            raise PanoLessError(f"The points must be from {POINTS[0]} to {POINTS[1]}, not {self.points}.")
        if self.ablation not in (*ABLATIONS, None):
            raise PanoLessError(f"The ablation must be one of {', '.join(ABLATIONS)}.")
        if self.up not in (*UPS, None):
            raise PanoLessError(f"The up axis must be one of {', '.join(UPS)}.")
        for name, choices in (("preset", PRESETS), ("device", DEVICES), ("fill", (*FILLS, None))):
            if getattr(self, name) not in choices:
                raise PanoLessError(f"The {name} must be one of {', '.join(filter(None, choices))}.")
        for name, (low, high) in (("steps", (0, MAX_STEPS)), ("seed", (0, 2**63)), ("map_height", MAP_HEIGHTS)):
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise PanoLessError(f"The {name.replace('_', ' ')} must be from {low} to {high}, not {value}.")
        if self.reflectance and not all(0.01 <= value <= 1 for value in self.reflectance):
            raise PanoLessError("Each channel of the reflectance must be from 0.01 to 1.")
