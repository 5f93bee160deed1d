"""The errors that mean "this input cannot be used", which the command line turns into exit 2."""

import contextlib
import difflib
from collections.abc import Iterable, Iterator


class InputError(ValueError):
    """Input that cannot be used. The message names the place and the cause."""


class NoKernelError(InputError):
    """The kernel that was asked for does not exist, or cannot be computed correctly."""


class PrecisionError(InputError):
    """A model computes in `precision`, which is narrower than the precision in force."""

    def __init__(self, message: str, precision: str = "") -> None:
        super().__init__(message)
        self.precision = precision


@contextlib.contextmanager
def located(place: str) -> Iterator[None]:
    """Prefix `place` to any `InputError` raised inside."""
    try:
        yield
    except InputError as error:
        error.args = (f"{place}: {error}",)
        raise


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A clause that offers the nearest of `choices`, or nothing if none is near."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    return f"; did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""


def cause_of(error: Exception) -> str:
    """For a result that records a failure in place of raising it."""
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
