"""The arguments of `panoless benchmark`. Its work is imported only when it runs."""

import argparse
from pathlib import Path

from ...benchmark_gen.arguments import SCENE_HELP
from ...benchmark_gen.options import add_blender
from ...benchmark_gen.recipe import SETTINGS, Recipe
from ...formats.events import Event, Listener
from ...formats.extras import require
from ...trainer.settings import DEVICES, PRESETS
from ..options import chosen
from .plan import STUDY_SCENES, Plan

RENDERING = ("size", "samples", "train_views", "test_views", "map_height")  # a scene file can set the rest


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="what is already done here is kept")
    add(
        "--scenes",
        nargs="+",
        metavar="SCENE",
        help=f"a dataset's folder, {SCENE_HELP}; default: {' '.join(Plan.scenes)}",
    )
    add("--presets", nargs="+", choices=PRESETS, help="default: all")
    add("--seeds", nargs="+", type=int, metavar="N", help="default: 0")
    add("--studies", nargs="*", choices=STUDY_SCENES, help="default: all; name none to skip them")
    add("--paper-steps", type=int, metavar="N", help="the paper's whole schedule scales with it; default: 45000")
    add("--paper-points", type=int, metavar="N", help="that it starts from; default: 100000")
    add("--lpips", action="store_true", help="add LPIPS, which needs the lpips extra and is slow on a CPU")
    add("--device", choices=DEVICES, help="default: auto")
    add("--scheduler", metavar="ADDRESS", help="of a Dask cluster that sees the same folders; default: run here")
    add_blender(parser)
    group = parser.add_argument_group("rendering", "For the scenes that are not datasets yet.")
    for name in RENDERING:
        words = f"{SETTINGS[name].help}; default: {getattr(Recipe, name)}"
        group.add_argument("--" + name.replace("_", "-"), type=int, metavar="N", help=words)


def run(arguments: argparse.Namespace, listener: Listener) -> None:
    arguments.rendering = {name: value for name in RENDERING if (value := getattr(arguments, name)) is not None}
    plan = chosen(Plan, arguments)
    require("benchmark")
    from .sweep import benchmark

    listener(Event("done", str(benchmark(plan, arguments.output, arguments.scheduler, listener, arguments.blender))))
