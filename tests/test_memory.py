import os
import pickle
import re

import jax
import psutil
import pytest
from typer.testing import CliRunner

import pinntk
from pinntk.cli.commands import app
from pinntk.util import memory as memory_module
from pinntk.util.memory import array_share, forget_compiled_code, memory_budget
from pinntk.util.precision import computing, float_type

GIB = 2**30
UNLIMITED = 2**63 - 4096  # as cgroup v1 spells it


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Gives 64 GiB, and the limits in these files and variables."""
    memory = psutil.virtual_memory()._replace(total=64 * GIB)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    monkeypatch.setattr(memory_module, "_ROOT", tmp_path)

    def limited(groups=None, files=(), **slurm):
        texts = {f"sys/fs/cgroup/{name}": text for name, text in dict(files).items()}
        for name, text in (texts | ({"proc/self/cgroup": groups} if groups else {})).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        monkeypatch.setattr(os, "environ", {f"SLURM_{k}": v for k, v in slurm.items()})

    return limited


@pytest.mark.parametrize(
    ("groups", "files", "gibibytes"),
    [
        (None, {}, 64),
        ("0::/", {"memory.max": "max"}, 64),
        ("0::/", {"memory.max": 8 * GIB}, 8),
        ("0::/a/b", {"a/memory.max": 8 * GIB, "a/b/memory.max": "max", "b/memory.max": 1}, 8),
        ("0::/a/b:c", {"a/memory.max": 8 * GIB, "a/b:c/memory.high": 6 * GIB}, 6),
        ("5:cpu:/b\n4:memory:/a\n0::/", {"memory/a/memory.limit_in_bytes": UNLIMITED}, 64),
        ("4:memory:/docker/id", {"memory/memory.limit_in_bytes": 8 * GIB}, 8),
        ("4:cpu,memory:/docker/id/job", {"cpu,memory/job/memory.limit_in_bytes": 6 * GIB}, 6),
    ],
)
def test_the_default_budget_is_half_of_the_tightest_cgroup(machine, groups, files, gibibytes):
    machine(groups, files)
    assert memory_budget() == gibibytes * GIB // 2


@pytest.mark.parametrize(
    ("slurm", "gibibytes"),
    [
        ({"MEM_PER_NODE": "8192"}, 8),
        ({"MEM_PER_NODE": "8G"}, 8),
        ({"MEM_PER_NODE": "0"}, 64),
        ({"MEM_PER_NODE": "lots"}, 64),
        ({"MEM_PER_CPU": "8192"}, 8),
        ({"MEM_PER_CPU": "2048", "CPUS_ON_NODE": "8"}, 16),
        ({"MEM_PER_CPU": "2048", "CPUS_ON_NODE": "8", "CPUS_PER_TASK": "3"}, 6),
        ({"MEM_PER_GPU": "4096", "GPUS_ON_NODE": "2"}, 8),
    ],
)
def test_the_default_budget_is_half_of_a_slurm_allocation(machine, slurm, gibibytes):
    machine(**slurm)
    assert memory_budget() == gibibytes * GIB // 2


def test_a_small_host_keeps_room_for_jax(machine):
    machine("0::/", {"memory.max": 1_500_000_000})
    assert memory_budget() == array_share("1.5GB", diagnoses=True) < 500_000_000
    machine("0::/", {"memory.max": 800_000_000})
    assert memory_budget() == 100_000_000


def test_a_share_depends_on_the_budget_alone_and_survives_pickling():
    share = pickle.loads(pickle.dumps(array_share("2GB", diagnoses=False)))
    with computing(memory=share), computing():
        assert memory_budget() == 980_000_000
        assert memory_budget().whole(980_000_000) == 2e9
    with computing(memory="2MB"):
        assert memory_budget() == 2_000_000


def run(*arguments):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 2
    return result.stderr


@pytest.mark.parametrize(
    ("command", "least"),
    [
        ("analyse", "1.3GB"),
        ("sweep --diagnose", "1.3GB"),
        *((name, "0.9GB") for name in ["sweep", "compare", "solve", "spectrum"]),
        ("kernel --out K.npy", "0.9GB"),
    ],
)
def test_a_budget_too_small_for_the_process_is_refused(command, least, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for memory in ("0", "800MB"):
        message = run(*command.split(), "wave", "--memory", memory)
        assert "too small" in message and message.endswith(f"at least {least}\n")
    assert "no such" in run(*command.split(), "absent", "--memory", least)
    assert not list(tmp_path.iterdir())


def test_a_refusal_quotes_the_users_budget_and_one_that_would_do():
    large = "spectrum", "wave", "--set", "terms.pde.points=100000"
    message = run(*large, "--memory", "1GB")
    assert "the memory budget is 1.0 GB" in message
    enough = float(re.search(r"raise --memory to ([\d.]+)GB", message)[1]) * 1e9
    needed = 8 * 5 * 128 * 100_128  # five factors of rank 128
    assert array_share(int(enough - 1e8), False) < needed <= array_share(int(enough), False)


def test_compiled_code_is_dropped_only_by_a_process_that_outgrows_its_budget(monkeypatch):
    dropped, held = [], psutil.Process().memory_info()._replace(rss=800_000_000)
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: held)
    monkeypatch.setattr(jax, "clear_caches", lambda: dropped.append(memory))
    for memory in (None, "2MB", array_share("8GB", False), array_share("1GB", False)):
        forget_compiled_code(memory)
    assert dropped == [array_share("1GB", False)]


def test_float64_is_refused_on_a_tpu(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    with computing():
        assert float_type() == "float32"
    with pytest.raises(pinntk.InputError, match="precision: a TPU has no true float64"):
        pinntk.kernel_matrix("poisson", precision="float64")


def test_tiles_and_batches_follow_the_devices_own_memory(monkeypatch):
    from pinntk.study.experiment import Experiment
    from pinntk.sweeps.batches import _room

    def sizes(device, memory=None):
        monkeypatch.setattr(memory_module, "_device_memory", lambda: device)
        with computing(memory=memory):
            experiment = Experiment(pinntk.load_study("wave", {"network.width": 200}))
            kernels, atoms = (
                (experiment.infinite_kernel(), experiment.finite_kernel),
                experiment.rows.atoms,
            )
            return [*(kernel.tile_size(atoms, atoms) for kernel in kernels), _room(experiment)[0]]

    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(memory_module, "_host_memory", lambda: 8 * 10**9)
    small, large = sizes(10**9), sizes(80 * 10**9)
    assert all(a < b for a, b in zip(small, large, strict=True))
    assert sizes(10**9, "100GB") == small == sizes(80 * 10**9, "500MB")
    assert sizes(8 * 10**9)[0] < large[0]  # though the host is no larger
