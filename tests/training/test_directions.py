"""Causal weights, pseudo-time and windows run away from the conditions, wherever those are."""

import dataclasses

import jax.numpy as jnp
import numpy as np
import pytest

import pinntk
from pinntk.diagnosis.assessment import assess
from pinntk.diagnosis.measurements import Measurements
from pinntk.diagnosis.rules.causality import Causality
from pinntk.error.thresholds import THRESHOLDS
from pinntk.jobs import remedy_trials
from pinntk.problem.directions import directions
from pinntk.study.experiment import Experiment
from pinntk.study.snapshot import Snapshot
from pinntk.training.controls.pseudo_time import paired

ADAM = {"optimizer": "adam"}


def set_up(equation, first=None, last=None, model=None, **more):
    terms = {"law": {"equation": equation, "points": 12, "sampling": "grid"}}
    for name, condition, on in (("first", first, "t = 1"), ("last", last, "t = 3")):
        terms |= {name: {"equation": condition, "on": on}} if condition else {}
    study = {"domain": {"t": [1, 3]}, "terms": terms, "network": {"depth": 1, "width": 8}}
    return Experiment(pinntk.load_study(study | more), own_model=model)


PAIR = {"fields": ["u", "p"]}
STRIP = {"domain": {"x": [0, 1], "t": [1, 3]}}


@pytest.mark.parametrize(
    ("arguments", "more", "ways", "signs"),
    [
        (("u_t = u", "u = 1"), {}, ["forwards"], [1]),
        (("u_t = u", None, "u = 1"), {}, ["backwards"], [-1]),
        (("u_t = u", "u = 1", "u = e^2"), {}, ["forwards"], [1]),
        (("u_t = u",), {"ansatz": {"u": "1 + (3 - t)*net"}}, ["backwards"], [-1]),
        (("u_t + u_xx = 0",), STRIP, ["backwards"], [-1]),
        (("u_tt = u", None, ["u = 1", "u_t = 0"]), {}, ["backwards"], [1]),
        (("u_tt = u", "u = 0", "u = 1"), {}, ["inwards"], [-1]),
        ((["u_t = p", "p_t = u"], "u = 1", "p = u"), PAIR, ["forwards", "backwards"], [1, -1]),
        ((["u_t = p", "p = 2*u"], None, "u = 1"), PAIR, ["backwards", "backwards"], [-1, 1]),
    ],
)
def test_each_field_runs_from_its_conditions_and_is_damped_that_way(arguments, more, ways, signs):
    roles = set_up(*arguments, **more).plan.roles
    assert [way.name for way in directions(roles)] == ways
    assert [sign for _, sign in paired(roles)["law"]] == signs


def test_causal_weights_fall_with_the_loss_between_a_time_and_its_conditions():
    training = ADAM | {"causal": {"epsilon": 0.4, "chunks": 3}}
    experiment = set_up(["u_t = p", "p_t = u"], "u = 1", "p = u", training=training, **PAIR)
    controls = experiment.plan.stages(1e-3)[0].step_controls
    objective = dataclasses.replace(experiment.start.objective, controls=controls).at(0)
    rows = objective.residuals(experiment.start.state)
    of_u, of_p = np.mean(np.reshape(rows[0], (2, 3, 4)) ** 2, axis=2)
    between = [0, of_u[0], of_u[0] + of_u[1], of_p[1] + of_p[2], of_p[2], 0]
    expected = np.repeat(np.exp(-0.4 * np.array(between)), 4)
    np.testing.assert_allclose(objective.row_factors(rows)[0], expected)


@pytest.mark.parametrize("listed", [False, True])
def test_windows_hand_a_terminal_condition_backwards(listed):
    training = {"optimizer": "gauss-newton", "steps": 30, "windows": 3}
    more = {"training": training, "exact": {"u": "exp((t^2 - 9)/4)"}}
    more["network"] = {"depth": 1, "width": 8, "scale_inputs": True}
    experiment = set_up("u_t = t*u/2", None, "u = 1", **more)
    if listed:
        experiment = experiment.replace({"terms.last": {"equation": "u = 1", "points": [3.0]}})
    found = remedy_trials.outcome(experiment, {})
    assert found.error < 1e-3 and found.estimated_error < 1e-3


def test_a_network_that_leaves_a_terminal_condition_has_a_fault_of_causality():
    def fading(p, t):
        return p[0] * jnp.cos(5 * (3 - t[0])) * jnp.exp(-p[1] * (3 - t[0]) ** 2)

    model = fading, jnp.array([1.0, 2.0])
    experiment = set_up("u_tt = -25*u", None, ["u = 1", "u_t = 0"], model, training=ADAM)
    rule, run = Causality("causality"), Measurements(assess(Snapshot.at_start(experiment)))
    finding = rule.check(run, THRESHOLDS)
    assert 2 < finding.numbers["leaves_at"] < 3
    assert rule.remedy(finding, run).overrides["training.windows"] == 4
