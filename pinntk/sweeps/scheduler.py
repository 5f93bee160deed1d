"""Cuts tasks into batches, and runs them here or on the workers of a Dask scheduler.

Workers send their results back, so they need no folder in common. A scheduler only passes bytes
on: it loads `cluster`, and never JAX.
"""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

from pinntk.errors import InputError
from pinntk.sweeps.batches import Batch, Outcome, Outcomes, Runner
from pinntk.sweeps.grid import Task
from pinntk.sweeps.later_variants import LaterVariants
from pinntk.sweeps.overlap import overlapped
from pinntk.util.memory import Share, forget_compiled_code, memory_budget
from pinntk.util.precision import computing, float_type
from pinntk.util.progress import track
from pinntk.util.threads import second_core

_CONNECT_SECONDS = 15
_KILLED = "It killed each worker that took it, perhaps for lack of memory."


def batches(tasks: Sequence[Task], lanes: int, devices: int) -> list[tuple[Sequence[Task], int]]:
    """Splits `tasks` into the fewest batches of at most `lanes` a device, with their one size."""
    count = math.ceil(len(tasks) / (lanes * devices))
    size = min(math.ceil(len(tasks) / count / devices) * devices, len(tasks))
    return [(tasks[start : start + size], size) for start in range(0, len(tasks), size)]


def here(
    runner: Runner, groups: list[list[Task]], is_missing: Callable[[Task], bool]
) -> Generator[Outcomes, None, None]:
    """Runs the batches on this machine, without what another sweep has stored in the meantime."""
    with second_core() as ahead:
        planned = []
        for group in groups:
            room = runner.room(group) if len(group) > 1 else (1, 1)
            for number, (tasks, size) in enumerate(batches(group, *room)):
                planned.append(Batch(runner, tasks, size, is_missing, None if number else ahead))
        if not runner.work.trains:
            listed = [(batch.tasks, batch.size) for batch in planned]
            runner.later_variants = LaterVariants(listed, runner.work, ahead)
        neighbours = zip([None, *planned], planned, [*planned[1:], None], strict=False)
        for before, batch, after in track(list(neighbours), "Batches of runs"):
            if before and batch.ahead:  # so it is the first of another shape
                forget_compiled_code(runner.work.memory)
            yield overlapped(before, batch, after)


@contextlib.contextmanager
def connected(scheduler: Any) -> Iterator[Any]:
    """A Dask client for an address or a cluster. A client that is given stays open."""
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


def workers_precision(client: Any, diagnoses: bool) -> str:
    """The default precision of a worker, which is float32 on a TPU. It waits for the first."""
    from pinntk.sweeps.cluster import Cluster

    with contextlib.closing(Cluster(client, diagnoses)) as cluster:
        for ask in track([cluster.shares], "Waiting for a worker"):
            ask()
        cluster.send(None, _default_precision)
        return _answer(cluster.receive()[1])


def _default_precision() -> str:
    with computing():
        return float_type().name


def _answer(future: Any) -> Any:
    try:
        return future.result()
    except Exception as error:  # whatever a worker raised, such as for a missing package
        raise InputError(f"--scheduler: the workers cannot run this: {error!r}") from None


def on_cluster(
    client: Any, runner: Runner, groups: list[list[Task]]
) -> Generator[Outcomes, None, None]:
    """Runs the batches on Dask's workers, and yields the outcomes of each as they arrive.

    Dask sends a lost worker's batch to another. One that kills them all is tried run by run.
    """
    import distributed

    from pinntk.sweeps.cluster import Cluster

    def received() -> Outcomes:
        tasks, future = cluster.receive()
        try:
            yield from future.result()
        except distributed.KilledWorker:
            if len(tasks) == 1:
                yield tasks[0].key, _KILLED
            else:
                for task in tasks:
                    cluster.send([task], _run, runner, least, [task], 1)
        except InputError:
            raise
        except Exception as error:
            raise ConnectionError(f"--scheduler: the cluster was lost: {error!r}") from None

    if not groups:
        return
    with contextlib.closing(Cluster(client, runner.work.diagnose)) as cluster:
        (shares,) = (ask() for ask in track([cluster.shares], "Waiting for a worker"))
        # One budget for all, so that a run's route does not depend on the worker that takes it.
        least = min(filter(None, shares), default=None)
        for number, tasks in enumerate(groups):  # the workers' devices decide the size of a batch
            cluster.send(number, _room, runner, least, tasks[:4])
        rooms = {}
        for _ in track(groups, "Sizes of batches"):
            number, future = cluster.receive()
            rooms[number] = _answer(future)
        each = math.ceil(sum(map(len, groups)) / len(cluster.shares()))
        for number, group in enumerate(groups):
            lanes, devices = rooms[number]
            for batch, size in batches(group, min(lanes, math.ceil(each / devices)), devices):
                cluster.send(batch, _run, runner, least, batch, size)
        while cluster.sent:
            for _ in track(range(len(cluster.sent)), "Batches of runs"):
                yield received()


def _within(runner: Runner, share: Share | None) -> Runner:
    """The runner, or one with a worker's `share` of memory if that is less than its budget."""
    with computing(memory=runner.work.memory):
        if share is None or share >= memory_budget():
            return runner
    return Runner(dataclasses.replace(runner.work, memory=share))


def _room(runner: Runner, least: Share | None, tasks: Sequence[Task]) -> tuple[int, int]:
    return _within(runner, least).room(tasks)


def _run(runner: Runner, least: Share | None, tasks: Sequence[Task], size: int) -> list[Outcome]:
    """Does a batch on a worker, in parts if it joined later and has less memory than planned."""
    from pinntk.sweeps.cluster import own_share

    share = own_share(runner.work.diagnose)
    planned = _within(runner, least)
    runner = _within(planned, share)
    parts = [(tasks, size)] if runner is planned else batches(tasks, *runner.room(tasks))
    forget_compiled_code(share)
    return [outcome for part in parts for outcome in runner.run(*part)]
