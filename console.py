"""Showing a job's events: a progress bar for people, JSON lines for programs."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from .formats.events import Event, Listener

STYLES = ("bar", "json", "none")
PREFIXES = {"note": "", "warning": "Warning: ", "error": "Error: ", "done": "Wrote "}


def _line(event: Event) -> str:
    """One printable line, whatever a file's name holds."""
    return PREFIXES[event.kind] + "".join(letter if letter.isprintable() else " " for letter in event.text)


@contextmanager
def console(style: str) -> Iterator[Listener]:
    if style == "json":
        yield lambda event: print(event.to_line(), flush=True)
        return
    from tqdm import tqdm

    layout = "{desc:9}{percentage:3.0f}% {bar} {elapsed}, {remaining} left"
    bar = tqdm(total=1, bar_format=layout, leave=False, smoothing=0, delay=0.2, disable=style == "none" or None)

    def show(event: Event) -> None:
        if event.kind == "progress":
            bar.set_description_str(event.text, refresh=False)
            bar.update((event.fraction or 0) - bar.n)
        elif event.kind in ("warning", "error") or (event.kind in PREFIXES and style != "none"):
            if event.kind in ("error", "done"):
                bar.close()
            bar.write(_line(event), sys.stderr)

    with bar:
        yield show
