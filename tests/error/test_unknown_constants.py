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
    ],
)
def test_only_the_unknowns_that_rescale_a_whole_equation_are_free(speed, free):
    terms = Problem.of(falling(speed, a=1.0, b=1.0, c=1.0)).terms
    takes_part = np.abs(rescaling_changes(terms, "abc")).sum(axis=1) > 0.01
    assert "".join(np.array(list("abc"))[takes_part]) == free
