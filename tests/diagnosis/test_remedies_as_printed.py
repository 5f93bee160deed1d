"""A printed remedy goes through the shell and the command line into a study that sets up."""

import shlex

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pinntk
from pinntk.diagnosis.assessment import assess
from pinntk.diagnosis.findings import diagnose
from pinntk.diagnosis.measurements import Measurements
from pinntk.diagnosis.remedies import Remedy, with_remedy
from pinntk.diagnosis.rules import RULES
from pinntk.report.cure_words import story
from pinntk.results.flags import set_flags
from pinntk.study import runs
from pinntk.study.experiment import Experiment
from pinntk.study.load import load_parsed, parse_override
from pinntk.study.snapshot import Snapshot

DECAY = {
    "domain": {"t": [0, 3]},
    "terms": {
        "u' = -u": {"equation": "u_t = -u", "points": 16},
        't=0 "start"': {"equation": "u = 1", "on": "t = 0"},
    },
    "network": {"depth": 1, "width": 8, "activation": "erf"},
    "training": {"optimizer": "adam", "steps": 400},
}
TEXT = st.text(st.characters(codec="utf-8"), max_size=8)
SCALARS = st.one_of(
    st.booleans(),
    st.integers(-(10**9), 10**9),
    st.floats(allow_nan=False, allow_infinity=False),
    TEXT,
    st.sampled_from(["1e-3", "true", "null", "2024-01-01", "[1]", "7e-06*net", "'a'", "inf"]),
)
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner), max_leaves=8
)


def parsed(flags):
    words = shlex.split(flags)
    assert set(words[::2]) == {"--set"}
    return dict(map(parse_override, words[1::2]))


@given(TEXT.filter(bool), VALUES | st.none())
def test_any_value_of_any_term_comes_back_from_its_flag(name, value):
    overrides = {f"terms.{name}.points": value}
    assert parsed(set_flags(overrides)) == overrides


@pytest.fixture(scope="module")
def measured():
    experiment = Experiment(pinntk.load_study(DECAY))
    run = Measurements(assess(Snapshot.after(experiment, runs.train(experiment))))
    run.field_sizes = {"u": 300.0}  # so that the remedy for units has a formula
    return run


@pytest.mark.parametrize(
    ("cause", "key"),
    [
        ("causality", "training.then"),
        ("singularity", "training.adaptive"),
        ("spectral-bias", "network.fourier_scales"),
        ("units", "ansatz.u"),
        ("aliasing", "terms.u' = -u.points"),
        ("capacity", "network.width"),
        ("noise-floor", "training.schedule"),
        ("rough-activation", "network.activation"),
        ("units", 'terms.t=0 "start".weight'),
        ("unmet-conditions", "training.then"),
    ],
)
def test_remedies_with_tables_formulas_and_odd_names_run_as_printed(cause, key, measured):
    rule, experiment = RULES.load(cause)(cause), measured.experiment
    finding = rule.finding("")
    finding = with_remedy(finding, rule.remedy(finding, measured), experiment.study)
    assert key in finding.overrides
    study = load_parsed(DECAY, parsed(finding.remedy))
    assert study == pinntk.load_study(DECAY, finding.overrides) != experiment.study
    assert Experiment(study).plan.stages(1e-3)


def test_overrides_that_the_study_refuses_are_not_printed():
    study = pinntk.load_study(DECAY, {"training.windows": 2})
    rule = RULES.load("units")("units")
    finding = with_remedy(rule.finding(""), Remedy({"unknowns.k": 1.0}), study)
    assert not finding.overrides and "training.windows" in finding.remedy


def test_what_a_cure_has_changed_is_printed_as_flags():
    overrides = {"training.then": [{"optimizer": "lbfgs", "steps": 5}], "training.batch": None}
    first = {"findings": [], "estimated_error": 1.0, "status": "finished", "reason": "As it is."}
    cure = {"trials": [first], "target": 0.1, "seconds": 1, "faults": [], "reached": True}
    lines = dict(story({"cure": cure | {"best": 1, "overrides": overrides}}))
    training = load_parsed(DECAY, {"training.batch": 4} | parsed(lines["Changed"])).training
    assert (training.then[0].optimizer, training.batch) == ("lbfgs", None)


@pytest.mark.parametrize(("rate", "cause"), [(1.0, "unstable-step"), (1e-11, "small-step")])
def test_a_remedy_for_gradient_descent_states_a_step_that_trains(rate, cause):
    fit = {"fit": {"equation": "300*u = 300*cos(t)", "points": 16}}
    training = {"optimizer": "gd", "learning_rate": rate, "steps": 300}
    experiment = Experiment(pinntk.load_study(DECAY | {"terms": fit, "training": training}))
    finding = diagnose(assess(Snapshot.after(experiment, runs.train(experiment)), forecast=True))[
        1
    ][0]
    overrides = parsed(finding.remedy)
    assert finding.cause == cause and isinstance(overrides["training.learning_rate"], float)
    losses = runs.train(experiment.replace(overrides)).history
    assert losses[-1] < losses[0] / 10


def test_a_users_own_loop_is_told_a_step_below_its_stability_limit():
    x = np.linspace(0, 3, 7)
    fit = {"fit": {"equation": "50*u = 100*t", "points": x.tolist()}}
    training = {"optimizer": "gd", "learning_rate": 1e-3}
    monitor = pinntk.Monitor(DECAY | {"terms": fit, "training": training})
    rows, weights = 50 * np.column_stack([np.ones(7), x]), np.zeros(2)

    def line(p, t):
        return p[0] + p[1] * t[0]

    for step in range(3):
        record = monitor((line, jnp.array(weights)), step)
        weights = weights - 1e-3 * 2 * rows.T @ (rows @ weights - 100 * x) / 7
    limit = 2 / np.linalg.eigvalsh(2 * rows.T @ rows / 7).max()
    (step,) = record["findings"][0]["overrides"].values()
    assert limit / 10 < step < limit and str(step) in record["findings"][0]["remedy"]
