"""A time limit on a block of work. Long loops call `check_deadline` once in each pass."""

import contextlib
import contextvars
import math
import time
from collections.abc import Iterator

_deadline = contextvars.ContextVar("deadline", default=math.inf)


class OutOfTime(BaseException):
    """The deadline has passed. Like Ctrl-C, this is no failure of the work that it stops."""


@contextlib.contextmanager
def until(deadline: float) -> Iterator[None]:
    """Give a block a deadline, as a time of `time.monotonic`."""
    token = _deadline.set(deadline)
    try:
        yield
    finally:
        _deadline.reset(token)


def seconds_left() -> float:
    """The time until the deadline, which is infinite if there is none."""
    return _deadline.get() - time.monotonic()


def check_deadline() -> None:
    """Raise `OutOfTime` if the deadline has passed."""
    if seconds_left() < 0:
        raise OutOfTime
