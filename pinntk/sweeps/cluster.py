"""Calls on the workers of a Dask scheduler, watched so that none waits for ever.

A worker near its memory limit pauses until it has freed some. What JAX holds is not Dask's to
free, so such a worker never goes on, and Dask leaves its calls with it.
"""

import functools
import pickle
import time
from collections.abc import Callable, Mapping
from typing import Any

import cloudpickle
import distributed

from pinntk.errors import InputError, located
from pinntk.util.memory import Share, array_share, size_text

_PAUSES_AT = 0.8  # of a worker's memory limit
_LOOK_SECONDS = 1.0  # between two looks at the workers
_STUCK_SECONDS = 10.0  # after which a worker that is paused and idle is given up


def own_share(diagnoses: bool) -> Share | None:
    """The budget of a batch on this worker, if it has a memory limit."""
    worker = distributed.get_worker()
    limit = worker.memory_manager.memory_limit
    return _share(worker.address, limit, worker.state.nthreads, diagnoses)


def _share(name: str, limit: int | None, threads: int, diagnoses: bool) -> Share | None:
    with located(f"--scheduler: worker {name}, with --nthreads {threads}"):
        option = "the worker's --memory-limit"
        return array_share(limit, diagnoses, threads, _PAUSES_AT, option) if limit else None


class Cluster:
    """Sends calls to the workers of a Dask `client`, and receives them as they end.

    `sent` has a label and the pickled call for each future that is still out.
    """

    def __init__(self, client: distributed.Client, diagnoses: bool) -> None:
        self.client, self.diagnoses = client, diagnoses
        self.sent: dict[distributed.Future, tuple[Any, bytes]] = {}
        self._arrivals = distributed.as_completed(loop=client.loop)
        self._idle_since: dict[str, float] = {}

    def shares(self) -> list[Share | None]:
        """Each worker's budget for a batch. It waits for the first worker."""
        workers = self._workers()
        while not workers:
            time.sleep(_LOOK_SECONDS)
            workers = self._workers()
        return self._shares(workers)

    def send(self, label: Any, function: Callable[..., Any], *arguments: Any) -> None:
        """Starts a call on any worker. `receive` gives its `label` back."""
        self._submit(label, cloudpickle.dumps(functools.partial(function, *arguments)))

    def receive(self) -> tuple[Any, distributed.Future]:
        """Waits for the next call to end, and returns its label and its future."""
        due = time.monotonic() + _LOOK_SECONDS
        while True:
            if self._arrivals.has_ready():
                future = next(self._arrivals)
                if future in self.sent:
                    return self.sent.pop(future)[0], future
            elif time.monotonic() < due:
                time.sleep(0.02)
            else:
                self._look()
                due = time.monotonic() + _LOOK_SECONDS

    def close(self) -> None:
        for future in self.sent:
            future.release()

    def _submit(self, label: Any, packed: bytes) -> None:
        future = self.client.submit(_call, packed, pure=False)
        self.sent[future] = label, packed
        self._arrivals.add(future)

    def _ask(self, question: Callable[[], Any]) -> Any:
        try:
            return question()
        except Exception as error:  # Dask has several for a scheduler that is gone
            raise ConnectionError(f"--scheduler: the cluster was lost: {error!r}") from None

    def _workers(self) -> dict[str, Any]:
        # Not `scheduler_info`, which gives its last answer again once the scheduler is gone.
        return self._ask(lambda: self.client.sync(self.client.scheduler.identity))["workers"]

    def _shares(self, workers: Mapping[str, Any]) -> list[Share | None]:
        return [
            _share(at, worker["memory_limit"], worker["nthreads"], self.diagnoses)
            for at, worker in workers.items()
        ]

    def _look(self) -> None:
        """Moves the calls of workers that are stuck, and gives up if all are."""
        workers = self._workers()
        now = time.monotonic()
        self._shares(workers)  # refuses a new worker that is too small
        self._idle_since = {
            at: self._idle_since.get(at, now)
            for at, worker in workers.items()
            if worker["status"] == "paused"
            and not worker["metrics"].get("task_counts", {}).get("executing")
        }
        stuck = [at for at, since in self._idle_since.items() if now - since >= _STUCK_SECONDS]
        if not stuck:
            return
        if len(stuck) == len(workers):
            worker = workers[stuck[0]]
            limit = size_text(worker["memory_limit"]) if worker["memory_limit"] else "none"
            raise InputError(
                f"--scheduler: every worker has paused for lack of memory: {stuck[0]} holds "
                f"{size_text(worker['metrics']['memory'])}, and its limit is {limit}. Restart "
                "them with a higher --memory-limit; the runs that have finished are kept"
            )
        held = set().union(*self._ask(lambda: self.client.processing(stuck)).values())
        for future in [future for future in self.sent if future.key in held]:
            self._submit(*self.sent.pop(future))
            future.cancel()


def _call(packed: bytes) -> Any:
    import jax

    with jax.enable_x64(True):  # or a user's float64 arrays would arrive as float32
        function = pickle.loads(packed)
    return function()
