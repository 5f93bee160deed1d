"""Cuts tasks into batches, and runs them here or on the workers of a Dask scheduler.

Workers send their results back, so they need no folder in common. A scheduler only passes bytes
on, and so that it need not load JAX, this module does not.
"""

import contextlib
import functools
import math
import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from pinntk.errors import InputError
from pinntk.progress import track

if TYPE_CHECKING:
    from pinntk.sweeps.batches import Outcome, Runner
    from pinntk.sweeps.grid import Task

_CONNECT_SECONDS = 15


def batches(
    tasks: Sequence["Task"], lanes: int, devices: int
) -> list[tuple[Sequence["Task"], int]]:
    """The fewest batches of at most `lanes` runs a device, each with the size that all share."""
    count = math.ceil(len(tasks) / (lanes * devices))
    size = min(math.ceil(len(tasks) / count / devices) * devices, len(tasks))
    return [(tasks[start : start + size], size) for start in range(0, len(tasks), size)]


def here(
    runner: "Runner", groups: list[list["Task"]], is_missing: Callable[["Task"], bool]
) -> Iterator[Iterator["Outcome"]]:
    """Each batch's outcomes. It leaves out what another sweep has stored in the meantime."""
    planned = [
        batch
        for tasks in groups
        for batch in batches(tasks, *(runner.room(tasks) if tasks[1:] else (1, 1)))
    ]
    for tasks, size in track(planned, "Batches of runs"):
        yield runner.run(list(filter(is_missing, tasks)), size)


@contextlib.contextmanager
def connected(scheduler: Any) -> Iterator[Any]:
    """The client of an address or of a cluster. A client that is given stays open."""
    if scheduler is None:
        yield None
        return
    try:
        import distributed
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install 'pinntk[cluster]'") from None
    if isinstance(scheduler, distributed.Client):
        yield scheduler
        return
    if isinstance(scheduler, str):
        try:  # first, since a client that is given a malformed address hangs when it is closed
            distributed.comm.get_address_host_port(scheduler)
        except ValueError as error:
            example = "tcp://127.0.0.1:8786"
            raise InputError(f"--scheduler: expected an address like {example}: {error}") from None
    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, TypeError) as error:
        raise InputError(
            f"--scheduler: no Dask scheduler answers at {scheduler}: {error}"
        ) from None
    with client:
        yield client


def on_cluster(
    client: Any, runner: "Runner", groups: list[list["Task"]]
) -> Iterator[Iterator["Outcome"]]:
    """Each batch's outcomes, as they arrive. Dask sends a lost worker's batches to another."""
    import distributed

    try:
        # The workers' devices decide the size of a batch, so this waits for the first worker.
        asked = [_submit(client, runner.room, tasks[:4]) for tasks in groups]
        rooms = [future.result() for future in track(asked, "Waiting for a worker")]
        share = math.ceil(sum(map(len, groups)) / max(len(client.nthreads()), 1))
    except Exception as error:  # whatever a worker raised, such as for a missing package
        raise InputError(f"--scheduler: the workers cannot run this: {error!r}") from None
    sent = {}
    arrivals = distributed.as_completed(loop=client.loop)

    def send(tasks: Sequence["Task"], size: int) -> None:
        future = _submit(client, _run, runner, tasks, size)
        sent[future] = tasks
        arrivals.add(future)

    def received() -> Iterator["Outcome"]:
        future = next(arrivals)
        tasks = sent.pop(future)
        try:
            yield from future.result()
        except distributed.KilledWorker:
            if not tasks[1:]:
                yield (
                    tasks[0].key,
                    "It killed each worker that took it, perhaps for lack of memory.",
                )
            for task in tasks if tasks[1:] else ():
                send([task], 1)
        except Exception as error:
            raise ConnectionError(f"--scheduler: the cluster was lost: {error!r}") from None

    for tasks, (lanes, devices) in zip(groups, rooms, strict=True):
        for batch in batches(tasks, min(lanes, math.ceil(share / devices)), devices):
            send(*batch)
    try:
        while sent:
            for _ in track(range(len(sent)), "Batches of runs"):
                yield received()
    finally:
        for future in sent:
            future.release()


def _submit(client: Any, function: Callable[..., Any], *arguments: Any) -> Any:
    import cloudpickle

    return client.submit(
        _call, cloudpickle.dumps(functools.partial(function, *arguments)), pure=False
    )


def _call(packed: bytes) -> Any:
    import jax

    with jax.enable_x64(True):  # or a user's float64 arrays would arrive as float32
        function = pickle.loads(packed)
    return function()


def _run(runner: "Runner", tasks: Sequence["Task"], size: int) -> list["Outcome"]:
    return list(runner.run(tasks, size))
