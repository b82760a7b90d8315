"""Choosing where the rasteriser runs."""

import contextlib
import importlib.util
import sys
from collections.abc import Callable

import torch

from ..formats.errors import PanoLessError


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
    say("Loading gsplat. It compiles on first use, which takes several minutes.")
    try:
        with contextlib.redirect_stdout(sys.stderr):
            from gsplat.cuda._backend import _C
    except ModuleNotFoundError as error:
        return f"{error.name} is not installed; install PanoLess with its cuda extra"
    except Exception as error:  # whatever the compiler or the loader raises
        return f"gsplat failed to build or load: {str(error).strip().partition(chr(10))[0][:200]}"
    return None if _C else "gsplat needs the CUDA toolkit's nvcc to compile, and found none"
