"""Turning each stage's own progress into events about the whole job, and timing the stages."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ...formats.colour import to_bytes
from ...formats.events import Event, Listener, ignore
from ...formats.previews import write_preview
from ..model import cubemap

PREVIEW_HEIGHT = 192
PREVIEW_INTERVAL = 1.0  # seconds


class Progress:
    def __init__(self, shares: dict[str, float], listener: Listener = ignore, preview: Path | None = None) -> None:
        """`shares` names the stages in order, each with its usual part of the time. `preview` has been checked."""
        self.listener, self.timings, self.warnings = listener, dict[str, float](), list[str]()
        ends = np.cumsum(list(shares.values())) / sum(shares.values())
        self._spans = dict(zip(shares, zip([0, *ends], ends, strict=False), strict=True))
        self._stage, self._fraction = next(iter(shares)), 0.0
        self._preview, self._previewed = preview, -np.inf

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self._stage, start = name, time.perf_counter()
        self.advance(0)
        yield
        self.timings[name] = round(time.perf_counter() - start, 2)
        self.advance(1)

    def advance(self, fraction: float, atlas: np.ndarray | None = None) -> None:
        """Say how much of the stage is done, and perhaps what the map is so far."""
        self._fraction = max(self._fraction, float(np.interp(fraction, [0, 1], self._spans[self._stage])))
        self.listener(Event("progress", self._stage, round(self._fraction, 4)))
        if atlas is not None and self._preview and time.monotonic() > self._previewed + PREVIEW_INTERVAL:
            self._show(atlas, self._preview)

    def note(self, text: str) -> None:
        self.listener(Event("note", text))

    def warn(self, text: str) -> None:
        self.warnings.append(text)
        self.listener(Event("warning", text))

    def _show(self, atlas: np.ndarray, path: Path) -> None:
        self._previewed = time.monotonic()
        if write_preview(path, to_bytes(cubemap.to_equirect(atlas, PREVIEW_HEIGHT)[..., :3])):
            self.listener(Event("preview", str(path)))
