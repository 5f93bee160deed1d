"""What the runs of a sweep share, and the work on its batches that overlaps, change no result."""

import threading

import jax
import numpy as np
import pandas as pd
import pytest

import pinntk
from pinntk.results.store import Store
from pinntk.study import initial_kernels
from pinntk.study.experiment import Experiment
from pinntk.study.initial_kernels import InitialKernels
from pinntk.sweeps import batches
from pinntk.training import loop
from pinntk.util import threads
from pinntk.util.devices import repeating

STUDY = {
    "domain": {"x": [0, 1]},
    "define": {"k": 1},
    "exact": {"u": "k*sin(3*x)"},
    "terms": {"fit": {"equation": "u = exact(u)", "points": 7}},
    "network": {"depth": 1, "width": 8, "activation": "erf"},
    "training": {"steps": 60, "checkpoints": 3, "learning_rate": 0.01},
}
VARY = {"define.k": [1, 2, 3]}


@pytest.fixture(autouse=True)
def _three_batches_that_overlap(monkeypatch):
    monkeypatch.setitem(batches._MOST_LANES, "cpu", 2)
    monkeypatch.setattr(batches, "cores", lambda: 2)
    monkeypatch.setattr("pinntk.util.chores._LONGEST_DELAY", 0.0)
    monkeypatch.setattr("pinntk.report.html.table_figures", lambda summary: {})


def logged(monkeypatch, owner, name, log, entry):
    """Makes each call of a function add its `entry` to `log`, once it has returned."""
    function = getattr(owner, name)

    def noted(*arguments):
        found = function(*arguments)
        log.append(entry(*arguments))
        return found

    monkeypatch.setattr(owner, name, noted)


def test_under_controls_a_batch_is_stored_in_turns_with_the_training_of_the_next(monkeypatch):
    log = []
    logged(monkeypatch, batches, "_train", log, lambda *_: "trained")
    logged(monkeypatch, Store, "put", log, lambda *_: "stored")
    pinntk.sweep(STUDY, VARY, seeds=2, overrides={"training.resample_every": 20})
    assert log == ["trained", *2 * ["stored", "stored", "trained"], "stored", "stored"]


@pytest.mark.parametrize("overrides", [{}, {"training.resample_every": 20}])
def test_batches_that_overlap_give_the_same_results(overrides, monkeypatch):
    overlapped = pinntk.sweep(STUDY, VARY, seeds=2, overrides=overrides)
    monkeypatch.setattr(batches, "cores", lambda: 1)
    in_turn = pinntk.sweep(STUDY, VARY, seeds=2, overrides=overrides)
    pd.testing.assert_frame_equal(overlapped, in_turn, check_exact=True)
    for row in range(6):
        assert overlapped.result(row).summary == in_turn.result(row).summary  # with the checksum


@pytest.mark.parametrize(
    "options", [{"memory": "2GB"}, {"model": (lambda p, x: p * x, np.ones(1))}]
)
def test_a_stated_budget_or_a_users_code_keeps_training_on_its_thread(options, monkeypatch):
    threads = []
    logged(monkeypatch, batches, "_train", threads, lambda *_: threading.current_thread())
    assert set(pinntk.sweep(STUDY, VARY, seeds=2, **options)["status"]) == {"finished"}
    assert set(threads) == {threading.current_thread()}


def test_a_trained_batch_that_was_not_stored_is_not_trained_again(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    before = set(threading.enumerate())
    with monkeypatch.context() as interrupted, pytest.raises(KeyboardInterrupt):
        interrupted.setattr(Store, "put", interrupt)
        pinntk.sweep(STUDY, VARY, seeds=2, out=tmp_path)
    for thread in set(threading.enumerate()) - before:
        thread.join(60)
        assert not thread.is_alive()
    trainings = []
    logged(monkeypatch, loop, "advance", trainings, lambda runs, *_: len(runs))
    resumed = pinntk.sweep(STUDY, VARY, seeds=2, out=tmp_path)
    assert len(trainings) <= 2  # of three batches; the second may have ended too
    whole = pinntk.sweep(STUDY, VARY, seeds=2)
    np.testing.assert_allclose(resumed["final_loss"], whole["final_loss"], rtol=1e-12)


def test_variants_share_the_problem_and_the_kernel_that_they_leave_alone(monkeypatch):
    vary = {"training.learning_rate": [0.01, 0.02], "network.w_std": [1.0, 2.0]}
    kernels = []
    logged(monkeypatch, initial_kernels, "_kernel", kernels, lambda experiment, _: experiment)
    table = pinntk.sweep(STUDY, vary, seed=3)
    assert [one.study.network.w_std for one in kernels] == [1.0, 2.0]
    assert kernels[0].reference is kernels[1].reference
    for _, row in table.iterrows():
        alone = pinntk.sweep(STUDY, seed=3, overrides={key: row[key] for key in vary}).iloc[0]
        for column in ("final_loss", "predicted_loss", "predicted_error", "largest_rate"):
            assert row[column] == pytest.approx(alone[column], rel=1e-9)


def test_a_variant_whose_training_is_refused_spoils_none_after_it():
    table = pinntk.sweep(STUDY, {"training.windows": [2, 1]}, seeds=2)  # there is no time to cut
    assert list(table["status"]) == ["failed", "failed", "finished", "finished"]


def test_the_base_kernel_is_not_shared_under_another_tolerance():
    experiment = Experiment(pinntk.load_study(STUDY))
    assert experiment.replace({"training.steps": 100}).sibling is experiment
    assert experiment.replace({"training.steps": 10**6}).sibling is None
    assert experiment.replace({"network.w_std": 2}).sibling is None


def test_the_finite_kernel_from_one_call_is_the_usual_one():
    usual, joint = (Experiment(pinntk.load_study(STUDY)) for _ in range(2))
    with repeating(True):
        joint.kernels.find_finite_with_cross()
    assert joint.kernels.known_finite_gram is not None
    blocks = [
        (one.kernels["finite"].matrix, one.kernels["finite"].cross(one.outputs))
        for one in (usual, joint)
    ]
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-12), *blocks)


def test_a_second_core_finds_kernels_of_later_variants_and_changes_no_number(monkeypatch):
    study = {
        "domain": {"x": [0, 1]},
        "define": {"k": 1},
        "terms": {"fit": {"equation": "u = sqrt(k + x)", "points": 6}},
        "network": {"width": 4, "activation": "erf"},
    }
    vary = {"define.k": [1, 2, -5], "network.depth": [1, 2]}  # the last k is at fault
    compute, elsewhere, helped = InitialKernels._compute, [], threading.Event()

    def noted(kernels, name):
        if threading.current_thread() is not threading.main_thread():
            elsewhere.append(name)
            helped.set()
        assert threads.cores() == 1 or helped.wait(60)
        return compute(kernels, name)

    monkeypatch.setattr(InitialKernels, "_compute", noted)
    tables = []
    for cores in (1, 2):
        monkeypatch.setattr(threads, "cores", lambda cores=cores: cores)
        tables.append(pinntk.compare(study, vary, seeds=2).summary["table"])
    assert set(elsewhere) == {"infinite"} and tables[0] == tables[1]
    assert sum(row["held_out_loss"] is not None for row in tables[1]) == 4
