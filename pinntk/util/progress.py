"""Lets long loops report progress, and be stopped, without knowing who watches them."""

import contextlib
import contextvars
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

T = TypeVar("T")
Display = Callable[[Sequence[Any], str], Iterable[Any]]

_display: contextvars.ContextVar[Display | None] = contextvars.ContextVar("display", default=None)
_deadline = contextvars.ContextVar("deadline", default=math.inf)


class OutOfTime(BaseException):
    """Like an interruption, it is no failure of the work that it stops."""


def track(items: Sequence[T], description: str) -> Iterator[T]:
    """Iterate over `items`, as a progress bar if one is being displayed."""
    display = _display.get()
    for item in display(items, description) if display else items:
        if seconds_left() < 0:
            raise OutOfTime
        yield item


def seconds_left() -> float:
    return _deadline.get() - time.monotonic()


@contextlib.contextmanager
def until(deadline: float) -> Iterator[None]:
    """Past this time of the monotonic clock, `track` raises `OutOfTime`."""
    token = _deadline.set(deadline)
    try:
        yield
    finally:
        _deadline.reset(token)


@contextlib.contextmanager
def displayed_by(display: Display | None) -> Iterator[None]:
    """Send the progress of everything run inside to `display`."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
