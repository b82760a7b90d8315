"""Times the rasteriser, forward plus backward, beside the tests' plain-torch one: `make bench-raster`."""

import os
import re
import runpy
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from panoless.trainer.raster import blending, rasterise

SIZE, SURFELS, ROUNDS = 400, 20_000, 3
ORACLE = runpy.run_path(str(Path(__file__).parent.parent / "tests/oracle.py"))


def milliseconds(rasteriser: Callable[..., Any], repeats: int) -> float:
    """The quickest of `repeats` passes over a random cloud whose surfels are 0.7 to 7 pixels in deviation."""
    surfels = [tensor.requires_grad_() for tensor in ORACLE["random_surfels"](0, SURFELS, sizes=(0.005, 0.05))]
    camera = ORACLE["oblique_camera"](SIZE, SIZE)
    times = []
    cotangents = None
    for _ in range(repeats):
        start = time.perf_counter()
        buffers = rasteriser(*surfels, camera)
        images = [getattr(buffers, name) for name in ORACLE["IMAGES"]]
        cotangents = cotangents or [torch.randn(image.shape) for image in images]
        torch.autograd.grad(images, surfels, cotangents)
        times.append(time.perf_counter() - start)
    return 1000 * min(times)


def in_a_process(task: str, threads: int, **environment: str) -> str:
    environment |= {"NUMBA_NUM_THREADS": str(threads), "OMP_NUM_THREADS": str(threads)}
    return subprocess.check_output([sys.executable, __file__, task], env=os.environ | environment, text=True).strip()


def vector_instructions() -> str:
    """Packed arithmetic in the compiled kernels: x86's `...ps` and Arm's `.4s`."""
    milliseconds(rasterise, 1)
    packed = re.compile(r"\bv?(?:fn?m\w+|mul|add|sub|div)ps\b|\bf(?:ml[as]|mul|add|sub|div)\S*\s.*\.4s")
    kernels = blending.blend, blending.blend_backward
    return " and ".join(str(len(packed.findall(k.inspect_asm(k.signatures[0])))) for k in kernels)


def main() -> None:
    one, two = np.min([[float(in_a_process("ours", threads)) for threads in (1, 2)] for _ in range(ROUNDS)], 0)
    plain = float(in_a_process("plain", 2))
    with tempfile.TemporaryDirectory() as no_cache:  # cached kernels do not show their assembly
        packed = in_a_process("assembly", 2, NUMBA_CACHE_DIR=no_cache)
    print(f"{SIZE} px, {SURFELS} surfels, forward plus backward")
    print(f"plain torch, 2 threads {plain:8.1f} ms")
    print(f"ours, 1 thread         {one:8.1f} ms")
    print(f"ours, 2 threads        {two:8.1f} ms: {plain / two:.0f} x plain torch, {one / two:.2f} x one thread")
    print(f"vector instructions in the forward and backward kernels: {packed}")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["ours"]:
            print(milliseconds(rasterise, 40))
        case ["plain"]:
            print(milliseconds(ORACLE["rasterise"], 2))
        case ["assembly"]:
            print(vector_instructions())
        case _:
            main()
