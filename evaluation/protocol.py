"""The choices in scoring. This module imports nothing heavy, so that the command line can read it."""

from dataclasses import dataclass
from pathlib import Path

from ..formats.errors import PanoLessError
from ..formats.extras import require

FORMAT_VERSION = 1  # of the scores' JSON
BACKGROUNDS = {"black": 0.0, "white": 1.0}
DEFAULT_MAP_HEIGHT = 512  # rows; a finer true map is averaged down to this
MAP_HEIGHTS = (16, 4096)  # smallest and largest


@dataclass(frozen=True)
class Protocol:
    lpips: bool = False
    map_height: int | None = None  # at which maps are compared
    match_gain: bool = False  # divide out one factor per channel from the map first
    align: bool = False  # first move the result into the dataset's world frame, by its cameras
    background: str = "black"  # behind the views
    test_views: int | None = None  # at most so many, spread evenly
    true_map: Path | None = None  # in place of the dataset's
    views: Path | None = None  # a folder of the method's test views
    device: str = "auto"

    def __post_init__(self) -> None:
        if self.map_height is not None and not MAP_HEIGHTS[0] <= self.map_height <= MAP_HEIGHTS[1]:
            raise PanoLessError(f"The map height must be from {MAP_HEIGHTS[0]} to {MAP_HEIGHTS[1]}.")
        if self.test_views is not None and self.test_views < 0:
            raise PanoLessError("The number of test views cannot be negative.")
        if self.background not in BACKGROUNDS:
            raise PanoLessError(f"The background must be {' or '.join(BACKGROUNDS)}.")
        if self.lpips:
            require("lpips")
