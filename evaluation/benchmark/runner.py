"""Running jobs in this process or on a Dask cluster. Jobs must be idempotent, since they may be restarted."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from ...formats.errors import PanoLessError
from ...formats.events import Event, Listener, ignore
from ...formats.extras import require

CONNECT_SECONDS = 15  # a scheduler that is up answers in far less

Job = Callable[[Listener], Any]
Runner = Callable[[Sequence[Job]], Iterator[tuple[int, Any]]]  # each job's index and outcome, as they finish


@dataclass(frozen=True)
class Failure:
    """The outcome of a job that raised. The other jobs still run."""

    cause: str

    @classmethod
    def of(cls, error: Exception) -> Failure:
        words = " ".join(str(error).split())
        return cls(words if isinstance(error, PanoLessError) else f"{type(error).__name__}: {words}")


def attempt(job: Job, listener: Listener = ignore) -> Any:
    try:
        return job(listener)
    except Exception as error:
        return Failure.of(error)


@contextmanager
def open_runner(scheduler: str | None, listener: Listener) -> Iterator[Runner]:
    if scheduler is None:
        yield partial(_run_here, listener)
        return
    require("cluster")
    from distributed import Client

    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise PanoLessError(f"Cannot reach a Dask scheduler at {scheduler!r}: {Failure.of(error).cause}") from error
    with client:
        threads = client.nthreads()
        listener(Event("note", f"Workers in the cluster: {len(threads)}. Jobs wait until one is free."))
        if max(threads.values(), default=1) > 1:
            listener(Event("warning", "Jobs that share a worker spoil one another's times; use --nthreads 1."))
        yield partial(_run_on_cluster, client)


def _run_here(listener: Listener, jobs: Sequence[Job]) -> Iterator[tuple[int, Any]]:
    """One at a time, since each uses every core and is timed."""

    def relay(index: int, event: Event) -> None:
        if event.kind == "progress":
            listener(Event("progress", f"{jobs[index]}: {event.text} {event.fraction:.0%}", index / len(jobs)))
        elif event.kind in ("note", "warning"):
            listener(Event(event.kind, f"{jobs[index]}: {event.text}"))

    for index, job in enumerate(jobs):
        yield index, attempt(job, partial(relay, index))


def _run_on_cluster(client: Any, jobs: Sequence[Job]) -> Iterator[tuple[int, Any]]:
    """The scheduler hands a dead worker's job to another, and gives up on one that kills several."""
    from distributed import as_completed

    indices = {client.submit(attempt, job, pure=False, priority=-index): index for index, job in enumerate(jobs)}
    for future in as_completed(indices, loop=client.loop):
        try:
            outcome = future.result()
        except CancelledError as error:
            raise PanoLessError("The scheduler is gone; the same command continues from here.") from error
        except Exception as error:  # the job never ran to its end: its workers died, or lack PanoLess
            outcome = Failure.of(error)
        yield indices.pop(future), outcome
