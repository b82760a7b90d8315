"""Subprocesses that run one after another and are polled. Nothing here blocks, uses a thread or needs bpy."""

import os
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ..formats.errors import PanoLessError
from ..formats.events import Event, overall_fraction
from ..formats.lifeline import GRACE_SECONDS

READ_BYTES = 32_768  # of the log per poll, which bounds a poll's time however much a process prints
KILL_SECONDS = GRACE_SECONDS + 1  # after a cancel; a process that holds its lifeline is gone by then
SETTLED_FRACTION = 0.03  # of a step; before this, its pace is too uncertain to tell the time left
SUPERVISED = ("--progress", "json", "--exit-with-stdin")  # the options that make a command of ours a `Step`
STAGES = {  # the trainer's names for them, in an artist's words
    "frames": "Choosing frames",
    "decode": "Reading the clip",
    "masks": "Masking the object",
    "merge": "Merging the exposures",
    "poses": "Solving the cameras",
    "outlines": "Tightening the masks",
    "read": "Reading frames",
    "start": "Finding the outline",
    "align": "Aligning reflections",
    "splat": "Learning surface detail",
    "fuse": "Building the HDRI",
    "write": "Writing the result",
}


@dataclass(frozen=True)
class Step:
    """A command that prints events, and exits when its standard input closes."""

    stage: str  # shown until the command names its own
    command: Sequence[str | Path]
    share: float  # of the job's time, relative to the other steps
    inspect: Callable[[str], None] | None = None  # given each line that is not an event; may raise PanoLessError
    variables: dict[str, str] = field(default_factory=dict)  # added to its environment


class Job:
    """The processes write straight to the log, and polling reads it back, so a busy Blender never stalls them."""

    def __init__(self, steps: Sequence[Step], log: Path) -> None:
        self.state: Literal["running", "stopping", "done", "failed", "cancelled"] = "running"
        self.log = log
        self.stage = ""
        self.fraction = 0.0
        self.error = ""
        self.warnings: list[str] = []
        self.preview: Path | None = None
        self.previews = 0  # counts them, since each replaces the same file
        self._steps = list(steps)
        self._shares = {number: step.share for number, step in enumerate(steps)}
        self._number = -1  # of the running step
        self._process: subprocess.Popen[bytes] | None = None
        self._position = 0
        self._partial_line = b""
        self._finish_at: float | None = None
        self._start_next()

    @property
    def active(self) -> bool:
        return self.state in ("running", "stopping")

    @property
    def seconds_left(self) -> float | None:
        return None if self._finish_at is None else max(self._finish_at - time.monotonic(), 0.0)

    def poll(self) -> None:
        if not self.active or not self._process:
            return
        status = self._process.poll()
        caught_up = self._read_log()
        if self.state == "stopping":
            if status is not None:
                self.state = "failed" if self.error else "cancelled"
            elif time.monotonic() > self._kill_at:
                self._process.kill()
        elif status is not None and caught_up:
            self._close_lifeline()
            if status:
                self.fail(self._cause or f"{self.stage} stopped with code {status}. {self._last_line}".strip())
            elif self._number + 1 < len(self._steps):
                self._start_next()
            else:
                self.state = "done"
                self.fraction = 1.0

    def cancel(self) -> None:
        """Ask the process to clean up and exit. Keep polling until the job is no longer active."""
        if self.state == "running":
            self.state = "stopping"
            self._kill_at = time.monotonic() + KILL_SECONDS
            self._close_lifeline()

    def fail(self, cause: str) -> None:
        self.error = cause
        if self._process and self._process.poll() is None:
            self.cancel()
        else:
            self._close_lifeline()
            self.state = "failed"

    def _start_next(self) -> None:
        self._number += 1
        self._step = step = self._steps[self._number]
        self._started = time.monotonic()
        self._cause = self._last_line = ""
        self.stage = step.stage
        self.fraction = self._base = overall_fraction(self._shares, self._number, 0)
        command = list(map(str, step.command))
        try:
            with self.log.open("ab") as log:
                log.write(f"\n$ {subprocess.list2cmdline(command)}\n".encode(errors="replace"))
                log.flush()
                self._position = log.tell()
                self._partial_line = b""
                self._process = subprocess.Popen(
                    command,
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    env=os.environ | {"PYTHONIOENCODING": "utf-8", "PYTHONUNBUFFERED": "1"} | step.variables,
                    creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
                )
        except OSError as error:
            self.fail(f"Cannot start {command[0]}: {error.strerror or error}.")

    def _close_lifeline(self) -> None:
        if self._process and self._process.stdin:
            self._process.stdin.close()

    def _read_log(self) -> bool:
        """Whether the end of the log was reached."""
        try:
            with self.log.open("rb") as log:
                log.seek(self._position)
                chunk = log.read(READ_BYTES)
            self._position += len(chunk)
            *lines, self._partial_line = (self._partial_line[-READ_BYTES:] + chunk).split(b"\n")
            for line in lines:
                if self.state == "running":
                    self._take(line.decode(errors="replace").strip())
        except (OSError, PanoLessError) as error:
            if self.state == "running":
                self.fail(str(error))
            return False
        return len(chunk) < READ_BYTES

    def _take(self, line: str) -> None:
        event = Event.from_line(line) if line.startswith("{") else None
        if event is None:
            self._last_line = line or self._last_line
            if self._step.inspect:
                self._step.inspect(line)
        elif event.kind == "progress":
            self.stage = STAGES.get(event.text, event.text[:1].upper() + event.text[1:])
            self._advance(event.fraction or 0.0)
        elif event.kind == "preview":
            self.preview = Path(event.text)
            self.previews += 1
        elif event.kind == "warning":
            self.warnings.append(event.text)
        elif event.kind == "error":
            self._cause = event.text

    def _advance(self, step_fraction: float) -> None:
        self.fraction = overall_fraction(self._shares, self._number, step_fraction)
        gained = self.fraction - self._base
        now = time.monotonic()
        if step_fraction == 0:  # start-up says nothing about the pace
            self._started = now
        elif step_fraction > SETTLED_FRACTION and gained:
            self._finish_at = now + (now - self._started) * (1 - self.fraction) / gained
