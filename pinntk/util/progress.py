"""Progress bars, which long loops feed without knowing whether any is displayed."""

import contextlib
import contextvars
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

T = TypeVar("T")
Display = Callable[[Sequence[Any], str], Iterable[Any]]

_display: contextvars.ContextVar[Display | None] = contextvars.ContextVar("display", default=None)


def track(items: Sequence[T], description: str) -> Iterator[T]:
    """Iterate over `items`, as a progress bar if one is being displayed."""
    display = _display.get()
    yield from display(items, description) if display else items


@contextlib.contextmanager
def displayed_by(display: Display | None) -> Iterator[None]:
    """Send the progress of everything that runs inside the block to `display`."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
