"""What a whole process's memory budget leaves for arrays.

That share picks routes and samples, so it never depends on what the process holds at the moment.
"""

import math

import pydantic

from pinntk.errors import InputError

# Bytes. docs/large-problems.md has the measurements.
_LEAST_ARRAYS = 100_000_000
_LIBRARIES = 450_000_000  # Python, JAX and the rest
_JOB = 325_000_000  # the compiler and the report
ESTIMATE = 400_000_000  # a diagnosis's estimate of the error
_SLACK = 1.25  # times the arrays' bytes, for what the allocator keeps


class Share(int):
    """Bytes for a job's arrays, and how they relate to the `option` that the user set."""

    idle: float  # the most that the process should hold between jobs
    reserve: float
    scale: float
    option: str

    def whole(self, arrays: float) -> float:
        """The value of the option that leaves this much for `arrays`."""
        return self.reserve + self.scale * arrays


def _reserve(diagnoses: bool, jobs: int = 1) -> int:
    """What a process takes beside the arrays of the `jobs` that it does at once."""
    return _LIBRARIES + jobs * (_JOB + ESTIMATE * diagnoses)


def array_share(
    memory: int | str, diagnoses: bool, jobs: int = 1, usable: float = 1, option: str = "--memory"
) -> Share:
    """For each of the `jobs` of a process that must stay within the `usable` part of `memory`."""
    whole, kept, scale = size(memory), _reserve(diagnoses, jobs) / usable, _SLACK * jobs / usable
    if whole < (least := kept + scale * _LEAST_ARRAYS):
        raise InputError(
            f"{option}: {size_text(whole)} is too small, since Python, JAX and the compiler need "
            f"room too; this work takes at least {rounded_up(least)}"
        )
    share = Share((whole - kept) / scale)
    share.reserve, share.scale, share.option = kept, scale, option
    share.idle = _LIBRARIES + jobs * (_JOB / 2 + (_SLACK - 1) * share)
    return share


def spare(memory: int) -> int:
    """What a host's `memory` leaves for any job's arrays. A small job may fit in any case."""
    return max(int((memory - _reserve(True)) / _SLACK), _LEAST_ARRAYS)


def size(memory: int | str) -> int:
    if isinstance(memory, Share):
        return memory
    try:
        return int(pydantic.TypeAdapter(pydantic.ByteSize).validate_python(memory))
    except pydantic.ValidationError:
        raise InputError(f"memory: expected a size such as 4GB or 500MB, not {memory!r}") from None


def size_text(size: float) -> str:
    return pydantic.ByteSize(size).human_readable(decimal=True, separator=" ")


def rounded_up(size: float) -> str:
    """As an option takes it."""
    return f"{math.ceil(size / 1e8) / 10}GB"
