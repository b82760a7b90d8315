"""Running kernels on every core. Results never depend on which thread ran first."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from ...parallel import THREADS, each

SPANS_PER_THREAD = 8  # enough that uneven spans even out
SCRATCH_BYTES = 256 << 20  # `accumulate` uses fewer threads rather than more memory than this


def spread(kernel: Callable[..., None], count: int, *arguments: Any) -> None:
    """Run `kernel(start, stop, *arguments)` over `range(count)`. Spans must write to different places."""
    each(lambda span: kernel(*span, *arguments), _spans(count, THREADS * SPANS_PER_THREAD))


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


def _spans(count: int, parts: int) -> list[tuple[int, int]]:
    return list(pairwise(np.linspace(0, count, max(1, min(count, parts)) + 1).astype(int).tolist()))
