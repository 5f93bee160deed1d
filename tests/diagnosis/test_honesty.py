"""Where the diagnosis could say more than it knows, or something that cannot help."""

import dataclasses
import json
import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import pinntk
from pinntk.diagnosis import remedies
from pinntk.diagnosis.assessment import assess
from pinntk.diagnosis.findings import diagnose
from pinntk.diagnosis.measurements import Measurements
from pinntk.report import words
from pinntk.results.migrations import migrate
from pinntk.study import runs
from pinntk.study.experiment import Experiment
from pinntk.study.snapshot import Snapshot
from pinntk.training.run import Status
from pinntk.util.precision import computing

FIT = {
    "domain": {"x": [0, 1]},
    "terms": {"fit": {"equation": "u = sin(30*x)", "points": 6}},
    "network": {"depth": 1, "width": 8, "activation": "erf"},
    "training": {"optimizer": "adam", "steps": 60, "checkpoints": 2},
}


def analysed(**changes):
    return pinntk.analyse(FIT, overrides={k.replace("__", "."): v for k, v in changes.items()})


def measured(overrides, study=FIT):
    experiment = Experiment(pinntk.load_study(study, overrides))
    return Measurements(assess(Snapshot.after(experiment, runs.train(experiment)), forecast=True))


def test_a_term_that_is_undefined_between_its_points_is_named_and_never_confirmed():
    pde = {"equation": "-u_xx = sqrt(x^2 - 0.25)", "points": [-0.9, -0.7, -0.6, 0.6, 0.7, 0.9]}
    result = analysed(domain__x=[-1, 1], terms__fit=pde)
    assert result["training"]["status"] == "finished" and not result["diagnosis"]["resolved"]
    assert "The term fit could not be checked" in repr(result)


@pytest.mark.parametrize("zero", ["0", "sin(x)^2 + cos(x)^2 - 1"])
def test_the_error_of_a_zero_solution_is_absolute(zero):
    result = analysed(exact__u=zero, terms__fit={"equation": "u = 0", "points": 6})
    size = np.sqrt(np.mean(result.arrays["solution"][-1] ** 2))
    assert result["error"]["relative_l2"] is result["diagnosis"]["estimated_error"] is None
    assert result["error"]["absolute_l2"] == pytest.approx(size)
    assert result["diagnosis"]["present_absolute_error"] == pytest.approx(size, rel=0.01)
    assert f"Absolute {size:.3g}" in repr(result) and "absolute error is about" in result.html()


def test_a_stalled_run_reports_the_steps_that_it_took_and_forecasts_no_more():
    study = FIT | {"training": {"optimizer": "gauss-newton", "steps": 100_000, "checkpoints": 2}}
    result = pinntk.analyse(study, model=(lambda p, x: p * x, jnp.ones(1)), train=False)
    training, diagnosis = result["training"], result["diagnosis"]
    assert training["stalled"] and training["status"] == "finished" and "stalled" in repr(result)
    assert training["stopped_at"] == training["steps"][-1] == diagnosis["for_step"] < 10_000
    assert not diagnosis["forecast_steps"] and diagnosis["estimated_error"] > 0.5
    assert all("training.steps" not in finding["overrides"] for finding in result["findings"])


@pytest.mark.parametrize("optimizer", ["lbfgs", "gauss-newton", "gd"])
def test_a_divergence_is_an_unstable_step_also_without_a_learning_rate(optimizer):
    run = measured({})
    experiment = run.experiment.replace({"training.optimizer": optimizer})
    stages = experiment.plan.stages(None)
    diverged = dataclasses.replace(
        run.snapshot, experiment=experiment, stages=stages, status=Status.diverged
    )
    (finding,) = diagnose(assess(diverged))[1]
    assert finding.kind == "unstable-step"
    assert remedies.changing(finding.overrides, experiment.study)


def test_the_training_points_are_those_of_the_last_draw():
    newton = {"training.optimizer": "gauss-newton", "training.resample_every": 40}
    run = measured(newton | {"terms.fit.points": 3, "training.steps": 80})
    assert run.now.network.losses(run.experiment.problem.terms)["fit"] > 0.01
    assert run.training_losses["fit"] == pytest.approx(run.snapshot.history.losses[-1], abs=1e-20)
    assert "undersampling" in [finding.kind for finding in diagnose(run.assessment)[1]]


def test_gauss_newton_is_offered_only_where_it_fits():
    larger = {"terms.fit.points": 512, "network.width": 256}
    experiment = Experiment(pinntk.load_study(FIT, larger))
    assert remedies.gauss_newton(experiment)
    with computing(memory="8MB"):  # it holds 4 · 8 · 512² bytes
        assert not remedies.gauss_newton(experiment)


def test_every_remedy_changes_something_also_once_it_is_applied():
    terms = {
        "pde": {"equation": "-u_xx = 1e13*sin(3e6*x)", "points": 6},
        "ends": {"equation": "u = 0", "on": "boundary"},
    }
    study, seen = pinntk.load_study(FIT | {"domain": {"x": [0, 1e-6]}, "terms": terms}), 0
    for _ in range(2):
        findings = diagnose(measured({}, study).assessment)[1]
        for key, value in (item for finding in findings for item in finding.overrides.items()):
            assert pinntk.load_study(study, {key: value}).model_dump() != study.model_dump()
            seen += 1
        study = pinntk.load_study(study, findings[0].overrides if findings else {})
    assert seen


def stored_summary():
    return json.loads((Path(__file__).parents[1] / "format1/summary.json").read_text("utf-8"))


@pytest.mark.parametrize(("resolved", "name"), [(False, "unknown"), (True, "success")])
def test_a_stored_success_that_was_not_confirmed_reads_as_unknown(resolved, name):
    summary = stored_summary()
    summary["diagnosis"] |= {"success": True, "resolved": resolved, "estimated_error": 0.08}
    migrate(summary)
    assert dict(words.sentences(summary))["Verdict"].startswith(name)


def test_a_finding_and_an_optimiser_of_a_later_release_are_shown(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "format1", tmp_path / "run")
    result = pinntk.load(folder)
    later = {"kind": "gremlins", "evidence": "Seen.", "remedy": "", "numbers": {}, "overrides": {}}
    result["findings"].append(later)
    result["training"]["stages"][0] |= {"optimizer": "lion", "label": "lion"}
    result["training"]["optimizer"] = result["study"]["training"]["optimizer"] = "lion"
    result.save(folder)
    page = pinntk.load(folder).html()
    assert "gremlins" in page and "steps of lion" in page


class Shifted(nnx.Module):
    def __init__(self):
        self.slope, self.shift = nnx.Param(jnp.ones(())), nnx.Variable(jnp.zeros(()))

    def __call__(self, x):
        return self.slope[...] * x + self.shift[...]


LINE = {"domain": FIT["domain"], "terms": {"fit": {"equation": "u = 2*x", "points": 6}}}


def test_a_monitor_sees_the_present_state_and_dates_its_figures():
    model, monitor = Shifted(), pinntk.Monitor(LINE | {"training": {"steps": 500}})
    record = monitor(model, 100)
    diagnosis, forecast = record["diagnosis"], record["forecast"]
    assert (diagnosis["at_step"], forecast["for_step"]) == (100, 500)
    assert diagnosis["present_error"] == pytest.approx(0.5) and forecast["estimated_error"] < 1e-6
    assert (diagnosis["verdict"], forecast["verdict"]) == ("failure", "success")
    model.slope[...], model.shift[...] = 2.0, 3.0
    assert monitor(model, 200)["loss"]["fit"] == pytest.approx(9)
    model.slope[...] = np.nan
    assert [finding["kind"] for finding in monitor(model, 300)["findings"]] == ["unstable-step"]


def test_a_monitor_counts_steps_and_not_calls():
    model, monitor = (
        Shifted(),
        pinntk.Monitor(LINE | {"training": {"learning_rate": 9, "steps": 1000}}),
    )
    for step, slope in [(0, 9), (1, 8), (2, 7), (800, 3), (900, 4), (1000, 5)]:
        model.slope[...] = float(slope)
        record = monitor(model, step)
    (finding,) = record["findings"]
    assert finding["numbers"]["share_of_rising_steps"] == 1
    assert "intervals between calls" in finding["evidence"]
    model.slope[...] = 3.5
    monitor(model, 900)  # from a checkpoint of the user's
    model.slope[...] = 3.2
    (finding,) = monitor(model, 1000)["findings"]
    assert finding["numbers"]["share_of_rising_steps"] == 0.5  # up to step 900, and then down


def test_a_monitor_forecasts_under_the_studys_weighting():
    terms = {
        "slope": {"equation": "1000*u_x = 2000", "points": 6},
        "level": {"equation": "u = 5", "points": [0.0]},
    }
    model = (lambda p, x: p[0] * x + p[1]), jnp.zeros(2)
    errors = {}
    for weighting in ("none", "trace"):
        study = LINE | {"terms": terms, "training": {"steps": 100, "weighting": weighting}}
        errors[weighting] = pinntk.Monitor(study)(model, 0)["forecast"]["estimated_error"]
    assert errors["none"] > 0.5 and errors["trace"] < 1e-6


def test_a_model_in_float32_sets_the_precision_of_a_monitor_and_of_a_sweep():
    model = (lambda p, x: jax.nn.tanh(p.astype("float32") * x.astype("float32"))), jnp.ones(1)
    record = pinntk.Monitor(LINE)(model, 0)
    table = pinntk.sweep(LINE, model=model, overrides={"training.steps": 2})
    for summary in (record, table.summary):
        assert summary["precision"] == "float32" and "in float32" in " ".join(summary["notes"])
