"""The arguments of `panoless evaluate` and `panoless partial`. Their work is imported only when they run."""

import argparse
import json
from dataclasses import fields
from pathlib import Path
from typing import Any

from ..formats.events import Listener
from ..formats.places import written
from ..trainer.settings import DEVICES
from .protocol import BACKGROUNDS, DEFAULT_MAP_HEIGHT, Protocol


def chosen[T](kind: type[T], arguments: argparse.Namespace) -> T:
    """A dataclass from the arguments of the same names; one that was not given keeps its field's default."""
    values: dict[str, Any] = {one.name: getattr(arguments, one.name, None) for one in fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: tuple(v) if isinstance(v, list) else v for name, v in values.items() if v is not None})


def add_evaluate(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("result", type=Path, metavar="RESULT", help="a result folder, another method's folder, or a map's file")
    add("dataset", type=Path, metavar="DATASET", help="a generated dataset, or one in the paper's layout")
    add("--json", action="store_true", help="print the scores for scripts")
    add("--lpips", action="store_true", help="add LPIPS, which needs the lpips extra and is slow on a CPU")
    add("--views", type=Path, metavar="DIR", help="the method's test views and normals, if they are elsewhere")
    add("--true-map", type=Path, metavar="FILE", help="an equirectangular map, for a dataset that has none")
    add("--map-height", type=int, metavar="ROWS", help=f"default: the true map's, up to {DEFAULT_MAP_HEIGHT}")
    add("--match-gain", action="store_true", help="first divide out the map's tint and exposure")
    add("--align", action="store_true", help="first align the result by its cameras; for one made without poses")
    add("--background", choices=BACKGROUNDS, help="behind the views; default: black")
    add("--test-views", type=int, metavar="N", help="score only so many, spread evenly; default: all")
    add("--device", choices=DEVICES, help="default: auto")


def run_evaluate(arguments: argparse.Namespace, listener: Listener) -> None:
    protocol = chosen(Protocol, arguments)
    from tqdm import tqdm

    from .evaluate import evaluate
    from .tables import describe

    scores = evaluate(arguments.result, arguments.dataset, protocol, listener)
    tqdm.write(json.dumps(scores, allow_nan=False) if arguments.json else describe(scores))


def add_partial(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", type=Path, metavar="SOURCE", help="a NeRF-style dataset, such as a scene of Shiny Blender")
    add("-o", "--output", type=Path, required=True, metavar="DATASET", help="the folder to write")
    add(
        "--toward",
        type=float,
        nargs=3,
        metavar=("X", "Y", "Z"),
        help="the side; default: where the path crosses itself",
    )
    add("--angle", type=float, metavar="DEGREES", help="keep cameras this near to that direction; default: 90")
    add("--train-share", type=float, metavar="SHARE", help="default: 0.4")
    add("--seed", type=int, help="for the split; default: 0")


def run_partial(arguments: argparse.Namespace, listener: Listener) -> None:
    from .hemisphere import Cut, cut_dataset

    cut_dataset(arguments.source, arguments.output, chosen(Cut, arguments), listener)
    listener(written(arguments.output))
