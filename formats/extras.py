"""The optional parts of the installation, and the heavy ones."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from .errors import PanoLessError

EXTRAS = {  # the modules that each one brings
    "benchmark": ("matplotlib",),
    "cluster": ("distributed",),
    "colmap": ("pycolmap",),
    "colour": ("PyOpenColorIO",),
    "footage": ("av", "colour", "pycolmap", "transformers"),
    "lpips": ("huggingface_hub", "safetensors", "torchmetrics"),
}


def require(extra: str) -> None:
    if missing := [module for module in EXTRAS[extra] if not find_spec(module)]:
        raise PanoLessError(
            f'This needs {missing[0]}; install PanoLess with its {extra} extra: pip install ".[{extra}]".'
        )


@contextmanager
def importing() -> Iterator[None]:
    """Torch makes a million objects that live for ever. Searching them for garbage meanwhile takes half a second."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()
