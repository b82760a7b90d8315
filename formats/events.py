"""What a running job tells whoever started it. With `--progress json` each event is one line on standard output."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Literal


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
