"""The verdict on functions whose true error is known."""

import jax.numpy as jnp
import numpy as np
import pytest

import pinntk
from pinntk.diagnosis.verdict import field_verdict, run_verdict
from pinntk.error.interval import OPEN, Range

LINE = {"x": [0, 1]}


def judged(terms, function, domain=LINE, options=None, **tables):
    model = (lambda p, x: p * function(*x)), jnp.ones(())
    result = pinntk.diagnose({"domain": domain, "terms": terms} | tables, model, **options or {})
    return result["diagnosis"], result["findings"]


@pytest.mark.parametrize(
    ("errors", "unknown", "name"),
    [
        (Range(0.01, 0.09), None, "success"),
        (Range(0.05, 0.2), None, "unknown"),
        (Range(0.001, np.inf), None, "unknown"),
        (Range(0.2, np.inf), None, "failure"),
        (Range(0.01, 0.02), Range(0.5, 0.6), "failure"),
        (Range(0.01, 0.02), OPEN, "unknown"),
    ],
)
def test_success_needs_a_bound_on_everything(errors, unknown, name):
    unknowns = {"k": {"error_range": unknown, "value": 1, "estimate": 2}} if unknown else {}
    field = field_verdict(errors, 0.1, noisy=False, ahead=False)
    found = run_verdict([field], unknowns, 0.1, noisy=False, ahead=False)
    assert found.name == name and bool(found.settle) == (name == "unknown")


def test_the_target_is_the_users():
    terms = {"fit": {"equation": "u = 1 + x", "points": 32}}
    for target, name in ((None, "success"), (0.001, "failure")):
        said, _ = judged(terms, lambda x: 1.01 * (1 + x), options={"target": target})
        assert said["verdict"] == name and said["fields"]["u"]["error"] == pytest.approx(0.01)


def test_a_right_field_with_a_wrong_unknown_fails_and_noise_widens_its_range():
    x = np.linspace(0, 1, 200)
    seen = np.exp(-2 * x) + 0.02 * np.random.default_rng(0).standard_normal(200)
    terms = {
        "ode": {"equation": "u_x = -k*u/1000", "points": 32},
        "data": {"equation": "u = seen", "points": {"x": x, "seen": seen}},
    }
    trained = {"unknowns": {"k": 1000}}
    said, _ = judged(terms, lambda x: jnp.exp(-2 * x), options=trained, unknowns={"k": 1})
    low, high = said["unknowns"]["k"]["range"]
    assert said["verdict"] == "failure" and said["error_range"][1] < 0.1
    assert low < 2000 < high and 10 < high - low < 200
    assert said["noise"]["data"] == pytest.approx(0.02, rel=0.15)


def test_a_long_unstable_start_is_no_missing_condition():
    terms = {
        "ode": {"equation": "u_t = u*(1 - u)", "points": 32},
        "start": {"equation": "u = 0.01", "on": "t = 0"},
    }
    said, findings = judged(terms, lambda t: 0.01 * jnp.exp(-t), {"t": [0, 20]})
    assert (
        "unidentifiable" not in [one["kind"] for one in findings]
        and said["error_range"][0] < 1 < said["error_range"][1]
    )


@pytest.mark.slow
def test_insulated_walls_with_a_source_have_no_solution():
    terms = {
        "pde": {"equation": "-laplace(u) = 1 + 20*cos(pi*x)", "points": 16},
        "walls": {"equation": "dn(u) = 0", "on": "boundary", "points": 8},
        "pin": {"equation": "u = 0", "points": [[0.5, 0.5]]},
    }
    said, findings = judged(
        terms, lambda x, y: 2 * jnp.cos(np.pi * x) + 0 * y, LINE | {"y": [0, 1]}
    )
    assert findings[0]["kind"] == "inconsistent" and not said["resolved"]
    assert {"pde", "walls"} <= set(findings[0]["numbers"]["terms"])


def test_a_missing_initial_speed_is_named():
    terms = {
        "ode": {"equation": "u_tt = -u", "points": 32},
        "start": {"equation": "u = 1", "on": "t = 0"},
    }
    said, findings = judged(terms, jnp.cos, {"t": [0, 1]})
    assert "u_t" in findings[0]["remedy"] and said["error_range"] == [0, None]


def test_coordinates_that_float32_merges_are_never_a_success():
    terms = {"fit": {"equation": "u = x - 5e6", "points": 32}}
    said, findings = judged(
        terms, lambda x: x - 5e6, {"x": [5e6, 5e6 + 1]}, {"precision": "float32"}
    )
    assert said["verdict"] == "failure" and findings[0]["kind"] == "precision"
    assert said["estimated_error"] == pytest.approx(0.25, rel=0.01)  # x is rounded to halves


def test_an_error_between_the_test_points_is_in_the_range():
    """The front is thinner than their spacing, and a little out of place."""
    terms = {"fit": {"equation": "u = tanh((x - 0.5)/0.0004)", "points": 32}}
    said, _ = judged(terms, lambda x: jnp.tanh((x - 0.5001) / 0.0004))
    x = np.linspace(0, 1, 400_001)
    true, ours = np.tanh((x - 0.5) / 0.0004), np.tanh((x - 0.5001) / 0.0004)
    error = np.linalg.norm(ours - true) / np.linalg.norm(true)
    assert error < (said["error_range"][1] or np.inf)
    assert said["method"] == "splines"
