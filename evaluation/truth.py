"""What a dataset knows: a generated one, the paper's, or any NeRF-style one, each as far as it has truth."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..formats import dataset as names
from ..formats.errors import PanoLessError
from ..formats.transforms import ListedFrame, read_json, read_transforms
from .files import find_map, read_map

TEST_CAMERAS = "transforms_test.json"
TRAINING_CAMERAS = (names.TRUE_CAMERAS, "transforms_train.json", "transforms.json")  # the first that exists


@dataclass(frozen=True)
class Truth:
    environment: np.ndarray | None  # (H, 2 H, 3), linear
    visibility: np.ndarray | None  # (H, 2 H, 3), 0 to 1
    tests: list[ListedFrame]
    training: list[ListedFrame]


def read_truth(dataset: Path, true_map: Path | None = None, most_views: int | None = None) -> Truth:
    """`true_map` stands in for the dataset's own. With `most_views`, test views are picked evenly."""
    if not dataset.is_dir():
        raise PanoLessError(f"{dataset} is not a folder.")
    record = read_json(dataset / names.RECORD) if (dataset / names.RECORD).is_file() else {}
    if isinstance(version := record.get("format_version"), int) and version > names.FORMAT_VERSION:
        raise PanoLessError(f"{dataset} has format version {version}; update PanoLess to open it.")
    environment = true_map or find_map((dataset / names.TRUE_ENVIRONMENT).with_suffix(""))
    visibility = find_map((dataset / names.TRUE_VISIBILITY).with_suffix(""))
    tests = _first_listing(dataset, (TEST_CAMERAS,))
    if not environment and not tests:
        raise PanoLessError(f"{dataset} has no truth: neither {names.TRUE_ENVIRONMENT} nor {TEST_CAMERAS}.")
    count = len(tests) if most_views is None else min(most_views, len(tests))
    return Truth(
        read_map(environment) if environment else None,
        read_map(visibility, is_colour=False) if visibility else None,
        [tests[int((index + 0.5) * len(tests) / count)] for index in range(count)],
        _first_listing(dataset, TRAINING_CAMERAS),
    )


def _first_listing(dataset: Path, files: tuple[str, ...]) -> list[ListedFrame]:
    return next((read_transforms(dataset / name) for name in files if (dataset / name).is_file()), [])
