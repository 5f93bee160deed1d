"""Lets the host do other chores while a piece of work waits for its device.

The work runs on a thread of its own, since JAX runs one thread's calls in order. A chore is begun
only while the work waits, because at other times the two would compete for Python's lock.
"""

import concurrent.futures
import contextlib
import contextvars
import queue
import threading
import time
from collections.abc import Callable, Generator, Iterator
from typing import Any, TypeVar

import jax

from pinntk.util.threads import as_here

T = TypeVar("T")
Result = TypeVar("Result")

# Seconds. A chore would outlast a short wait and hide little, so it is kept for a long one. But no
# chore is kept for long, since its result may be waiting to be stored.
_SHORT_WAIT = 0.004
_LONGEST_DELAY = 2.0

_wait = contextvars.ContextVar[Callable[[Any], None] | None]("wait", default=None)


class _Abandoned(BaseException):
    """Ends work whose result is no longer wanted. Like Ctrl-C, this is no failure of that work."""


def give_way(arrays: Any) -> None:
    """In work that `with_chores` runs, let chores be done until a tree of `arrays` is computed."""
    if wait := _wait.get():
        wait(arrays)


def with_chores(
    work: Callable[[], Result], chores: Iterator[T], in_turns: bool
) -> Generator[T, None, Result]:
    """Does `work` and returns its result. Whenever it calls `give_way`, yields some of `chores`.

    A chore is the computing of an item. Those that are left stay in the iterator. If this generator
    is closed or interrupted, the work ends at its next `give_way`.

    With `in_turns`, the work does not go on before a chore has ended. Only one thread is then in
    Python code at a time, so the two may share any state.
    """
    waits: queue.SimpleQueue[threading.Event | None] = queue.SimpleQueue()  # None once it has ended
    may_go_on = threading.Semaphore(0)
    none_left, abandoned = threading.Event(), threading.Event()

    def wait(arrays: Any) -> None:
        if not none_left.is_set():
            let_chores_run(arrays)
        if abandoned.is_set():
            raise _Abandoned

    def let_chores_run(arrays: Any) -> None:
        leaves, computed = jax.tree.leaves(arrays), threading.Event()
        waits.put(computed)
        with contextlib.suppress(Exception):  # the work meets it again when it reads the arrays
            jax.block_until_ready(leaves)
        computed.set()
        if in_turns:
            may_go_on.acquire()

    def work_and_give_way() -> Result:
        _wait.set(wait)
        return work()

    overdue = time.monotonic() + _LONGEST_DELAY
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        try:
            future = pool.submit(as_here(work_and_give_way))
            future.add_done_callback(lambda _: waits.put(None))
            while computed := waits.get():
                if time.monotonic() >= overdue or not computed.wait(_SHORT_WAIT):
                    for item in chores:
                        yield item
                        if computed.is_set():
                            break
                    else:
                        none_left.set()
                may_go_on.release()
        finally:
            abandoned.set()
            may_go_on.release()
    return future.result()
