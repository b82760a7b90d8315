"""Cycles' bare time for a scene's frames. As a script, it writes the seconds on the CPU into a file."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import bpy
import numpy as np
from panoless.benchmark_gen import cycles
from panoless.benchmark_gen.arcs import plan_views
from panoless.benchmark_gen.arguments import add_settings, recipe_of
from panoless.benchmark_gen.geometry import Geometry
from panoless.benchmark_gen.recipe import Recipe
from panoless.benchmark_gen.stage import build_stage, show_reflector


def timed(work: Callable[[], object]) -> np.ndarray:
    """Wall and CPU seconds."""
    start = np.array([time.perf_counter(), time.process_time()])
    work()
    return np.array([time.perf_counter(), time.process_time()]) - start


def bare_render(recipe: Recipe, device: str) -> np.ndarray:
    reflector = build_stage(recipe)
    ball = Geometry.of(reflector).ball
    cycles.prepare(recipe.samples, device, ball)
    show_reflector(reflector)
    bpy.context.view_layer.use_pass_normal = bpy.context.view_layer.use_pass_z = False
    total = np.zeros(2)
    for cameras in plan_views(recipe, ball).values():
        for index, camera in enumerate(cameras):
            cycles.aim(camera, index)
            total += timed(bpy.ops.render.render)
    return total


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("scene")
    add_settings(parser)
    arguments = parser.parse_args()
    with cycles.quiet():
        arguments.output.write_text(str(bare_render(recipe_of(arguments), "cpu")[0]))
