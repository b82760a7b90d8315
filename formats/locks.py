"""Keeping a second run out of a folder that is filled over time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from .errors import PanoLessError, writing


@contextmanager
def locked(file: Path, refusal: str | None = None) -> Iterator[None]:
    """Hold `file` until the block ends or the process dies. If another run holds it, raise the `refusal`, or wait."""
    with writing(file):
        try:
            lock = FileLock(file).acquire(blocking=not refusal)
        except Timeout:
            raise PanoLessError(refusal) from None
    with lock:
        yield
