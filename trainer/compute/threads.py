"""Running kernels on every core. Results never depend on which thread ran first."""

import itertools
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
import numpy as np

THREADS: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
PIECES_PER_THREAD = 8  # enough that uneven pieces even out
SCRATCH_BYTES = 256 << 20  # `accumulate` uses fewer threads rather than more memory than this

_pool = ThreadPoolExecutor(THREADS)


def each[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`map` in parallel. The caller works too, so calls may nest. Items start in order, and none after a failure."""
    jobs = list(items)
    results: list[Any] = [None] * len(jobs)
    tickets, failed = itertools.count(), threading.Event()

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


def spread(kernel: Callable[..., None], count: int, *arguments: Any) -> None:
    """Run `kernel(start, stop, *arguments)` over `range(count)`. Pieces must write to different places."""
    each(lambda span: kernel(*span, *arguments), _spans(count, THREADS * PIECES_PER_THREAD))


def accumulate(kernel: Callable[..., None], count: int, shape: tuple[int, ...], *arguments: Any) -> np.ndarray:
    """Run `kernel(start, stop, total, *arguments)` over `range(count)`, and sum the float32 totals it adds to."""

    def partial_total(span: tuple[int, int]) -> np.ndarray:
        total = np.zeros(shape, np.float32)
        kernel(*span, total, *arguments)
        return total

    affordable = SCRATCH_BYTES // (4 * int(np.prod(shape)) + 1)
    total, *others = each(partial_total, _spans(count, min(THREADS, affordable)))
    for other in others:
        total += other
    return total


def _spans(count: int, pieces: int) -> list[tuple[int, int]]:
    pieces = max(1, min(count, pieces))
    return [(piece * count // pieces, (piece + 1) * count // pieces) for piece in range(pieces)]
