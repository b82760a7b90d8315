"""What generating a dataset costs, over Cycles' bare time for the same frames.

    python benchmarks/generator.py [SCENE] [the generator's settings]

The bare time is that of the frames' own render calls, in a second pass that builds the same scene and writes nothing.
The generator's time is all of it: the scene, the true maps, every file, the visibility and the hashes.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import bpy
import numpy as np
from panoless.benchmark_gen import cycles, options
from panoless.benchmark_gen.arcs import plan_views
from panoless.benchmark_gen.generate import generate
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scene", nargs="?", default="vase")
    options.add_settings(parser)
    parser.set_defaults(size=400, samples=16, train_views=20, test_views=40)  # a small job, where overhead shows most
    arguments = parser.parse_args()
    recipe = options.recipe_of(arguments)
    with tempfile.TemporaryDirectory() as folder, cycles.quiet():
        whole = timed(lambda: generate(recipe, Path(folder, "dataset"), device=arguments.device))
        bare = bare_render(recipe, arguments.device)
    print(
        f"{arguments.scene}: {recipe.train_views + recipe.test_views} views, {recipe.size} px, {recipe.samples} samples"
    )
    for clock, ours, alone in zip(("wall", "CPU"), whole, bare, strict=True):
        print(f"{clock:>5}: generator {ours:.1f} s, Cycles alone {alone:.1f} s, ratio {ours / alone:.3f}")


if __name__ == "__main__":
    main()
