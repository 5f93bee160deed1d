"""Nearly every study here has one shape, so that it compiles once."""

import concurrent.futures
import contextlib
import errno
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.linalg
from typer.testing import CliRunner

import pinntk
from pinntk.cli.commands import app
from pinntk.jobs.record import before_training, with_training
from pinntk.results.record import NUMERICS
from pinntk.results.values import split_options
from pinntk.study import runs as running
from pinntk.study.experiment import Experiment
from pinntk.study.snapshot import Snapshot
from pinntk.sweeps import batches, grid
from pinntk.sweeps.compare import decay
from pinntk.sweeps.scheduler import batches as cut
from pinntk.util.precision import computing

STUDY = """
[domain]
x = [0, 1]

[define]
k = 1

[exact]
u = "k*sin(3*x)"

[terms.fit]
equation = "u = exact(u)"
points = 7

[network]
depth = 1
width = 8
activation = "erf"

[training]
steps = 60
checkpoints = 3
"""
VARY = {"define.k": [1, 300], "training.learning_rate": ["auto", 1e6, -1]}
ARGUMENTS = "--vary", "define.k=1,300", "--vary", "training.learning_rate=auto,1e6,-1", "--seeds=2"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    path = tmp_path_factory.mktemp("study") / "fit.toml"
    path.write_text(STUDY)
    return path


@pytest.fixture(scope="module")
def swept(study):
    return pinntk.sweep(study, VARY, seeds=2, out=study.parent / "swept")


@pytest.fixture
def undrawn(monkeypatch):
    """Drawing is the slowest part of a small sweep."""
    monkeypatch.setattr("pinntk.report.html.table_figures", lambda summary: {})


def run(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)


def alone(study, seed, overrides=None):
    experiment = Experiment(pinntk.load_study(study, overrides), seed)
    trained = running.train(experiment, [0, 1, experiment.study.training.steps])
    record = with_training(before_training(experiment), Snapshot.after(experiment, trained))
    return pinntk.Result(record.to_json(), record.arrays)


def stored_runs(folder):
    return {path.parent.name: path.stat().st_mtime_ns for path in folder.glob("runs/[!.]*/*.json")}


def test_a_batched_run_equals_the_single_run_with_its_own_automatic_step(study, swept):
    finished = swept[swept["status"] == "finished"]
    halvings = np.log2(finished["learning_rate"] * finished["largest_rate"]).round()
    assert len(finished) == 4 and halvings.nunique() > 1
    for number, row in finished.iterrows():
        single, batched = (
            alone(study, row["seed"], {"define.k": row["define.k"]}),
            swept.result(number),
        )
        assert row["learning_rate"] == pytest.approx(single["training"]["learning_rate"], rel=1e-12)
        assert row["relative_l2_error"] == pytest.approx(single["error"]["relative_l2"], rel=1e-9)
        for name in ("loss_history", "solution", "solution_predicted_infinite"):
            np.testing.assert_allclose(batched.arrays[name], single.arrays[name], rtol=1e-8)
        assert (batched["seed"], batched["study"]) == (row["seed"], single["study"])


def test_runs_that_diverge_or_are_invalid_are_rows_with_a_cause(study, swept):
    table = pd.read_csv(study.parent / "swept/results.csv")
    assert list(table)[:4] == [*VARY, "seed", "status"]
    assert list(table["status"]) == 2 * [*np.repeat(["finished", "diverged", "failed"], 2)]
    assert "blew up at step" in table["cause"][2] and "positive number" in table["cause"][4]
    assert list(table["final_loss"].notna()) == list(table["status"] == "finished")
    pd.testing.assert_frame_equal(pinntk.load(study.parent / "swept"), swept)
    assert (study.parent / "swept/report.html").read_text("utf-8").count("<figure>") == 3


def test_new_values_compile_nothing(study, swept, caplog):
    vary = {"define.k": [2, 3], "network.w_std": [1, 2], "training.learning_rate": [0.01, 0.02]}
    jax.config.update("jax_log_compiles", True)  # for every thread, unlike the context manager
    try:
        table = pinntk.sweep(study, vary, seed=5)
    finally:
        jax.config.update("jax_log_compiles", False)
    assert table["final_loss"].nunique() == 8 and set(table["seed"]) == {5}
    assert "Compiling" not in caplog.text


def test_the_command_reuses_what_exists_and_nothing_stale(study, swept, tmp_path, undrawn):
    def counts(*more):
        printed = run("sweep", study, *ARGUMENTS, "--out", tmp_path, "--json", *more).stdout
        runs = json.loads(printed, parse_constant=pytest.fail)["runs"]
        return runs["computed"], runs["reused"]

    swept.save(tmp_path)
    before = stored_runs(tmp_path)
    assert counts("--set", "title=another") == (0, 8)
    assert not list(tmp_path.glob("earlier-*"))
    assert counts("--seeds", "4") == (8, 8)
    pd.testing.assert_frame_equal(pinntk.load(tmp_path / "earlier-1"), swept)
    assert counts("--set", "exact.u=k*sin(2*x)") == (8, 0)
    assert before.items() < stored_runs(tmp_path).items()
    os.truncate(tmp_path / "runs" / swept["run"][0] / "arrays.npz", 100)
    assert counts() == (1, 7)
    assert "1 computed and 7 reused" in run("report", tmp_path).stdout
    for size in (300, 10):
        os.truncate(tmp_path / "summary.json", size)
        assert counts() == (0, 8)
    assert {"spectra", "loss"} < set(pinntk.load(tmp_path / "runs" / swept["run"][2]).figures())


@pytest.mark.parametrize("stored_by", ["the last revision", "format 1"])
def test_stale_runs_are_computed_again_with_a_warning_and_kept(
    study, swept, tmp_path, monkeypatch, caplog, undrawn, stored_by
):
    out = tmp_path / "out"
    if stored_by == "format 1":
        shutil.copytree(Path(__file__).parents[1] / "format1-sweep", out)
    else:
        with monkeypatch.context() as earlier:
            for module in ("study.digest", "jobs.record", "sweeps.job"):
                earlier.setattr(f"pinntk.{module}.NUMERICS", NUMERICS - 1)
            pinntk.sweep(study, VARY, seeds=2, out=out)
    old = pinntk.load(out)
    files = {path.relative_to(out): path.read_bytes() for path in out.glob("runs/*/*")}
    count = len(stored_runs(out))

    new = pinntk.sweep(study, VARY, seeds=2, out=out)
    assert f"computed {count} of the runs" in caplog.text and "they are stale" in caplog.text
    assert (new.summary["runs"]["computed"], new.summary["runs"]["reused"]) == (8, 0)
    pd.testing.assert_frame_equal(new, swept)
    pd.testing.assert_frame_equal(pinntk.load(out / "earlier-1"), old)
    assert {path: (out / "earlier-1" / path).read_bytes() for path in files} == files

    caplog.clear()
    assert pinntk.sweep(study, VARY, seeds=3, out=out).summary["runs"]["reused"] == 8
    assert "they are stale" not in caplog.text


def test_a_key_covers_data_files_and_never_matches_python_code(study, tmp_path, monkeypatch):
    def key(overrides, model=None, precision="float64", memory=None):
        work = grid.Work("sweep", precision, memory=memory)
        return grid.variants(study, {}, {"": model}, overrides, [0], work)[0].tasks[0].key

    data = {"terms.fit.points": str(tmp_path / "data.csv"), "terms.fit.equation": "u = measured"}
    keys = []
    for value in ("1", "1.000000000001", "1"):
        (tmp_path / "data.csv").write_text(f"x,measured\n0.5,{value}\n")
        keys.append(key(data))
    assert keys[0] == keys[2] != keys[1]
    assert key({}) == key({"network.w_std": 1.5}) != key({}, precision="float32")
    assert key({"exact.u": np.sin, "terms.fit.equation": "u = 0"}) != key(
        {"exact.u": np.sin, "terms.fit.equation": "u = 0"}
    )
    assert key({}, dict) != key({}, dict)
    assert key({}, memory="2MB") == key({}, memory=2_000_000) != key({}, memory="2GB")
    before = key({})
    monkeypatch.setattr("pinntk.study.digest.NUMERICS", -1)
    assert key({}) != before


def test_a_varied_table_is_shown_by_its_number_and_not_by_its_columns(study):
    seen = [{"x": [0.5], "m": [value], "patient": [4711]} for value in (1, 2)]
    vary = {
        "terms.fit": [{"equation": "u = m", "points": table} for table in seen],
        "network": [{"fourier_scales": [1]}],
    }
    found = grid.variants(study, vary, {"": None}, {}, [0], grid.Work("sweep", "float64"))
    assert [variant.values["terms.fit"]["points"] for variant in found] == ["table 1", "table 2"]
    assert found[0].values["network"] == {"fourier_scales": [1]}


def test_after_a_full_disk_or_ctrl_c_the_same_command_does_the_rest(
    study, swept, tmp_path, monkeypatch, undrawn
):
    command, sync = ("sweep", study, *ARGUMENTS, "--out", tmp_path), os.fsync
    stops = {3: OSError(errno.ENOSPC, "No space left on device"), 7: KeyboardInterrupt()}

    def failing(descriptor):
        if stop := stops.pop(len(stored_runs(tmp_path)), None):
            raise stop
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", failing)
    full = run(*command)
    assert full.exit_code == 2 and "No space left" in full.stderr
    assert pinntk.load(tmp_path).summary["runs"]["missing"] == 5
    assert run(*command).exit_code == 130
    assert "1 computed and 7 reused" in run(*command).stdout
    assert not list(tmp_path.rglob("*.partial"))
    np.testing.assert_allclose(pinntk.load(tmp_path)["final_loss"], swept["final_loss"], rtol=1e-9)


def test_two_sweeps_share_a_folder(study, swept, tmp_path, undrawn):
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        both = [pool.submit(pinntk.sweep, study, VARY, seeds=2, out=tmp_path) for _ in range(2)]
    for table in (*(future.result() for future in both), pinntk.load(tmp_path)):
        pd.testing.assert_frame_equal(table, swept)
    assert {path.name for path in (tmp_path / "runs").iterdir()} == set(swept["run"].dropna())


def test_a_batch_that_breaks_is_done_run_by_run(study, swept, monkeypatch):
    together = batches._train

    def fragile(group, *rest):
        if any(one.experiment.seed == 1 for one in group):
            raise MemoryError("too large")
        return together(group, *rest)

    monkeypatch.setattr(batches, "_train", fragile)
    table = pinntk.sweep(study, seeds=2)
    assert table["final_loss"][0] == pytest.approx(swept["final_loss"][0], rel=1e-9)
    assert (table["status"][1], table["cause"][1]) == ("failed", "MemoryError: too large")


def test_batches_are_even_and_fit_the_memory(study):
    assert [(len(tasks), size) for tasks, size in cut(range(33), 8, 2)] == [(12, 12)] * 2 + [
        (9, 12)
    ]
    rooms = []
    for memory in ("1GB", "2MB", "1KB"):
        work = grid.Work("sweep", "float64", memory=memory)
        with computing():
            (variant,) = grid.variants(study, {}, {"": None}, {}, [0], work)
        rooms.append(batches.Runner(work).room(variant.tasks)[0])
    assert rooms[0] > rooms[1] > rooms[2] == 1


def test_compare_matches_the_flow_of_the_dense_matrices(study):
    table = pinntk.compare(study, {"network.w_std": [0.3, 3]})
    assert list(table["network.w_std"]) == [3, 0.3] and list(table["ranking"]) == [1, 2]
    assert (table["finite_low"] < table["finite_held_out_loss"]).all()
    assert (table["finite_held_out_loss"] < table["finite_high"]).all()

    experiment = Experiment(pinntk.load_study(study, {"network.w_std": 3}))
    x, held = (
        np.asarray(terms[0].points)
        for terms in (experiment.problem.terms, experiment.held_out_terms)
    )
    z, (w, b) = np.vstack([x, held]), (9, 0.25)
    c = w * z @ z.T + b  # the NTK of one erf layer, in closed form
    q = np.outer(*[1 + 2 * np.diag(c)] * 2)
    theta = w * 2 / np.pi * (np.arcsin(2 * c / q**0.5) + 2 * c / np.sqrt(q - 4 * c**2)) + b
    k, y = theta[:7, :7], np.sin(3 * z[:, 0])
    values, vectors = np.linalg.eigh(k)
    learnt = np.linalg.solve(k, y[:7] - scipy.linalg.expm(-60 * k / values[-1]) @ y[:7])
    loss = np.mean((theta[7:, :7] @ learnt - y[7:]) ** 2) / np.mean(y[7:] ** 2)
    assert table["held_out_loss"][0] == pytest.approx(loss, rel=1e-7)
    fast = (y[:7] @ vectors)[values > 1e-2 * values[-1]]
    assert table["target_above_1e-2"][0] == pytest.approx(fast @ fast / (y[:7] @ y[:7]))
    assert table.filter(like="target").sum(axis=1).tolist() == pytest.approx([1, 1])
    assert decay(np.arange(1.0, 9) ** -3)["decay_exponent"] == pytest.approx(3)


def test_scaling_a_kernel_or_a_weight_wins_nothing(study):
    classical = pinntk.load_study(study).model_dump(exclude={"network"}) | {"kernel": {}}
    vary = {
        "kernel.variance": [1, 1e4],
        "terms.fit.weight": [1, 1e-3],
        "kernel.lengthscale": [9, 0.3],
    }
    table = pinntk.compare(classical, vary, seeds=1)
    assert list(table["ranking"]) == [1] * 4 + [5] * 4
    assert list(table["kernel.lengthscale"]) == [0.3] * 4 + [9] * 4


def test_files_and_formulas_are_compared_and_stay_text(study, tmp_path):
    other = tmp_path / r"<i>$\bad{$ [red].toml"
    other.write_text(STUDY.replace("steps = 60", "steps = 6"))
    formulas = "exact.u=-max(x, 0.5),=1+1"
    shown = run("compare", study, other, "--vary", formulas, "--seeds=1", "--out", tmp_path)
    table = pd.read_csv(tmp_path / "results.csv")
    assert list(table["exact.u"]) == ["'-max(x, 0.5)"] * 2 + ["'=1+1"] * 2
    assert list(table["status"]) == ["finished"] * 2 + ["failed"] * 2
    assert list(pinntk.load(tmp_path)["study"][:2]) == [str(study), str(other)]
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.count("<figure>") == 4 and "<i>" not in page
    assert other.stem in shown.stdout and "<i>" not in pinntk.load(tmp_path)._repr_html_()


def test_values_split_at_the_commas_between_them():
    text = """k= [1],[1, 10],[] ,where(x < 1, 2, 3),{x = 4, t = 2},"a,b",['x = 0', "]"],u',2"""
    assert split_options([text])["k"] == [
        *("[1]", "[1, 10]", "[]", "where(x < 1, 2, 3)", "{x = 4, t = 2}", '"a,b"'),
        *("""['x = 0', "]"]""", "u'", "2"),
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--vary network.widht=1,2", "did you mean 'width'?"),
        ("--vary network.width", "expected KEY=A,B"),
        ("--vary network.width=1,,2", "a value is empty"),
        ("--vary network.fourier_scales=[1,2", "no partner"),
        ("--vary define.k=1 --vary define.k=2", "given twice"),
        ("--vary define.k=1,2 --set terms.fit.equation=u=foo", "unknown name 'foo'"),
        ("--vary seed=1,2", "--seeds"),
        ("--seeds 0", "at least one"),
        ("--seeds 1000000000000000000000", "more than the limit"),
        ("--vary define.k=1,2 --seeds 60000", "120,000 runs are more than the limit"),
    ],
)
def test_bad_input_is_refused_before_a_folder_is_made(study, tmp_path, options, message):
    result = run("sweep", study, *options.split(), "--out", tmp_path / "out")
    assert result.exit_code == 2 and message in result.stderr
    assert not (tmp_path / "out").exists()


def test_a_bad_folder_or_a_missing_extra_is_reported_before_computing(study, tmp_path, monkeypatch):
    monkeypatch.setattr(batches.Runner, "run", pytest.fail)
    (tmp_path / "results.csv").write_text("seed,status\n")
    assert "did not write" in run("sweep", study, "--out", tmp_path).stderr
    assert "cannot make" in run("compare", study, "--out", tmp_path / "results.csv/in").stderr
    assert (
        "an address like" in run("sweep", study, "--scheduler=", "--out", tmp_path / "new").stderr
    )
    monkeypatch.setitem(sys.modules, "distributed", None)
    lacking = run("sweep", study, "--scheduler", "127.0.0.1:1", "--out", tmp_path / "new")
    assert "pinntk[cluster]" in lacking.stderr


@pytest.fixture
def start(study, tmp_path):
    """Starts Python processes, each with two devices, and kills them afterwards."""
    environment = os.environ | {
        "JAX_NUM_CPU_DEVICES": "2",
        "JAX_COMPILATION_CACHE_DIR": str(study.parent / "compiled"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "DASK_TEMPORARY_DIRECTORY": str(tmp_path),
    }
    with contextlib.ExitStack() as stack:

        def started(*arguments):
            command = [sys.executable, *map(str, arguments)]
            process = stack.enter_context(subprocess.Popen(command, env=environment))
            stack.callback(process.kill)
            return process

        yield started


def wait_for(condition):
    deadline = time.monotonic() + 600
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def test_after_kill_9_only_what_is_missing_is_done(study, swept, tmp_path, start, undrawn):
    command = "sweep", study, "--vary", "training.steps=60,61,62", "--seeds=3", "--out", tmp_path
    process = start("-c", "from pinntk.cli import main; main()", *command)
    wait_for(lambda: stored_runs(tmp_path) or process.poll() is not None)
    process.kill()
    process.wait()
    before = stored_runs(tmp_path)
    assert 0 < len(before) < 9
    summary = json.loads(run(*command, "--json").stdout)
    assert summary["runs"] == {
        "total": 9,
        "computed": 9 - len(before),
        "reused": len(before),
        "missing": 0,
    }
    assert before.items() < stored_runs(tmp_path).items()
    assert summary["table"][0]["final_loss"] == pytest.approx(swept["final_loss"][0], rel=1e-9)


def test_a_cluster_finishes_although_a_worker_is_killed(study, tmp_path, start, undrawn):
    import distributed

    local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    dask, contact = ("-m", "dask"), tmp_path / "scheduler.json"
    start(*dask, "scheduler", *local, "--port", "0", "--scheduler-file", contact)
    options = *local, "--scheduler-file", contact, "--nthreads", "1", "--no-nanny"
    workers = {name: start(*dask, "worker", *options, "--name", name) for name in ("a", "b")}
    steps, out = range(60, 68), tmp_path / "out"
    with (
        distributed.Client(scheduler_file=contact, timeout=600, set_as_default=False) as client,
        concurrent.futures.ThreadPoolExecutor(1) as pool,
    ):
        client.wait_for_workers(2, timeout=600)
        names = {at: info["name"] for at, info in client.scheduler_info()["workers"].items()}

        def kill_a_busy_worker():
            wait_for(lambda: stored_runs(out))
            busy = [at for at, tasks in client.processing().items() if tasks]
            workers[names[busy[0]]].kill()

        killing = pool.submit(kill_a_busy_worker)
        vary = f"training.steps={','.join(map(str, steps))}"
        address = client.scheduler.address
        result = run(
            "sweep", study, "--vary", vary, "--seeds=3", "--out", out, "--scheduler", address
        )
        killing.result()
    assert result.exit_code == 0
    assert sorted(worker.poll() is None for worker in workers.values()) == [False, True]
    table = pinntk.load(out)
    assert list(table["status"]) == ["finished"] * 24
    for _, row in table[::5].iterrows():
        single = alone(study, row["seed"], {"training.steps": row["training.steps"]})
        assert row["final_loss"] == pytest.approx(single["training"]["loss"]["fit"][-1], rel=1e-9)
