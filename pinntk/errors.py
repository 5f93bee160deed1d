"""The errors that mean "this input cannot be used", which the command line turns into exit 2."""

import contextlib
import difflib
from collections.abc import Collection, Iterable, Iterator
from typing import Self


class InputError(ValueError):
    """The error for input that cannot be used. Its message names the place and the cause.

    Attributes:
        excerpts: The parts of the message that quote a user's data file, such as the names of its
            other columns. They are shown to the user, but never stored in a result.

    Examples:
        >>> try:
        ...     pinntk.load_study("wave", {"network.width": 0})
        ... except InputError as error:
        ...     print("network.width" in str(error))
        True
    """

    excerpts: tuple[str, ...] = ()

    def quoting(self, *excerpts: str) -> Self:
        """This error, with more of its message marked as `excerpts`."""
        self.excerpts += tuple(filter(None, excerpts))
        return self


class NoKernelError(InputError):
    """The error for a kernel that does not exist, or that cannot be computed correctly.

    Examples:
        >>> try:
        ...     pinntk.infinite_kernel(pinntk.Network(architecture="piratenet"), 1)
        ... except NoKernelError as error:
        ...     print(error)
        there is no infinite-width kernel for the piratenet architecture: ...
    """


class PrecisionError(InputError):
    """The error for a model that computes in `precision`, which is narrower than the job's."""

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


def require_known(option: str, given: Iterable[str] | None, known: Collection[str]) -> None:
    """Refuses a name among those `given` for an option, unless the study has it."""
    for name in given or ():
        if name not in known:
            raise InputError(f"{option}: the study has no {name!r}{suggestion(name, known)}")


def cause_of(error: Exception) -> str:
    """The message for a result that records a failure, without any excerpts of a data file."""
    cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    link: BaseException | None = error
    while link is not None:  # an error may repeat the message of the one that led to it
        for excerpt in getattr(link, "excerpts", ()):
            cause = cause.replace(excerpt, "…")
        link = link.__context__
    return cause
