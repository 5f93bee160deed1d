"""Draws a report's slowest figures in a second process, since Matplotlib holds Python's lock.

The process loads its libraries while the job still runs. If it fails, the first draws them all.
"""

import contextlib
import contextvars
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # so that the command line starts without NumPy
    from pinntk.results.files import Stored

Embedded = dict[str, dict[str, Any]]  # figures by name, as a page holds them

SLOWEST = ("points", "kernels", "eigenvectors")
_WORK = """
import pickle, sys
from pinntk.report.html import SLOWEST, embedded_figures
from pinntk.results.files import Stored
result = Stored(*pickle.load(sys.stdin.buffer))
pickle.dump(embedded_figures(result, SLOWEST.__contains__), sys.stdout.buffer)
"""

_waiting = contextvars.ContextVar["list[subprocess.Popen[bytes]] | None"]("waiting", default=None)


@contextlib.contextmanager
def allowed() -> Iterator[None]:
    """Lets `start` work within a block. Matplotlib's settings in this process do not carry over."""
    waiting: list[subprocess.Popen[bytes]] = []
    token = _waiting.set(waiting)
    try:
        yield
    finally:
        _waiting.reset(token)
        for process in waiting:
            process.kill()
            process.communicate()


def start() -> None:
    """Starts the process for the next report, if that is `allowed` and none waits yet."""
    waiting = _waiting.get()
    if waiting is None or waiting:
        return
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    pipe, command = subprocess.PIPE, [sys.executable, "-P", "-c", _WORK]
    streams: dict[str, Any] = {"stdin": pipe, "stdout": pipe, "stderr": subprocess.DEVNULL}
    with contextlib.suppress(OSError):  # as under a limit on processes
        waiting.append(subprocess.Popen(command, env=variables, **streams))


def begin(result: "Stored") -> Callable[[], Embedded | None] | None:
    """Hands a result to the process, if one waits, and returns how to get its `SLOWEST` figures."""
    waiting = _waiting.get()
    if not waiting:
        return None
    process = waiting[-1]
    assert process.stdin and process.stdout
    with contextlib.suppress(OSError):  # it has died, which `finished` finds
        pickle.dump((result.summary, result.arrays), process.stdin)
        process.stdin.flush()

    def finished() -> Embedded | None:
        answer, _ = process.communicate()
        waiting.remove(process)
        try:
            return pickle.loads(answer)
        except Exception:  # of any kind, if it died or a library printed something
            return None

    return finished
