"""What the commands cost on small and large captures, beside Cycles and beside one core. Part of `make bench`."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from panoless.benchmark_gen.recipe import SCENES
from panoless.benchmarks.clip import clip
from panoless.benchmarks.commands import WORK, Cost, generated, panoless, scores, stages
from panoless.evaluation.evaluate import evaluate
from panoless.formats.images import read_exr, write_exr, write_image
from panoless.formats.transforms import read_transforms, write_transforms
from panoless.pipeline import reconstruct
from panoless.tools import in_blender
from panoless.trainer.render import render
from PIL import Image

# A pairing of shape, world and path on which nothing was tuned.
SCENE = f"--hdri {SCENES / 'hdri/interior.exr'} --hdri-rotation 130 --path cross --span 60"
SAMPLES = 4  # per pixel; few, since noise does not affect the times
CYCLES_VIEWS = 10  # of the 100, spread evenly, from which Cycles' time for all is taken
PAIRS = 3  # of runs on one core and on all, since a shared machine's speed varies
RESULT = WORK / "result"


def capture(views: int, size: int) -> Path:
    settings = f"{SCENE} --samples {SAMPLES} --size {size} --train-views {views} --test-views 4 --map-height 256"
    return generated(f"{views}x{size}", "vase", settings)


def enlarged(source: Path, views: int, size: int, suffix: str) -> Path:
    """The frames at another size, and repeated, since rendering so many would take an hour."""
    folder = WORK / f"{views}x{size}{suffix}"
    frames = read_transforms(source / "transforms_train.json")
    if not (folder / "transforms.json").exists():
        folder.mkdir(exist_ok=True)
        for index, frame in enumerate(frames):
            path = source / (frame.file_path + suffix)
            pixels = read_exr(path) if suffix == ".exr" else np.asarray(Image.open(path))
            (write_exr if suffix == ".exr" else write_image)(
                folder / f"{index}{suffix}", cv2.resize(pixels, (size, size))
            )
        indices = np.arange(views) * len(frames) // views
        cameras = ((f"{index}{suffix}", frames[index].camera().resized(size, size)) for index in indices)
        write_transforms(folder / "transforms.json", cameras)
    return folder


def show(title: str, *words: object, status: int = 0, **environment: str) -> Cost:
    cost = panoless(*words, status=status, **environment)
    print(f"{title:52}{cost}", flush=True)
    return cost


def in_python(title: str, call: Callable[[], object]) -> None:
    """With everything imported."""
    start = time.perf_counter()
    call()
    print(f"{title:52}{time.perf_counter() - start:6.2f} s", flush=True)


def solve(title: str, source: Path, *options: str, **environment: str) -> Cost:
    cost = show(title, "reconstruct", source, "-o", RESULT, "--device=cpu", *options, status=0, **environment)
    print(f"    {stages(RESULT)}")
    return cost


def other_commands(title: str, dataset: Path) -> None:
    """On the result that was made last."""
    print(f"    {scores(RESULT, dataset)}")
    cameras = dataset / "transforms_test.json"
    views = len(read_transforms(cameras))
    show(f"render, {views} views of {title}", "render", RESULT, "--cameras", cameras, "-o", WORK / "views")
    in_python("the same in Python", partial(render, RESULT, cameras, WORK / "views"))
    show(f"evaluate, {views} views of {title}", "evaluate", RESULT, dataset)
    in_python("the same in Python", partial(evaluate, RESULT, dataset))
    show(f"partial, {title}", "partial", dataset, "-o", WORK / "half")


def footage() -> None:
    """The masking model is downloaded, if need be, within the first run's time."""
    video = clip()
    show("frames, the first of a 4K clip", "frames", video, "-o", WORK / "first")
    with tempfile.TemporaryDirectory(dir=WORK) as work:
        solve("standard, a 4K clip of ten seconds", video, f"--work={work}")
        solve("the same, with its masks and poses kept", video, f"--work={work}")


def cycles_seconds() -> float:
    """For the 100 frames at 800 px and 16 samples."""
    file = WORK / "seconds.txt"
    settings = f"{SCENE} --samples 16 --train-views {CYCLES_VIEWS} --test-views 0"
    in_blender.run(Path(__file__).with_name("bare.py"), file, "vase", *settings.split())
    return float(file.read_text()) * 100 / CYCLES_VIEWS


def main() -> None:
    small = capture(20, 200)
    tenth = capture(100, 253)
    usual = capture(100, 800)
    large = {suffix: enlarged(usual, 350, 1200, suffix) for suffix in (".png", ".exr")}
    show("--help", "--help")
    show("doctor", "doctor")
    show("a missing capture", "reconstruct", WORK / "nowhere", "-o", RESULT, status=1)
    show("a wrong option", "reconstruct", usual, "-o", RESULT, "--map-height=9", status=1)
    with tempfile.TemporaryDirectory() as empty:
        solve("standard, 20 x 200, first run", small, NUMBA_CACHE_DIR=empty)
    reconstruct(small, RESULT)  # fills the usual cache
    in_python("standard, 20 x 200, second call in Python", partial(reconstruct, small, RESULT))
    solve("draft, 20 x 200", small, "--preset=draft")
    solve("standard, 20 x 200", small)
    other_commands("20 x 200", small)
    fewer = solve("standard, 100 x 253", tenth)
    solve("draft, 100 x 800", usual, "--preset=draft")
    one_core = partial(solve, "standard, 100 x 800, one core", usual, NUMBA_NUM_THREADS="1", OMP_NUM_THREADS="1")
    pairs = np.array([(one_core().seconds, solve("standard, 100 x 800", usual).seconds) for _ in range(PAIRS)])
    seconds = np.median(pairs[:, 1])
    gains = np.sort(pairs[:, 0] / pairs[:, 1])
    other_commands("100 x 800", usual)
    solve("draft, 350 x 1200, PNG", large[".png"], "--preset=draft")
    peak = max(solve(f"standard, 350 x 1200, {s[1:].upper()}", folder).gigabytes for s, folder in large.items())
    footage()
    rendering = cycles_seconds()
    print(f"share of Cycles' {rendering:.0f} s at 100 x 800: {seconds / rendering:.3f} (goal: at most 0.25)")
    print(f"time for ten times the pixels: {seconds / fewer.seconds:.2f} times (goal: at most 5)")
    print(f"memory at 350 x 1200: {peak:.2f} GB (goal: under 4)")
    print(f"all cores over one: {np.median(gains):.2f}, the median of {gains.round(2)} (goal for two: at least 1.6)")


if __name__ == "__main__":
    main()
