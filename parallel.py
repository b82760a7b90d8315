"""Running Python functions on every core. Results never depend on which thread ran first."""

import itertools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

THREADS = int(os.environ.get("NUMBA_NUM_THREADS") or os.process_cpu_count() or 1)

_pool = ThreadPoolExecutor(THREADS)


def each[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`map` in parallel. The caller works too, so calls may nest. Items start in order, and none after a failure."""
    jobs = list(items)
    results: list[Any] = [None] * len(jobs)
    tickets = itertools.count()
    failed = threading.Event()

    def work() -> None:
        try:
            while not failed.is_set() and (index := next(tickets)) < len(jobs):
                results[index] = function(jobs[index])
        except BaseException:
            failed.set()
            raise

    helpers = [_pool.submit(work) for _ in range(min(THREADS, len(jobs)) - 1)]
    work()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return results


def lazily[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`each`, a few items at a time, for a stream that is long or whose progress is shown."""
    items = iter(items)
    while batch := list(itertools.islice(items, THREADS)):
        yield from each(function, batch)


def together(*jobs: Callable[[], Any]) -> list[Any]:
    """The results of jobs that do not depend on one another."""
    return each(lambda job: job(), jobs)
