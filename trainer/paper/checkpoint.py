"""A training run's state, kept beside its output so that the same command can take the run up again."""

import hashlib
import json
import os
import time
import zipfile
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ...formats.errors import PanoLessError
from ...formats.folders import replacing
from ..capture.frame import Frame
from ..settings import Settings
from .recipe import Recipe

FORMAT_VERSION = 1
INTERVAL = 60.0  # seconds of work that a kill can lose; a save takes well under one
MARK = ".checkpoint-"  # between the output's name and the start of the fingerprint

State = dict[str, np.ndarray]


class Checkpoint:
    """Other frames, settings or seeds get another file, so one run never takes up or overwrites another's."""

    def __init__(self, output: Path, frames: list[Frame], settings: Settings, warn: Callable[[str], None]) -> None:
        self._fingerprint = _fingerprint(frames, Recipe.of(settings), settings.seed)
        self._warn = warn
        output = output.resolve()
        self.path = output.with_name(f"{output.name}{MARK}{self._fingerprint[:8]}.npz")
        self._scratch = self.path.with_suffix(".partial")
        self.earlier_seconds = 0.0  # spent by interrupted runs on the loaded state
        self._started = self._saved = time.monotonic()
        self._has_failed = False

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._saved + INTERVAL

    def load(self) -> State | None:
        if not self.path.is_file():
            return None
        try:
            with self.path.open("rb") as file:
                state = dict(np.load(file))
            if (version := int(state["format_version"])) > FORMAT_VERSION:
                raise PanoLessError(f"{self.path} has format version {version}; update PanoLess, or delete it.")
            if str(state["fingerprint"]) != self._fingerprint:
                raise ValueError("it belongs to another run")
            self.earlier_seconds = float(state["seconds"])
        except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
            self._warn(f"Starting afresh, since {self.path.name} cannot be used: {error}")
            return None
        return state

    def save(self, state: State) -> None:
        """The last checkpoint stays until the new one is whole. Training goes on even if it cannot be written."""
        seconds = self.earlier_seconds + time.monotonic() - self._started
        arrays: dict[str, Any] = {"format_version": FORMAT_VERSION, "fingerprint": self._fingerprint, **state}
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(self.path, self._scratch) as scratch, scratch.open("wb") as file:
                np.savez(file, seconds=seconds, **arrays)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            if not self._has_failed:
                self._warn(f"Cannot write {self.path.name}, so this run may not resume: {error.strerror or error}.")
            self._has_failed = True
        self._saved = time.monotonic()

    def remove(self) -> None:
        for path in filter(Path.is_file, (self.path, self._scratch)):
            path.unlink()


def _fingerprint(frames: list[Frame], recipe: Recipe, seed: int) -> str:
    """A hash of all that training reads. Cameras are rounded, as another machine's last bits may differ."""
    digest = hashlib.sha256(json.dumps([asdict(recipe), seed], sort_keys=True).encode())
    for frame in frames:
        camera = frame.camera
        numbers = [*camera.to_world.ravel(), *camera.focal, *camera.centre, *frame.exposure, *frame.window]
        for array in (np.round(numbers, 8) + 0.0, np.array(frame.mask.shape), frame.colour, frame.mask):
            digest.update(array.tobytes())
    return digest.hexdigest()
