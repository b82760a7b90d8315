"""Compiling kernels with Numba, and keeping them compiled."""

import hashlib
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core import event
from numba.extending import register_jitable

OPTIONS: dict[str, Any] = {"no_cfunc_wrapper": True, "error_model": "numpy", "fastmath": {"contract", "nsz", "arcp"}}
# Numba recompiles a kernel when its own file changes. These files hold code that other files' kernels inline.
SHARED_SOURCES = ("compute/*.py", "model/*.py", "raster/layout.py", "trust/voxels.py", "fuse/reflections.py")


def _cache_folder() -> str:
    trainer = Path(__file__).parent.parent
    sources = sorted(path for pattern in SHARED_SOURCES for path in trainer.glob(pattern))
    key = hashlib.sha256(b"".join(path.read_bytes() for path in sources) + sys.prefix.encode()).hexdigest()[:12]
    return str(Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("panoless")) / f"kernels-{key}")


CACHE_FOLDER = _cache_folder()


def kernel(function: Callable[..., Any]) -> Any:
    """A compiled function that Python calls. It releases the GIL, so `threads` can run it on every core."""
    others, numba.config.CACHE_DIR = numba.config.CACHE_DIR, CACHE_FOLDER  # type: ignore[attr-defined]
    try:
        return numba.njit(function, nogil=True, cache=True, **OPTIONS)
    finally:
        numba.config.CACHE_DIR = others  # type: ignore[attr-defined]


def inlined(function: Callable[..., Any]) -> Any:
    """A function that kernels call. Called from Python it is itself, so plain arithmetic also runs on tensors."""
    return register_jitable(forceinline=True, _nrt=False, **OPTIONS)(function)


def called(function: Callable[..., Any]) -> Any:
    """Like `inlined`, for a function so long that a copy in each caller would only slow compilation."""
    return register_jitable(_nrt=False, **OPTIONS)(function)


@contextmanager
def on_first_compile(announce: Callable[[], None]) -> Iterator[None]:
    """Call `announce` once if a kernel turns out not to be cached."""
    pending = [announce]

    class Watcher(event.Listener):
        def on_start(self, started: event.Event) -> None:
            if started.data["dispatcher"].targetoptions.get("nogil") and pending:
                pending.pop()()

        def on_end(self, ended: event.Event) -> None:
            """Only the start matters."""

    with event.install_listener("numba:compile", Watcher()):
        yield
