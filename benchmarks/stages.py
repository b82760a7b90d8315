"""What each stage costs and gains, beside the time that Cycles takes to render the same frames: `make bench`.

    python benchmarks/stages.py [SCENE] [the generator's settings]

Whole commands are timed with warm kernels. A stage's gain is the difference from a run that stops short of it.
"""

import argparse
import json
import os
import runpy
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from unittest import mock

from panoless.benchmark_gen import cycles, options
from panoless.benchmark_gen.generate import generate
from panoless.evaluation.evaluate import evaluate
from panoless.trainer import stages
from panoless.trainer.reconstruction import reconstruct
from panoless.trainer.settings import Settings

bare_render = runpy.run_path(str(Path(__file__).with_name("generator.py")))["bare_render"]


def command(dataset: Path, result: Path, preset: str) -> tuple[float, float]:
    """Wall seconds and peak gigabytes."""
    words = ["reconstruct", str(dataset), "-o", str(result), "--preset", preset, "--device", "cpu"]
    start, process = (
        time.perf_counter(),
        subprocess.Popen([sys.executable, "-m", "panoless", *words, "--progress", "none"]),
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("The reconstruction failed.")
    return time.perf_counter() - start, usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)


def scores(result: Path, dataset: Path) -> str:
    found = evaluate(result, dataset)
    seen, normals, views = found["map_seen"]["psnr"], found["normals"]["mean"], found["views_object"]["psnr"]
    return f"{seen:6.2f} dB {normals:6.3f} deg {views:6.2f} dB"


def stop_after(stage: str, dataset: Path, result: Path) -> None:
    """The standard preset up to `stage`, and then the plainest fusion."""
    plain = {"standard": replace(stages.PRESETS["standard"], sharpening_passes=1)}
    align = (lambda frames, first, *_: first) if stage == "start" else stages.schedule.align
    with mock.patch.dict(stages.PRESETS, plain), mock.patch.object(stages.schedule, "align", align):
        reconstruct(dataset, result, Settings(device="cpu", steps=None if stage == "splat" else 0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scene", nargs="?", default="vase")
    options.add_settings(parser)
    parser.set_defaults(train_views=100, test_views=4, samples=16, size=400)
    recipe = options.recipe_of(parser.parse_args())
    with tempfile.TemporaryDirectory() as folder:
        dataset, result = Path(folder, "dataset"), Path(folder, "result")
        with cycles.quiet():
            generate(recipe, dataset, device="cpu")
            rendering = bare_render(replace(recipe, test_views=0), "cpu")[0]
        print(f"{recipe.train_views} views at {recipe.size} px; Cycles at {recipe.samples} samples: {rendering:.1f} s")
        print(f"{'':42}seen map   normals     new views")
        for stage in ("start", "align", "splat"):
            stop_after(stage, dataset, result)
            print(f"up to {stage:35}{scores(result, dataset)}", flush=True)
        for preset in ("draft", "standard"):
            seconds, memory = command(dataset, result, preset)
            cost = f"{preset:8} {seconds:5.1f} s, {seconds / rendering:.2f} of Cycles, {memory:.1f} GB"
            print(f"{cost:41}{scores(result, dataset)}")
            timings = json.loads((result / "report.json").read_text())["timings"]
            print("    " + ", ".join(f"{stage} {seconds:.1f} s" for stage, seconds in timings.items()), flush=True)


if __name__ == "__main__":
    main()
