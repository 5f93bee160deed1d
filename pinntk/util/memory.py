"""The memory budget of a job: what the machine allows, and how much of that is left for arrays.

The budget decides which algorithms and sample sizes are used. So that results are reproducible,
it never depends on what the process holds at the moment.
"""

import contextlib
import contextvars
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

import jax
import psutil
import pydantic

from pinntk.errors import InputError
from pinntk.util.devices import on_cpu

# Bytes. docs/large-problems.md has the measurements.
_LEAST_ARRAYS = 100_000_000
_LIBRARIES = 450_000_000  # Python, JAX and the rest
_JOB = 325_000_000  # the compiler and the report
ESTIMATE = 400_000_000  # a diagnosis's estimate of the error
_SLACK = 1.25  # times the arrays' bytes, for what the allocator keeps

_BYTE_SIZE = pydantic.TypeAdapter(pydantic.ByteSize)
_ROOT = Path("/")
_CGROUP_LIMITS = ("memory.max", "memory.high", "memory.limit_in_bytes")  # v2, v2 and v1

_budget: contextvars.ContextVar[int | None] = contextvars.ContextVar("budget", default=None)
_stated = contextvars.ContextVar("stated", default=False)


class Share(int):
    """The bytes that a limit on a whole process, such as `--memory`, leaves for a job's arrays."""

    option: str  # the name under which the user set the limit
    reserve: float  # the limit is reserve + scale · (bytes of arrays)
    scale: float
    idle: float  # the most that the process should hold between jobs

    def whole(self, arrays: float) -> float:
        """The limit on the process that leaves this many bytes for `arrays`."""
        return self.reserve + self.scale * arrays


def array_share(
    memory: int | str, diagnoses: bool, jobs: int = 1, usable: float = 1, option: str = "--memory"
) -> Share:
    """The share of each of `jobs` in a process that may use the fraction `usable` of `memory`."""
    limit = in_bytes(memory)
    reserve = _reserve(diagnoses, jobs) / usable
    scale = _SLACK * jobs / usable
    least = reserve + scale * _LEAST_ARRAYS
    if limit < least:
        raise InputError(
            f"{option}: {size_text(limit)} is too small, since Python, JAX and the compiler need "
            f"room too; this work takes at least {_rounded_up(least)}"
        )
    share = Share((limit - reserve) / scale)
    share.reserve, share.scale, share.option = reserve, scale, option
    share.idle = _LIBRARIES + jobs * (_JOB / 2 + (_SLACK - 1) * share)
    return share


def _reserve(diagnoses: bool, jobs: int = 1) -> int:
    """The bytes that a process takes beside the arrays of the `jobs` that it does at once."""
    return _LIBRARIES + jobs * (_JOB + ESTIMATE if diagnoses else _JOB)


@contextlib.contextmanager
def budgeted(memory: int | str | None) -> Iterator[None]:
    """Run a block with `memory` for arrays. None keeps the budget that is in force."""
    budget = _budget.set(in_bytes(memory or memory_budget()))
    stated = _stated.set(bool(memory) or _stated.get())
    try:
        yield
    finally:
        _budget.reset(budget)
        _stated.reset(stated)


def memory_budget() -> int:
    """The bytes for a job's arrays: as stated, or half of what both host and device allow."""
    if budget := _budget.get():
        return budget
    limit = _host_memory()
    # A small job may fit even where the reserve leaves nothing.
    spare = max(int((limit - _reserve(diagnoses=True)) / _SLACK), _LEAST_ARRAYS)
    return min(limit // 2, (_device_memory() or limit) // 2, spare)


def device_budget() -> int:
    """The bytes for tiles and batches: half of an accelerator's memory, unless less was stated."""
    device = _device_memory()
    if not device:
        return memory_budget()
    return min(device // 2, memory_budget()) if _stated.get() else device // 2


def require_memory(needed: float, work: str, remedy: str) -> None:
    """Refuse `work` before it starts if the bytes that it needs exceed the budget."""
    budget = memory_budget()
    if needed <= budget:
        return
    allowed, advice = float(budget), "--memory"
    if isinstance(budget, Share):
        needed, allowed = budget.whole(needed), budget.whole(budget + 1)
        advice = f"{budget.option} to {_rounded_up(needed)}"
    raise InputError(
        f"{work} needs about {size_text(needed)}, and the memory budget is {size_text(allowed)}; "
        f"{remedy}, or raise {advice}"
    )


def forget_compiled_code(share: object) -> None:
    """Clear JAX's caches if the process has a limit, and earlier work has left too little of it."""
    if isinstance(share, Share) and psutil.Process().memory_info().rss > share.idle:
        jax.clear_caches()


def in_bytes(memory: int | str) -> int:
    """The number of bytes in a size such as "4GB". A `Share` stays one."""
    if isinstance(memory, Share):
        return memory
    try:
        return int(_BYTE_SIZE.validate_python(memory))
    except pydantic.ValidationError:
        raise InputError(f"memory: expected a size such as 4GB or 500MB, not {memory!r}") from None


def size_text(size: float) -> str:
    """A number of bytes as a message shows it, such as "1.5 GB"."""
    return pydantic.ByteSize(size).human_readable(decimal=True, separator=" ")


def _rounded_up(size: float) -> str:
    return f"{math.ceil(size / 1e8) / 10}GB"


def _device_memory() -> int | None:
    return None if on_cpu() else (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")


def _host_memory() -> int:
    """The least of the machine's memory, its cgroups' limits and its SLURM allocation."""
    return min(filter(None, [psutil.virtual_memory().total, *_cgroup_limits(), *_slurm_limits()]))


def _cgroup_limits() -> Iterator[int]:
    """The memory limits of this process's control groups, and of every group above them."""
    for line in _text(_ROOT / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount = _ROOT / "sys/fs/cgroup" / controllers
        names = path.split("/")
        # A container's mount begins part of the way down the path.
        while names and not os.path.isdir(mount.joinpath(*names)):
            del names[0]
        for depth in range(len(names) + 1):
            texts = (_text(mount.joinpath(*names[:depth], name)) for name in _CGROUP_LIMITS)
            yield from map(int, filter(str.isdecimal, texts))


def _slurm_limits() -> Iterator[int]:
    """The memory limits in SLURM's environment variables, where 0 means the whole node."""
    cpus = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE", "")
    counts = {"NODE": "1", "CPU": cpus, "GPU": os.environ.get("SLURM_GPUS_ON_NODE", "")}
    for each, count in counts.items():
        stated = os.environ.get(f"SLURM_MEM_PER_{each}", "").upper()
        if size := re.fullmatch(r"(\d+)([KMGT]?)B?", stated):
            unit = 1024 ** (1 + "KMGT".index(size[2] or "M"))
            yield int(size[1]) * unit * (int(count) if count.isdecimal() else 1)


def _text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes()).strip()
    except OSError:
        return ""
