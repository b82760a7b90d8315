"""What a running job tells whoever started it. With `--progress json` each event is one line on standard output."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal


@dataclass(frozen=True)
class Event:
    """`text` is, by kind: the stage's name; a remark; a warning; a PNG's path; the output's path; the cause."""

    kind: Literal["progress", "note", "warning", "preview", "done", "error"]
    text: str
    fraction: float | None = None  # of the whole job, with "progress"

    def to_line(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_line(cls, line: str | bytes) -> "Event | None":
        """None for a line that is not an event, such as a library's own output."""
        try:
            return cls(**json.loads(line))
        except (ValueError, TypeError):
            return None


Listener = Callable[[Event], None]


def ignore(event: Event) -> None:
    """The listener of a caller who wants no events."""


def overall_fraction(shares: Mapping[Any, float], stage: object, done: float) -> float:
    """How much of a job is done when the fraction `done` of one `stage` is.

    `shares` has the job's stages in order, each with its usual duration in any unit."""
    durations = list(shares.values())
    before = sum(durations[: list(shares).index(stage)])
    return round((before + min(max(float(done), 0), 1) * shares[stage]) / sum(durations), 4)


def within(listener: Listener, shares: Mapping[str, float], stage: str) -> Listener:
    """A listener for one `stage`, which passes its progress on as that of the whole job."""

    def hear(event: Event) -> None:
        if event.fraction is not None:
            event = replace(event, fraction=overall_fraction(shares, stage, event.fraction))
        listener(event)

    return hear
