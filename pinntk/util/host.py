"""This machine: its processor, and how much of its memory this process may take."""

import os
import platform
import re
from collections.abc import Iterator
from pathlib import Path

import psutil

_ROOT = Path("/")
_CGROUP_LIMITS = ("memory.max", "memory.high", "memory.limit_in_bytes")  # v2, v2 and v1


def processor() -> str:
    named = re.search(r"model name\s*: (.*)", _text(_ROOT / "proc/cpuinfo"))
    return named[1] if named else platform.machine()


def memory_limit() -> int:
    """Bytes: the least of the machine's memory, its cgroups' limits and its SLURM allocation."""
    return min(filter(None, [psutil.virtual_memory().total, *_cgroup_limits(), *_slurm_limits()]))


def _cgroup_limits() -> Iterator[int]:
    """Those of this process's groups and of every group above them."""
    for line in _text(_ROOT / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, names = _ROOT / "sys/fs/cgroup" / controllers, path.split("/")
        # A container's mount begins part of the way down the path.
        while names and not os.path.isdir(mount.joinpath(*names)):
            del names[0]
        for depth in range(len(names) + 1):
            texts = (_text(mount.joinpath(*names[:depth], name)) for name in _CGROUP_LIMITS)
            yield from map(int, filter(str.isdecimal, texts))


def _slurm_limits() -> Iterator[int]:
    """0 is SLURM's word for the whole node."""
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
