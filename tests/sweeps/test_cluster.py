"""Workers in this process, whose runs only say how they were batched."""

import contextlib
import threading

import distributed
import pytest

import pinntk
from pinntk.errors import InputError
from pinntk.sweeps import cluster
from pinntk.sweeps import scheduler as scheduling
from pinntk.sweeps.batches import Runner
from pinntk.sweeps.grid import Work
from pinntk.util import precision
from pinntk.util.memory import array_share
from pinntk.util.precision import computing, float_type

GB = 10**9


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    def run(self, tasks, size):
        worker = distributed.get_worker().name
        return [(task, (self.work.memory, size, worker)) for task in tasks]

    monkeypatch.setattr(Runner, "run", run)
    monkeypatch.setattr(Runner, "room", lambda self, _: (self.work.memory // 10**8, 1))
    monkeypatch.setattr(scheduling, "forget_compiled_code", lambda _: None)
    monkeypatch.setattr(cluster, "_LOOK_SECONDS", 0.05)
    monkeypatch.setattr(cluster, "_STUCK_SECONDS", 0.2)


@contextlib.contextmanager
def workers(*limits, threads=1):
    """Each seems to hold `held[name]` bytes."""
    local = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    held = dict.fromkeys(range(len(limits)), 1000)

    class Worker(distributed.Worker):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            self.monitor.get_process_memory = lambda: held[self.name]

    options = local | {"nthreads": threads}
    spec = {
        n: {"cls": Worker, "options": options | {"memory_limit": m}} for n, m in enumerate(limits)
    }
    scheduler = {"cls": distributed.Scheduler, "options": local | {"port": 0, "dashboard": False}}
    with (
        distributed.SpecCluster(spec, scheduler) as running,
        distributed.Client(running, set_as_default=False) as client,
    ):
        client.wait_for_workers(len(limits))
        yield client, held


def swept(client, memory=8 * GB, count=40):
    runner = Runner(Work("sweep", "float64", memory=memory))
    batches = scheduling.on_cluster(client, runner, [list(range(count))])
    found = dict(outcome for batch in batches for outcome in batch)
    assert sorted(found) == list(range(count))
    return list(found.values())


def test_batches_fit_the_smallest_worker_and_its_threads():
    share = array_share(2 * GB, False, jobs=2, usable=0.8)
    assert share == 200_000_000
    with workers(2 * GB, 6 * GB, 0, threads=2) as (client, _):
        assert {found[:2] for found in swept(client)} == {(share, 2)}
        assert {found[:2] for found in swept(client, memory=10**8)} == {(10**8, 1)}
        # A batch that was cut before the small worker joined.
        runner = Runner(Work("sweep", "float64", memory=8 * GB))
        late = client.submit(scheduling._run, runner, None, range(6), 6, workers=[0]).result()
        assert late == [(task, (share, 2, 0)) for task in range(6)]


def test_a_worker_too_small_for_jax_is_named():
    message = r"worker tcp://127.0.0.1:\d+, with --nthreads 1: .*400.0 MB is too small.* 1.2GB"
    with workers(6 * GB, 400_000_000) as (client, _), pytest.raises(InputError, match=message):
        swept(client)


def test_a_paused_workers_batches_move_and_a_paused_cluster_is_an_error(monkeypatch):
    run, paused = Runner.run, threading.Event()

    def pausing(self, tasks, size):
        """The first worker pauses during a batch, with more of them waiting."""
        if (worker := distributed.get_worker()).name == 0:
            held[0] = 2 * GB
            while worker.status.name != "paused":
                paused.wait(0.01)
            paused.set()
        assert paused.wait(60)
        return run(self, tasks, size)

    monkeypatch.setattr(Runner, "run", pausing)
    with workers(2 * GB, 2 * GB) as (client, held):
        names = [name for _, _, name in swept(client, memory=10**8, count=4)]
        assert sorted(names) == [0, 1, 1, 1]
        held[1] = 2 * GB
        with pytest.raises(InputError, match=r"every worker has paused.* its limit is 2.0 GB"):
            for _ in range(1000):  # until the second has noticed
                swept(client)


def test_workers_with_tpus_get_float32_unless_a_precision_is_stated(monkeypatch):
    def backend():
        return "cpu" if threading.current_thread() is here else "tpu"

    def run(self, tasks, size):
        with computing(self.work.precision):
            return [(task.key, f"ran in {float_type()}") for task in tasks]

    here = threading.current_thread()
    monkeypatch.setattr(precision, "started_backend", backend)
    monkeypatch.setattr(Runner, "run", run)
    monkeypatch.setattr(Runner, "room", lambda *_: (1, 1))
    with workers(None) as (client, _):
        with pytest.raises(pinntk.InputError, match="ran in float32"):  # as the stand-in reports
            pinntk.sweep("poisson", scheduler=client)
        with pytest.raises(pinntk.InputError, match="a TPU has no true float64"):
            pinntk.sweep("poisson", scheduler=client, precision="float64")
