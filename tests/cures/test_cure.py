import json
import time

import numpy as np
import pytest
from typer.testing import CliRunner

import pinntk
from pinntk.cli.commands import app
from pinntk.cures import job, runner, search
from pinntk.jobs.trial import has_helped
from pinntk.study.experiment import Experiment

TEXT = """# My string
[domain]
x = [0, 1]  # metres

[terms.pde]
equation = "-u_xx = 400*sin(20*x)"  # the load
points = 48

[terms.ends]
equation = "u = seen"
points = "data/ends.csv"

[network]  # too plain
depth = 1
width = 8

[training]
optimizer = "adam"
steps = 200
"""


def write(folder):
    (folder / "data").mkdir()
    (folder / "data/ends.csv").write_text(f"x,seen\n0,0\n1,{np.sin(20)}\n")
    (folder / "mine.toml").write_text(TEXT)
    return folder / "mine.toml"


@pytest.fixture(scope="module")
def cured(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cure")
    out = folder / "out" / "deep"
    arguments = ["cure", str(write(folder)), "--out", str(out), "--set", "exact.u=sin(20*x)"]
    done = CliRunner().invoke(app, [*arguments, "--json"], catch_exceptions=False)
    return json.loads(done.stdout), folder / "mine.toml", out


def choices(summary):
    return [(t["overrides"], t["reason"], t["estimated_error"]) for t in summary["cure"]["trials"]]


def test_a_failing_study_is_cured_and_its_file_gives_the_same_result(cured):
    summary, _, out = cured
    cure, text = summary["cure"], (out / "cured.toml").read_text()
    assert cure["reached"] and summary["diagnosis"]["verdict"] == "success"
    assert cure["trials"][0]["estimated_error"] > 0.5 and summary["error"]["relative_l2"] < 0.01
    assert all(comment in text for comment in ("# My string", "# metres", "# the load"))
    again = pinntk.analyse(out / "cured.toml")
    assert again["error"] == summary["error"]
    assert again["diagnosis"]["target"] == 0.01
    stored = pinntk.load(out)
    np.testing.assert_array_equal(stored.predict([0.3, 0.6]), again.predict([0.3, 0.6]))
    assert (
        "What was tried" in (out / "report.html").read_text() and not (out / "checkpoints").exists()
    )


def test_the_choices_owe_nothing_to_the_exact_solution_or_to_an_interruption(
    cured, tmp_path, monkeypatch, caplog
):
    summary, study, _ = cured
    judged, calls = runner.TrialRunner._judged, []

    def interrupted(self, experiment, *rest):
        calls.append(self.key(experiment))
        if len(calls) == 2:
            raise KeyboardInterrupt
        return judged(self, experiment, *rest)

    monkeypatch.setattr(runner.TrialRunner, "_judged", interrupted)
    with pytest.raises(KeyboardInterrupt):
        pinntk.cure(study, out=tmp_path)
    so_far = pinntk.load(tmp_path)
    assert not so_far["cure"]["reached"] and np.isfinite(so_far.predict([0.5])).all()
    assert "not ended" in so_far.html() and pinntk.load_study(tmp_path / "cured.toml")
    assert "has not ended, at step" in caplog.text
    blind = pinntk.cure(study, out=tmp_path)
    assert not list(tmp_path.glob("earlier-*"))
    assert choices(blind.summary) == choices(summary) and blind["error"] is None
    assert calls.count(calls[0]) == 1


def test_a_cure_that_goes_on_keeps_its_best_even_with_no_time_left(cured, tmp_path, monkeypatch):
    judged, brief, calls = runner.TrialRunner._judged, job._best_network, []

    def interrupted(self, experiment, *rest):
        if len(calls) == 2:
            raise KeyboardInterrupt
        calls.append(experiment)
        return judged(self, experiment, *rest)

    def interrupted_in_replay(search):
        if search.trials[1:]:
            raise KeyboardInterrupt
        return brief(search)

    def go_on():
        return pinntk.cure(cured[1], target=1e-30, out=tmp_path)

    monkeypatch.setattr(pinntk.Result, "html", lambda _: "")
    monkeypatch.setattr(runner.TrialRunner, "_judged", interrupted)
    with pytest.raises(KeyboardInterrupt):
        go_on()
    best = pinntk.load(tmp_path)
    assert best["cure"]["best"] == 1
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(job, "_best_network", interrupted_in_replay)
        go_on()
    assert pinntk.load(tmp_path).summary == best.summary

    (path,) = tmp_path.glob("checkpoints/*/trials.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"seconds": 600}))
    monkeypatch.setattr(runner.TrialRunner, "_judged", judged)
    assert go_on().predict([0.4]) == best.predict([0.4])
    assert not list(tmp_path.glob("earlier-*"))


def test_a_trial_that_crashes_is_a_result(cured, monkeypatch):
    train = runner.TrialRunner._train

    def crashing(self, experiment):
        if experiment.study != self.original.study:
            raise MemoryError("no room")
        return train(self, experiment)

    monkeypatch.setattr(runner.TrialRunner, "_train", crashing)
    cure = pinntk.cure(cured[1])["cure"]
    assert not cure["reached"] and not cure["overrides"]
    assert {trial["cause"] for trial in cure["trials"][1:]} == {"MemoryError: no room"}


def test_a_problem_at_fault_stops_the_search(cured):
    slope = {"terms.slope": {"equation": "u_x = 500", "on": "x = 0"}}
    result = pinntk.cure(cured[1], overrides=slope)
    assert not result["cure"]["reached"] and len(result["cure"]["trials"]) == 1
    assert "the problem itself is at fault" in repr(result) and "slope" in repr(result)


def test_a_cured_study_is_tried_as_it_is_though_it_takes_much_of_the_time(cured, monkeypatch):
    monkeypatch.setattr(search, "_AS_IT_IS", 0)
    again = pinntk.cure(cured[2] / "cured.toml")["cure"]
    assert again["reached"] and [t["reason"] for t in again["trials"]] == ["The study as it is."]


def test_the_search_ends_with_its_time(cured, monkeypatch):
    clock, judged = time.monotonic, runner.TrialRunner._judged
    lost = []
    monkeypatch.setattr(time, "monotonic", lambda: clock() + 280 * len(lost))

    def slow(self, experiment, *rest):
        found = judged(self, experiment, *rest)
        lost.append(1)
        return found

    monkeypatch.setattr(runner.TrialRunner, "_judged", slow)
    cure = pinntk.cure(cured[1], target=1e-30)["cure"]
    assert not cure["reached"] and 280 < cure["seconds"] < 600


def test_more_steps_from_a_checkpoint_and_a_batch_of_seeds_change_no_number(
    cured, tmp_path, monkeypatch
):
    newton = {"optimizer": "gauss-newton", "steps": 5, "adaptive": {"every": 3}}
    study = pinntk.load_study(cured[1], {"training": newton})

    def error(folder, continued, seed=0):
        short = Experiment(study, checkpoints=tmp_path / folder)
        own, long = runner.TrialRunner(short, 0), short.replace({"training.steps": 12})
        own.outcome(short if continued else long)
        outcome = own.outcome(long.replace(seed=seed), short if continued else None)
        return outcome["estimated_error"]

    assert error("a", continued=True) == error("b", continued=False)
    alone = error("b", False, seed=1)
    monkeypatch.setattr(runner, "on_cpu", lambda: False)
    assert error("c", False, seed=1) == pytest.approx(alone, rel=1e-6)


@pytest.mark.parametrize(
    ("first", "second", "helped"),
    [
        (0.964, None, False),
        (0.05, None, True),
        (0.3, 0.35, True),
        (0.3, 0.8, False),
        (0.4, 0.1, False),
    ],
)
def test_a_gain_counts_only_beyond_the_scatter_of_seeds(first, second, helped):
    assert has_helped(first, 0.992, lambda: second) == helped


@pytest.mark.slow
def test_a_source_that_the_points_miss_gets_more_points_and_is_no_fault(monkeypatch):
    monkeypatch.setattr("pinntk.cures.search._MOST_TRIALS", 2)
    terms = {
        "pde": {"equation": "-u_xx = 1000*exp(-((x - 0.37)/0.002)^2)", "points": 16},
        "ends": {"equation": "u = 0", "on": "boundary"},
    }
    small = {"network": {"depth": 1, "width": 4}, "training": {"optimizer": "adam", "steps": 20}}
    cure = pinntk.cure({"domain": {"x": [0, 1]}, "terms": terms} | small, minutes=2)["cure"]
    assert not cure["faults"] and cure["trials"][1]["overrides"]["terms.pde.points"] > 1000


@pytest.mark.slow
def test_many_periods_are_cured_by_a_partition_in_place_of_a_kan(tmp_path):
    study = {
        "domain": {"x": [0, 1]},
        "exact": {"u": "sin(48*pi*x)"},
        "terms": {
            "pde": {"equation": "-u_xx = (48*pi)^2 * sin(48*pi*x)", "points": 256},
            "ends": {"equation": "u = 0", "on": "boundary"},
        },
        "network": {"architecture": "kan", "degree": 5, "width": 8},
        "training": {"optimizer": "adam", "steps": 1_000_000},
    }
    result = pinntk.cure(study, target=1e-4, minutes=10, out=tmp_path)
    assert result["cure"]["reached"] and result["error"]["relative_l2"] < 1e-4
    assert len(result["cure"]["trials"]) == 2
    cured = pinntk.load_study(tmp_path / "cured.toml")
    assert cured.network.subdomains == {"x": 24}
    assert cured.network == pinntk.load_study(study, result["cure"]["overrides"]).network
