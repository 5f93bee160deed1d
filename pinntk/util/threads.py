"""Work on other threads, under the settings of the job that starts it."""

import concurrent.futures
import contextlib
import contextvars
import os
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from pinntk.util.precision import float_type, full_precision_products
from pinntk.util.progress import displayed_by

Wait = Callable[[], object]


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def as_here(work: Callable[..., Any]) -> Callable[..., Any]:
    """`work` with this thread's precision and budget, which another thread would not have."""
    double, context = float_type() == np.float64, contextvars.copy_context()

    def task(*arguments: Any) -> Any:
        with jax.enable_x64(double), full_precision_products():
            return context.copy().run(work, *arguments)

    return task


@contextlib.contextmanager
def second_core() -> Iterator[Callable[..., Wait]]:
    """Gives `begin(work, *arguments)`, which queues work for a thread and returns how to wait.

    The work must only fill a cache. Its result and any failure are dropped, since the job does the
    same work again if the cache lacks it. So with one core nothing is begun at all, and to wait for
    work that is still queued cancels it. Give it no large linear algebra: two threads that both use
    BLAS's threads take longer than one.
    """
    pool = concurrent.futures.ThreadPoolExecutor(1)

    def begin(work: Callable[..., Any], *arguments: Any) -> Wait:
        if cores() < 2:
            return lambda: None
        with displayed_by(None):
            future = pool.submit(as_here(work), *arguments)
        return lambda: future.cancel() or future.exception()

    try:
        yield begin
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
