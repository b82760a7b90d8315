"""Ties a child process to its parent through standard input, which closes even when the parent is killed."""

import _thread
import os
import signal
import threading
import time

GRACE_SECONDS = 3.0  # long enough to delete a partial output; native code that ignores the interrupt gets no more
EXIT_INTERRUPTED = 130  # what a shell reports after Ctrl-C


def exit_with_stdin() -> None:
    """From now on, the end of standard input raises KeyboardInterrupt in the main thread, and soon ends the process."""
    # The pipe moves to a descriptor of its own: on Windows, loading a DLL hangs while a thread reads descriptor 0.
    pipe = os.dup(0)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    threading.Thread(target=_watch, args=(pipe,), name="lifeline", daemon=True).start()


def _watch(pipe: int) -> None:
    while os.read(pipe, 4096):
        pass
    _thread.interrupt_main()
    time.sleep(GRACE_SECONDS)
    os._exit(EXIT_INTERRUPTED)
