"""A 12-megapixel bracket of five exposures: the whole command, beside OpenCV's merge alone, which gives no panorama.

python benchmarks/ball.py [FOLDER...]     other brackets, as JPEGs with their exposures in EXIF
"""

import importlib
import shutil
import statistics
import sys
import time
from pathlib import Path

import cv2
import numpy as np
from panoless.benchmarks.commands import WORK, panoless
from panoless.formats.decoding import decode

sys.path.append(str(Path(__file__).parents[1] / "tests/ball"))
tripod = importlib.import_module("tripod")

RUNS = 3
DISTANCES = {"small": 16.0, "large": 3.6}  # radii, at which the ball is 400 and 1,850 pixels across


def bracket(name: str) -> Path:
    folder = WORK / f"ball-{name}"
    scratch = WORK / "unfinished-ball"
    if not folder.exists():
        shutil.rmtree(scratch, ignore_errors=True)
        shoot = tripod.Shoot("interior.exr", size=(4000, 3000), focal=3200.0, distance=DISTANCES[name], elevation=15)
        settings = {"aim": (3, -6, 1), "stops": (2, 0, -2, -4, -6), "shake": 0.3, "phone": True, "noise": 2.0}
        tripod.Shoot(**vars(shoot) | settings).write(scratch, fine=1)
        scratch.rename(folder)
    return folder


def opencv_seconds(folder: Path) -> float:
    """Reading, aligning, calibrating and merging, in this process, so that it pays for no start-up and no output."""
    files = sorted(folder.glob("*.jpg"))
    times = np.array([decode(file)[2].exposure for file in files], np.float32)
    start = time.perf_counter()
    pictures = [cv2.imdecode(np.fromfile(file, np.uint8), cv2.IMREAD_COLOR) for file in files]
    cv2.createAlignMTB().process(pictures, pictures)  # type: ignore[arg-type]
    response = cv2.createCalibrateDebevec().process(pictures, times)  # type: ignore[arg-type]
    cv2.createMergeDebevec().process(pictures, times, response)  # type: ignore[arg-type]
    return time.perf_counter() - start


def compare(folder: Path) -> None:
    result = WORK / "ball-result"
    ours = []
    theirs = []
    for _ in range(1 + RUNS):  # the first compiles the kernels
        shutil.rmtree(f"{result}.capture", ignore_errors=True)
        ours.append(panoless("reconstruct", folder, "-o", result))
        theirs.append(opencv_seconds(folder))
    seconds = statistics.median(cost.seconds for cost in ours[1:])
    rival = statistics.median(theirs[1:])
    peak = max(cost.gigabytes for cost in ours[1:])
    print(f"{folder.name}: {seconds:.1f} s and {peak:.2f} GB; OpenCV {rival:.1f} s; ratio {seconds / rival:.2f}")


if __name__ == "__main__":
    for source in map(Path, sys.argv[1:]) if sys.argv[1:] else map(bracket, DISTANCES):
        compare(source)
