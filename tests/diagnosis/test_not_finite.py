"""A term that is not finite at the start is a failure, with its cause and a start that trains."""

import dataclasses

import jax.numpy as jnp
import pytest

import pinntk
from pinntk.diagnosis.assessment import assess
from pinntk.diagnosis.findings import diagnose
from pinntk.errors import InputError
from pinntk.jobs import remedy_trials
from pinntk.jobs.analyse import run_analysis
from pinntk.operators.syntax import parse, spelt
from pinntk.study import runs
from pinntk.study.experiment import Experiment
from pinntk.study.snapshot import Snapshot
from pinntk.training.run import Status


def set_up(operator, solution, **more):
    """The grid has x = 0, where a network with zero biases is exactly zero."""
    equation = operator if callable(operator) else f"{operator} = exact({operator})"
    study = {
        "domain": {"x": [0, 1]},
        "exact": {"h": solution},
        "fields": ["h"],
        "terms": {
            "film": {"equation": equation, "points": 16, "sampling": "grid"},
            "ends": {"equation": "h = exact(h)", "on": "boundary"},
        },
        "network": {"depth": 1, "width": 8, "parameterization": "standard"},
        "training": {"optimizer": "gauss-newton", "steps": 40, "checkpoints": 2},
    }
    return Experiment(pinntk.load_study(study | more))


def cause(experiment):
    failed = dataclasses.replace(Snapshot.at_start(experiment), status=Status.failed)
    (finding,) = diagnose(assess(failed))[1]
    assert finding.cause == "not-finite"
    return finding


@pytest.mark.parametrize(
    ("operator", "solution", "named"),
    [
        ("diff(h^1.5, x) - h_xx", "0.02 + 0.01*x^2", "h^1.5 has no finite slope"),
        ("rate - h_xx", "320 + 9*x^2", "-900/h is not finite"),
        ("log(h/(1 - h)) - h_xx", "0.4 + 0.3*x^2", "log(h/(1 - h)) is not finite"),
        ("asin(h_x - 4) - h_xx", "4*x + 0.1*x^2", "for the values that h_x can"),
        ("sqrt(abs(h)) - h_xx", "1 + x^2", "sqrt(abs(h)) has no finite slope"),
    ],
)
def test_the_cause_is_named_and_its_remedy_trains(operator, solution, named):
    experiment = set_up(operator, solution, define={"rate": "exp(-900/h)"})
    finding = cause(experiment)
    assert named in finding.evidence and "terms.film" in finding.evidence
    assert remedy_trials.outcome(experiment, overrides=finding.overrides).error < 0.02


@pytest.mark.parametrize("in_full", [True, False])
@pytest.mark.parametrize("function", ["sqrt", "log"])  # whose kernel is, and is not, spoilt too
def test_an_analysis_ends_as_a_failure_with_that_cause(function, in_full):
    record = run_analysis(set_up(f"{function}(h - 3) - h_xx", "5 + x^2"), in_full)
    (finding,) = record.findings
    assert (record.diagnosis.verdict, finding.kind) == ("failure", "not-finite")
    assert "the field h" in finding.evidence and "no network" not in record.trust.reason


def test_a_slope_that_is_not_finite_fails_the_run_before_any_step_is_sought():
    experiment = set_up("sqrt(abs(h)) - h_xx", "1 + x^2", training={"optimizer": "gd"})
    assert runs.train(experiment).outcome == "failed"


def test_a_remedy_keeps_training_within_a_functions_range():
    """The quickest way to lower this loss is to lower h, until its root has no value."""
    terms = {
        "film": {"equation": "h_xx + 9*sqrt(h) = 0", "points": 16, "sampling": "grid"},
        "ends": {"equation": "h = 1", "on": "boundary"},
    }
    adam = {"optimizer": "adam", "learning_rate": 0.01, "steps": 200}
    experiment = set_up("h", "1", terms=terms, training=adam)
    bare = experiment.replace({"ansatz.h": "1 + 0.3*net"})
    (midway,) = diagnose(assess(Snapshot.after(bare, runs.train(bare)), forecast=True))[1]
    assert midway.kind == "not-finite" and "sqrt(h) in terms.film" in midway.evidence
    for mended in (bare.replace(midway.overrides), experiment.replace(cause(experiment).overrides)):
        assert runs.train(mended).outcome == "finished"


def test_an_unknown_gets_another_starting_value():
    terms = {"fit": {"equation": "h*log(k) = x", "points": 4}}
    finding = cause(set_up("h", "x", unknowns={"k": -2}, terms=terms))
    assert "the unknown k" in finding.evidence and finding.overrides == {"unknowns.k": 1.0}


def test_a_hard_constraint_is_kept():
    experiment = set_up("log(h - 1) - h_xx", "2 + x*(1 - x)", ansatz={"h": "2 + 900*x*(1 - x)*net"})
    experiment = next(
        one
        for one in (experiment, experiment.replace({"ansatz.h": "2 - 900*x*(1 - x)*net"}))
        if runs.train(one, [0]).outcome == "failed"
    )
    mended = experiment.replace(cause(experiment).overrides)
    assert runs.train(mended, [0]).outcome == "finished"
    assert not mended.start.objective.residuals(mended.start.state)[1].any()


@pytest.mark.parametrize("function", [jnp.sqrt, lambda h: jnp.log(h - 2), lambda h: 1 / h])
def test_a_python_function_is_named_by_its_term(function):
    experiment = set_up(lambda h, x: function(h(x)) - 1, "3")
    finding = cause(experiment)
    assert "The term film" in finding.evidence
    assert runs.train(experiment.replace(finding.overrides), [0]).outcome == "finished"


@pytest.mark.parametrize("operator", ["h_xx + h/x", "h*h_xx + h*log(x - 0.5)"])
def test_a_coefficient_that_is_not_finite_is_refused_with_its_term_and_place(operator):
    with pytest.raises(InputError, match=r"terms\.film.*not finite.*x = 0"):
        _ = set_up(operator, "1 + x").problem


@pytest.mark.parametrize("text", ["-(a + b)/(c*d)^2 - (e - f)", "(-a)^(b^c)", "f([a, b], a < 1)"])
def test_a_formula_is_spelt_as_it_was_written(text):
    assert spelt(parse(text)) == text
