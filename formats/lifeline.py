"""Ties a child process to its parent through standard input, which closes even when the parent is killed."""

import _thread
import os
import threading
import time

GRACE_SECONDS = 3.0  # long enough to delete a partial output; native code that ignores the interrupt gets no more
EXIT_INTERRUPTED = 130  # what a shell reports after Ctrl-C


def exit_with_stdin() -> None:
    """From now on, the end of standard input raises KeyboardInterrupt in the main thread, and soon ends the process."""
    threading.Thread(target=_watch, name="lifeline", daemon=True).start()


def _watch() -> None:
    # The raw descriptor, because a thread that waits on sys.stdin holds its lock and aborts the interpreter's exit.
    while os.read(0, 4096):
        pass
    _thread.interrupt_main()
    time.sleep(GRACE_SECONDS)
    os._exit(EXIT_INTERRUPTED)
