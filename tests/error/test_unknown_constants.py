"""Unknown constants of nonlinear equations, against a direct fit of the closed form."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import curve_fit

import pinntk
from pinntk.diagnosis.assessment import assess
from pinntk.error.free_scale import rescaling_changes
from pinntk.problem.problem import Problem
from pinntk.study.experiment import Experiment
from pinntk.study.snapshot import Snapshot

TIMES = np.linspace(0.02, 2.5, 100)


def fallen(t, g, c, xp=np):
    return xp.log(xp.cosh(xp.sqrt(g * c) * t)) / c


SEEN = fallen(TIMES, 2, 0.5) + 0.02 * np.random.default_rng(0).standard_normal(100)


def falling(speed, **unknowns):
    terms = {
        "ode": {"equation": ["u_t = v", speed], "points": 32},
        "start": {"equation": ["u = 0", "v = 0"], "on": "t = 0"},
        "seen": {"equation": "u = seen", "points": {"t": TIMES, "seen": SEEN}},
    }
    study = {"fields": ["u", "v"], "domain": {"t": [0, 2.5]}, "terms": terms}
    return pinntk.load_study(study | {"unknowns": unknowns})


def judged(study):
    def guess(p, x):
        g, c = p
        return jnp.stack(
            [fallen(x[0], g, c, jnp), (g / c) ** 0.5 * jnp.tanh((g * c) ** 0.5 * x[0])]
        )

    return assess(Snapshot.at_start(Experiment(study, own_model=(guess, jnp.array([1.84, 0.42])))))


def test_the_splines_go_all_the_way_along_a_curved_valley_to_the_best_fit():
    best, covariance = curve_fit(fallen, TIMES, SEEN, [2, 0.5])
    found = judged(falling("v_t = g - c*v^2", g=1.84, c=0.42)).unknowns
    for name, value, deviation in zip("gc", best, np.sqrt(np.diag(covariance)), strict=True):
        low, high = found[name]["range"]
        assert abs(found[name]["estimate"] - value) < 0.1 * deviation
        assert 4 * deviation < high - low < 9 * deviation


def test_unknowns_that_can_all_be_doubled_get_no_range():
    assessment = judged(falling("m*v_t = g - c*v^2", g=1.84, c=0.42, m=1.0))
    assert "many solutions" in assessment.verdict.reason
    assert all(one["range"] == (-np.inf, np.inf) for one in assessment.unknowns.values())


@pytest.mark.parametrize(
    ("speed", "free"),
    [
        ("a*v_t = b - c*v^2", "abc"),
        ("a*v_t = b*(1 - c*v^2)", "ab"),
        ("a*v_t = b - c*v^2 + v", ""),
        ("v_t = a*(b - v^c)", ""),
        ("v_t + a*v + b*max(v - 1, 0) = c", ""),
        ("v_t = a*exp(-(t + 40 - b)^2) + c", ""),
        ("a*1e11*v_t + b*1e11*v + c*1e9*t + 1000 = 0", ""),
        ("a*1e11*v_t + b*1e11*v + c*1e9 = 0", "abc"),
    ],
)
def test_only_the_unknowns_that_rescale_a_whole_equation_are_free(speed, free):
    terms = Problem.of(falling(speed, a=1.0, b=1.0, c=1.0)).held_out.terms
    takes_part = np.abs(rescaling_changes(terms, "abc")).sum(axis=1) > 0.01
    assert "".join(np.array(list("abc"))[takes_part]) == free


def test_a_forecast_does_not_promise_less_error_than_the_data_allow():
    changes = {"network.depth": 1, "network.width": 12, "training.optimizer": "gauss-newton"}
    study = pinntk.load_study(
        falling("v_t = g - c*v^2", g=2, c=0.5), changes | {"training.steps": 50}
    )
    assessment = assess(Snapshot.at_start(Experiment(study)), forecast=True)
    best = curve_fit(fallen, TIMES, SEEN, [2, 0.5])[0]
    truth = fallen(TIMES, 2, 0.5)
    of_the_best_fit = np.linalg.norm(fallen(TIMES, *best) - truth) / np.linalg.norm(truth)
    assert assessment.field_errors[0] >= assessment.accuracy.errors_from_data[0] > 5e-4
    assert assessment.field_intervals[0].high > of_the_best_fit
