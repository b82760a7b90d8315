"""Turning each stage's own progress into events about the whole job, and timing the stages."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ...formats.colour import to_bytes
from ...formats.events import Event, Listener, ignore, overall_fraction
from ...formats.previews import write_preview
from ..model import cubemap

PREVIEW_HEIGHT = 192  # pixels; enough for a sidebar
PREVIEW_INTERVAL = 1.0  # seconds; drawing one takes time from the solver

Show = Callable[[float, np.ndarray | None], None]  # as `Progress.advance`


class Progress:
    def __init__(self, shares: dict[str, float], listener: Listener = ignore, preview: Path | None = None) -> None:
        """`shares` names the stages in order, each with its usual part of the time. `preview` has been checked."""
        self.listener = listener
        self.timings: dict[str, float] = {}
        self.warnings: list[str] = []
        self._shares = shares
        self._stage = next(iter(shares))
        self._fraction = 0.0
        self._preview = preview
        self._previewed = -np.inf

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self._stage = name
        start = time.perf_counter()
        self.advance(0)
        yield
        self.timings[name] = round(time.perf_counter() - start, 2)
        self.advance(1)

    def advance(self, fraction: float, atlas: np.ndarray | None = None) -> None:
        """Say how much of the stage is done, and perhaps what the map is so far."""
        self._fraction = max(self._fraction, overall_fraction(self._shares, self._stage, fraction))
        self.listener(Event("progress", self._stage, self._fraction))
        if atlas is not None and self._preview and time.monotonic() > self._previewed + PREVIEW_INTERVAL:
            self._previewed = time.monotonic()
            if write_preview(self._preview, to_bytes(cubemap.to_equirect(atlas, PREVIEW_HEIGHT)[..., :3])):
                self.listener(Event("preview", str(self._preview)))

    def note(self, text: str) -> None:
        self.listener(Event("note", text))

    def warn(self, text: str) -> None:
        self.warnings.append(text)
        self.listener(Event("warning", text))
