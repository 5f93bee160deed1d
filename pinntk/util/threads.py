"""Work on other threads, under the settings of the job that starts it."""

import contextvars
import os
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from pinntk.util.precision import float_type, full_precision_products


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def as_here(work: Callable[..., Any]) -> Callable[..., Any]:
    """`work` with this thread's precision and budget, which another thread would not have."""
    double, context = float_type() == np.float64, contextvars.copy_context()

    def task(*arguments: Any) -> Any:
        with jax.enable_x64(double), full_precision_products():
            return context.copy().run(work, *arguments)

    return task
