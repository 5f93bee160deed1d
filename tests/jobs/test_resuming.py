"""An interrupted run ends with the very numbers of one that was left alone."""

import json
import logging
import signal
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
from flax import nnx

import pinntk
from pinntk.jobs import analyse, remedy_trials
from pinntk.results import names
from pinntk.results.record import Diagnosis
from pinntk.training import loop
from pinntk.training.checkpoints import CheckpointFiles

STUDY = {
    "domain": {"x": [0, 1]},
    "terms": {
        "fit": {"equation": "u = 9*sin(3*x)", "points": 6},
        "ends": {"equation": "u = 9*sin(3*x)", "on": "boundary"},
    },
    "network": {"depth": 1, "width": 4, "activation": "erf"},
    "training": {"steps": 230, "checkpoints": 3},
}
ADAM = {"training.optimizer": "adam"}
BATCHED = {"steps": 210, "batch": 3, "adaptive": {"every": 70}, "schedule": "cosine"}
DONE = Diagnosis(verdict="success", reason="", estimated_error=0)


@pytest.fixture(autouse=True)
def saving_after_every_stretch(monkeypatch, caplog):
    monkeypatch.setattr(loop, "_SAVE_EVERY", 0)
    monkeypatch.setattr(loop, "_SAVING_SHARE", np.inf)
    caplog.set_level(logging.INFO, "pinntk")


@pytest.fixture
def interrupt(monkeypatch):
    """Runs a job, with Ctrl-C once a checkpoint has reached `step`."""

    def run(job, *arguments, step=150, **options):
        save = CheckpointFiles.save

        def saving(self, attempt, run):
            save(self, attempt, run)
            if run.last.step >= step:
                raise KeyboardInterrupt

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(CheckpointFiles, "save", saving)
            job(*arguments, **options)

    return run


def assert_same(one, other):
    assert one.summary == other.summary and list(one.arrays) == list(other.arrays)
    for name, array in one.arrays.items():
        np.testing.assert_array_equal(array, other.arrays[name])


@pytest.mark.parametrize(
    ("training", "step"),
    [
        ({}, 150),  # after a search for the step
        ({"optimizer": "adam", "decay": 0.1, "weighting": "trace", "resample_every": 70}, 150),
        ({"optimizer": "lbfgs", "steps": 60}, 50),
        ({"optimizer": "gauss-newton", "steps": 9}, 1),
        ({"steps": 20, "learning_rate": 0.01, "then": [BATCHED | {"optimizer": "soap"}]}, 150),
    ],
)
def test_every_optimiser_goes_on_exactly(training, step, interrupt, tmp_path, caplog):
    study = STUDY | {"training": STUDY["training"] | training}
    interrupt(pinntk.analyse, study, out=tmp_path, step=step)
    with pytest.raises(pinntk.InputError, match="the same command goes on"):
        pinntk.load(tmp_path)
    assert_same(pinntk.analyse(study, out=tmp_path), pinntk.analyse(study))
    assert f"checkpoint at step {step}." in caplog.text
    assert sorted(path.name for path in tmp_path.glob("[!.]*")) == sorted(names.RUN_FILES)


def own(activation):
    rngs = nnx.Rngs(0)
    return nnx.Sequential(nnx.Linear(1, 3, rngs=rngs), activation, nnx.Linear(3, 1, rngs=rngs))


def fitting(factor):
    term = {"equation": lambda u, x: u(x) - factor * x[0], "points": 6}
    return {"overrides": ADAM | {"terms.fit": term}}


@pytest.mark.parametrize(
    ("first", "others"),
    [
        (
            {},
            [{"seed": 1}, {"precision": "float32"}, {"overrides": ADAM | {"terms.ends.weight": 2}}],
        ),
        (fitting(1), [fitting(2)]),
        ({"model": own(nnx.tanh)}, [{"model": own(nnx.gelu)}]),
    ],
)
def test_a_changed_study_neither_resumes_nor_discards_anothers_run(
    first, others, interrupt, tmp_path, caplog, monkeypatch
):
    monkeypatch.setattr(pinntk.Result, "html", lambda _: "")
    monkeypatch.setattr(analyse, "with_verdict", lambda record, _: record.changed(diagnosis=DONE))
    monkeypatch.setattr(analyse, "with_forecast", lambda record, *__, **___: record)
    shared = {"out": tmp_path, "overrides": ADAM}
    interrupt(pinntk.analyse, STUDY, **shared | first)
    for other in others:
        pinntk.analyse(STUDY, **shared | other)
    assert "checkpoint" not in caplog.text
    pinntk.analyse(STUDY | {"title": "A title changes no number"}, **shared | first)
    assert "checkpoint at step 150." in caplog.text


def test_a_damaged_checkpoint_costs_only_time(interrupt, tmp_path, caplog):
    interrupt(pinntk.analyse, STUDY, overrides=ADAM, out=tmp_path)
    (path,) = tmp_path.glob("checkpoints/*/*.npz")
    path.write_bytes(path.read_bytes()[:900])
    again = pinntk.analyse(STUDY, overrides=ADAM, out=tmp_path)
    assert_same(again, pinntk.analyse(STUDY, overrides=ADAM))
    assert "starts again" in caplog.text


def test_a_sweep_goes_on_inside_a_batch(interrupt, tmp_path, caplog):
    options = {"overrides": ADAM, "seeds": 3}
    interrupt(pinntk.sweep, STUDY, out=tmp_path, **options)  # with one lane ahead of the others
    again, alone = pinntk.sweep(STUDY, out=tmp_path, **options), pinntk.sweep(STUDY, **options)
    for row in range(3):
        assert_same(again.result(row), alone.result(row))
    assert "step 100." in caplog.text and "step 150." in caplog.text
    assert not (tmp_path / "checkpoints").exists()


KILLED = """
import json, os, signal, sys
import pinntk
from pinntk.jobs import record
record.diagnose = lambda _: os.kill(os.getpid(), signal.SIGKILL)
pinntk.analyse(json.loads(sys.argv[1]), out=sys.argv[2])
"""


def test_training_outlives_a_process_that_is_killed_in_the_diagnosis(tmp_path, caplog):
    study = STUDY | {"training": STUDY["training"] | {"optimizer": "adam"}}
    process = subprocess.run(
        [sys.executable, "-c", KILLED, json.dumps(study), tmp_path], check=False
    )
    assert process.returncode == -signal.SIGKILL
    kept = pinntk.load(tmp_path)
    assert "saved before it was diagnosed" in kept.html()
    again = pinntk.analyse(study, out=tmp_path)
    assert again["diagnosis"] and "checkpoint at step 230." in caplog.text
    assert again.predict([0.3]) == kept.predict([0.3])
    assert not list(tmp_path.glob("earlier-*"))


def test_only_the_same_run_replaces_a_trained_model(tmp_path, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(pinntk.Result, "html", lambda _: "")
    for _ in range(2):
        first = pinntk.analyse(STUDY, out=tmp_path, **fitting(1))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("pinntk.jobs.record.diagnose", interrupted)
        pinntk.analyse(STUDY, out=tmp_path, **fitting(1))
    assert pinntk.load(tmp_path).summary == first.summary and not any(tmp_path.glob("earlier-*"))
    # The two studies are stored alike, since a function is stored as its name.
    second = pinntk.analyse(STUDY, out=tmp_path, **fitting(2))
    assert second["study"] == first["study"]
    assert pinntk.load(tmp_path / "earlier-1").predict([0.3]) == first.predict([0.3])
    assert pinntk.load(tmp_path).predict([0.3]) == second.predict([0.3]) != first.predict([0.3])


def test_a_diagnosis_or_a_trial_that_raises_is_a_result(tmp_path, monkeypatch):
    def failing(*_):
        raise MemoryError("no room")

    unstable = {"training.learning_rate": 1e3}
    monkeypatch.setattr(remedy_trials, "train", failing)
    _, tried = pinntk.analyse(STUDY, overrides=unstable, try_remedies=True)["remedies"]
    assert (tried["status"], tried["cause"], tried["helped"]) == (
        "failed",
        "MemoryError: no room",
        False,
    )
    monkeypatch.setattr("pinntk.jobs.record.diagnose", failing)
    result = pinntk.analyse(STUDY, overrides=ADAM, out=tmp_path, try_remedies=True)
    assert "could not be diagnosed: MemoryError: no room" in repr(pinntk.load(tmp_path))
    assert np.isfinite(result.predict([0.5])) and any(tmp_path.glob("checkpoints/*/*"))


def test_a_verdict_that_has_been_announced_survives_an_interruption(tmp_path, monkeypatch):
    study = {
        "domain": {"x": [0, 1]},
        "terms": {"fit": {"equation": "u = sin(3*x)", "points": 8}},
        "network": {"depth": 1, "width": 8, "activation": "erf"},
        "training": {"steps": 5, "checkpoints": 2},
    }
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("pinntk.api.jobs._announce", mock.Mock(side_effect=KeyboardInterrupt))
        pinntk.analyse(study, out=tmp_path)
    kept = pinntk.load(tmp_path)
    assert "saved before it was forecast" in kept.html()
    whole = pinntk.analyse(study, out=tmp_path)
    assert kept["diagnosis"] == whole["diagnosis"] and pinntk.load(tmp_path)["forecast"]
    assert not [path for path in tmp_path.iterdir() if path.is_dir()]
