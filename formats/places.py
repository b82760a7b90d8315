"""Where a path leads, so that what is checked is what is written."""

import os
from collections.abc import Iterable
from pathlib import Path

from .events import Event


def resolved(path: Path) -> Path:
    """Absolute, without links or `..`. Unlike `Path.resolve` in Blender's Python, it does not raise on a loop."""
    return Path(os.path.realpath(path))


def holds(place: Path, path: Path) -> bool:
    """Whether `path` leads to the resolved `place`, or into it. Neither need exist."""
    path = resolved(path)
    return path.is_relative_to(place) or any(_is_same(part, place) for part in (path, *path.parents))


def first_held(place: Path, paths: Iterable[Path]) -> Path | None:
    """One of the existing `paths` that would go with `place`. They are only listed if something is there."""
    return next((path for path in paths if holds(place, path)), None) if os.path.exists(place) else None


def written(output: Path) -> Event:
    """A job's last event. It names the output as it was typed, unless that leads nowhere, as `absent/../out` does."""
    return Event("done", str(output if output.exists() else resolved(output)))


def _is_same(one: Path, other: Path) -> bool:
    """Names can differ and still mean one file: by case on macOS, or through a second mount."""
    try:
        return one.samefile(other)
    except OSError:
        return False
