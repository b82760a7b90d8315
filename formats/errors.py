"""The one exception that is meant for users."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class PanoLessError(Exception):
    """A problem that the user can fix. The message is one line that names the cause."""


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Blame `path` for what the file system refuses."""
    try:
        yield
    except OSError as error:
        raise PanoLessError(f"Cannot write {path}: {error.strerror or error}.") from error
