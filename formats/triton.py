"""Importing torch's compiler without triton. Nothing here is compiled, and triton prints its leaks at exit."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_triton() -> Iterator[None]:
    """Whatever is imported inside the block finds no triton, unless it was loaded already."""
    loaded = sys.modules.setdefault("triton", None)  # type: ignore[arg-type]  # None makes an import fail
    try:
        yield
    finally:
        if loaded is None:
            del sys.modules["triton"]
