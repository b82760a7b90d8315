"""Running another program, and reading what it prints."""

import os
import queue
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from .errors import PanoLessError

PATIENCE = 0.1  # seconds of each wait for a line, between which the caller can be interrupted


def follow(command: Sequence[str | Path], take: Callable[[str], None], variables: Mapping[str, str] = {}) -> int:
    """Give `take` each line that the command prints, and return its exit status.

    The command is killed if this call raises. Its standard input closes if this process dies."""
    try:
        child = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**os.environ, **variables},
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except OSError as error:
        raise PanoLessError(f"Cannot start {command[0]}: {error.strerror or error}.") from error
    lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def read() -> None:
        for line in child.stdout or ():
            lines.put(line)

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    with child:
        try:
            while reader.is_alive() or not lines.empty():
                with suppress(queue.Empty):
                    take(lines.get(timeout=PATIENCE).decode(errors="replace").strip())
            return child.wait()
        finally:
            child.kill()
            reader.join()
