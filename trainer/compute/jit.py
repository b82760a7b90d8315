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
# Numba notices a change only to a kernel's own file, but kernels inline other files' functions, constants and types.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.parent.rglob("*.py")))
_KEY = hashlib.sha256(_SOURCES + sys.prefix.encode()).hexdigest()[:12]
CACHE_FOLDER = f"{os.environ.get('NUMBA_CACHE_DIR') or platformdirs.user_cache_dir('panoless')}/kernels-{_KEY}"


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
