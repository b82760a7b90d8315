"""Keeping a second run out of a folder that is filled over time."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from .errors import PanoLessError, writing

PATIENCE = 0.2  # seconds for each try, between which a run can be cancelled


@contextmanager
def locked(file: Path, refusal: str | None = None) -> Iterator[None]:
    """Hold `file` until the block ends or the process dies. If another run holds it, raise the `refusal`, or wait.

    It is an empty database, because SQLite's is the only lock that Blender's Python has on every platform."""
    with writing(file):
        file.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = sqlite3.connect(file, timeout=PATIENCE)
        while not _taken(lock):
            if refusal:
                lock.close()
                raise PanoLessError(refusal)
    except sqlite3.Error as error:
        raise PanoLessError(f"Cannot write {file}: {error}.") from error
    with closing(lock):
        yield


def _taken(lock: sqlite3.Connection) -> bool:
    try:
        lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
    except sqlite3.Error as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
    return lock.in_transaction
