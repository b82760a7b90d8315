"""What generating a dataset costs, over Cycles' bare time for the same frames.

    python tools/in_blender.py benchmarks/generator.py [SCENE] [the generator's settings]

The bare time is that of the frames' own render calls, in a second pass that builds the same scene and writes nothing.
The generator's time is all of it: the scene, the true maps, every file, the visibility and the hashes.
"""

import argparse
import tempfile
from pathlib import Path

from panoless.benchmark_gen import cycles
from panoless.benchmark_gen.arguments import add_settings, recipe_of
from panoless.benchmark_gen.generate import generate
from panoless.benchmarks.bare import bare_render, timed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scene", nargs="?", default="vase")
    add_settings(parser)
    parser.set_defaults(size=400, samples=16, train_views=20, test_views=40)  # a small job, where overhead shows most
    arguments = parser.parse_args()
    recipe = recipe_of(arguments)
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
