"""Choosing where the rasteriser runs."""

import contextlib
import importlib.util
import os
import re
import sys
import textwrap
import traceback
from collections.abc import Callable

import numpy as np
import platformdirs
import torch

from ...formats.camera import Camera
from ...formats.errors import PanoLessError
from . import rasterise

LOG = "gsplat.log"  # in the user's folder of logs
LONGEST_CAUSE = 300  # characters; a compiler's line starts with a long path
COMPILER_ERROR = re.compile(r"\b(error|fatal)( \w+)? *:")  # as GCC, nvcc and MSVC mark one


def choose_device(wanted: str, say: Callable[[str], None]) -> str:
    """'cpu' or 'cuda', for 'auto', 'cpu' or 'cuda'. Says which, and why."""
    obstacle = "as asked" if wanted == "cpu" else _cuda_obstacle(say)
    if obstacle and wanted == "cuda":
        raise PanoLessError(f"Cannot use CUDA: {obstacle}.")
    say(f"Using the CPU ({obstacle})." if obstacle else f"Using CUDA ({torch.cuda.get_device_name()}).")
    return "cpu" if obstacle else "cuda"


def describe_device() -> str:
    """What 'auto' expects to pick, without waiting for gsplat to compile."""
    if not torch.cuda.is_available():
        return "CPU"
    name = torch.cuda.get_device_name()
    return f"CUDA ({name})" if importlib.util.find_spec("gsplat") else f"CPU (the {name} needs gsplat)"


def _cuda_obstacle(say: Callable[[str], None]) -> str | None:
    if not torch.cuda.is_available():
        return "torch finds no CUDA device"
    if not importlib.util.find_spec("gsplat"):
        return "gsplat is not installed; install PanoLess with its cuda extra"
    say("Loading gsplat. It compiles on first use, which takes several minutes.")
    try:
        if not _load_gsplat():
            return "gsplat needs the CUDA toolkit's nvcc to compile, and found none"
        _draw_once()
    except Exception as error:  # whatever the compiler, the loader or the driver raises
        return f"gsplat failed to build or run: {_explained(error)}"
    return None


def _load_gsplat() -> bool:
    """Torch builds it with the `ninja` on the PATH, which lacks ours unless the environment was activated."""
    import ninja

    folders = os.environ.get("PATH", os.defpath).split(os.pathsep)
    if ninja.BIN_DIR and ninja.BIN_DIR not in folders:
        os.environ["PATH"] = os.pathsep.join([ninja.BIN_DIR, *folders])
    with contextlib.redirect_stdout(sys.stderr):
        return importlib.import_module("gsplat.cuda._backend")._C is not None


def _draw_once() -> None:
    """Check that the kernels run, before any work depends on them."""
    surfel = [[0.0, 0, -1]], [[1.0, 0, 0, 0]], [[0.1, 0.1]], [0.5], [[1.0]]
    camera = Camera.from_angle(np.eye(4), 16, 16, 1.0)
    positions, rotations, scales, opacities, features = (torch.tensor(part, device="cuda") for part in surfel)
    if not rasterise(positions, rotations, scales, opacities, features, camera).alpha.any():
        raise RuntimeError("its kernels draw nothing on this GPU")


def _explained(error: Exception) -> str:
    """A compiler's pages of output do not fit a message, so they go to a file that it names."""
    whole = "".join(traceback.format_exception(error))
    lines = str(error).strip().splitlines() or [type(error).__name__]
    cause = next((line for line in lines if COMPILER_ERROR.search(line)), lines[0])
    try:
        log = platformdirs.user_log_path("panoless", ensure_exists=True) / LOG
        log.write_text(whole, encoding="utf-8")
    except OSError:
        sys.stderr.write(whole)
        return textwrap.shorten(cause, LONGEST_CAUSE)
    return f"{textwrap.shorten(cause, LONGEST_CAUSE)}; the whole error is in {log}"
