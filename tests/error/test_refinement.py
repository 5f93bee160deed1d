"""Copies by Gauss–Newton, against closed forms, where splines cannot go."""

import dataclasses
import time

import jax.numpy as jnp
import numpy as np
import pytest

import pinntk
from pinntk.diagnosis.assessment import assess
from pinntk.diagnosis.findings import diagnose
from pinntk.error.copies.descent import Descent
from pinntk.error.copies.fresh_terms import FreshTerms
from pinntk.error.estimators.refinement import Refinement
from pinntk.study.experiment import Experiment
from pinntk.study.snapshot import Snapshot
from pinntk.util.deadline import until

DECAY = {
    "domain": {"t": [0, 2], "a": [1, 2], "k": [0.5, 1.5], "s": [0, 1]},
    "parameters": ["a", "k", "s"],
    "exact": {"u": "s + 1/(1/a + k*t)"},
    "terms": {
        "ode": {"equation": "u_t = -k*(u - s)^2", "points": 64},
        "start": {"equation": "u = a + s", "on": "t = 0", "points": 32},
    },
}
GROWTH = DECAY | {
    "domain": DECAY["domain"] | {"t": [0, 20], "s": [1e-4, 2e-4]},
    "exact": {"u": "a/(1 + (a/s - 1)*exp(-k*t))"},
    "terms": {
        "ode": {"equation": "u_t = k*u*(1 - u/a)", "points": 64},
        "start": {"equation": "u = s", "on": "t = 0", "points": 32},
    },
}


def decay(wrong, x):
    t, a, k, s = x
    return s + 1 / (1 / a + k * t) + wrong[0] * jnp.sin(2 * t) * a + wrong[1] * k


def judged(study, function, params, **changes):
    experiment = Experiment(pinntk.load_study(study | changes), own_model=(function, params))
    return Snapshot.at_start(experiment)


def true_errors(snapshot):
    exact = snapshot.experiment.problem.exact(snapshot.experiment.test_points)
    return np.linalg.norm(snapshot.network.fields - exact, axis=1) / np.linalg.norm(exact, axis=1)


def test_the_error_of_a_nonlinear_problem_in_four_coordinates_is_confirmed_and_drawn():
    model = decay, jnp.array([0.2, 0.1])
    result = pinntk.diagnose(DECAY, model)
    diagnosis, (low, high) = result["diagnosis"], result["diagnosis"]["error_range"]
    assert diagnosis["method"] == "refinement" and diagnosis["verdict"] == "failure"
    assert low < result["error"]["relative_l2"] < high < 2 * low

    arrays = result.arrays
    true = arrays["plane_solution"] - arrays["plane_exact"]
    assert np.abs(arrays["plane_estimated_error"] - true).max() < 0.2 * np.abs(true).max()
    np.testing.assert_allclose(arrays["plane_points"][:, 2:], [[1.0, 0.5]] * 1600)


def test_copies_that_cannot_beat_the_network_still_bound_its_error_from_above():
    snapshot = judged(DECAY, decay, jnp.array([1e-7, 0]))
    formulation = snapshot.accuracy.formulation
    found = Refinement()(formulation).in_units(formulation.units.fields)
    size = np.linalg.norm(snapshot.network.fields)
    assert abs(found.size / size - true_errors(snapshot)[0]) < found.margins[0] / size < 1e-3


def test_a_wide_network_is_judged_by_a_small_copy():
    network = {"depth": 2, "width": 256, "parameterization": "standard"}
    snapshot = Snapshot.at_start(Experiment(pinntk.load_study(DECAY | {"network": network})))
    low, high = assess(snapshot).interval
    assert snapshot.accuracy.estimate.copy.size < snapshot.experiment.model.size / 50
    assert low < true_errors(snapshot)[0] < high < 2 * low


@pytest.mark.parametrize("viscosity", [0.1, 0.002])
def test_a_shock_that_lags_is_no_success_and_its_range_holds(viscosity):
    front = f"s + a*(1 - tanh(a*(x - (s + a)*t)/{2 * viscosity}))"
    study = {
        "domain": {"x": [-0.5, 1.5], "t": [0, 1], "a": [0.4, 0.6], "s": [0, 0.2]},
        "parameters": ["a", "s"],
        "exact": {"u": front},
        "terms": {
            "pde": {"equation": f"u_t + u*u_x = {viscosity}*u_xx", "points": 128},
            "edge": {"equation": "u = exact(u)", "on": ["boundary", "t = 0"], "points": 128},
        },
    }

    def lagging(p, place):
        x, t, a, s = place
        return s + a * (1 - jnp.tanh(p[0] * a * (x - p[1] * (s + a) * t) / (2 * viscosity)))

    snapshot = judged(study, lagging, jnp.array([0.8, 0.3]))
    assessment = assess(snapshot)
    assert assessment.interval.low < true_errors(snapshot)[0] < assessment.interval.high
    assert assessment.verdict.name != "success"
    assert assessment.confirmed or viscosity < 0.01


def test_copies_that_share_a_wrong_branch_confirm_nothing():
    def no_outbreak(p, x):
        return p[0] * x[3] * jnp.exp(-x[0]) + p[1] * jnp.cos(x[0] + x[1])

    snapshot = judged(GROWTH, no_outbreak, jnp.array([1.0, 1e-3]))
    assessment = assess(snapshot)
    assert true_errors(snapshot)[0] > 0.9
    assert assessment.verdict.name != "success"
    assert assessment.interval.high > 0.9
    assert assessment.confirmed or "copies" in assessment.accuracy.estimate.doubt


def test_the_copies_of_one_network_serve_another_of_the_same_run(monkeypatch):
    first = judged(DECAY, decay, jnp.array([0.2, 0.1]))
    assert first.accuracy.estimate.method == "refinement"
    monkeypatch.setattr(Descent, "advance", None)
    second = Snapshot.at_start(first.experiment.replace(own_model=(decay, jnp.array([-0.5, 0.4]))))
    low, high = assess(dataclasses.replace(second, initial=first)).interval
    assert low < true_errors(second)[0] < high < 2 * low


def test_a_deadline_that_has_passed_still_leaves_a_first_estimate():
    snapshot = judged(DECAY, decay, jnp.array([0.2, 0.1]))
    with until(time.monotonic() - 1):
        assert snapshot.accuracy.error == pytest.approx(true_errors(snapshot)[0], rel=0.2)


def test_a_model_with_a_hard_constraint_is_copied_with_it():
    def started(p, x):
        t, a, _, s = x
        hidden = jnp.tanh(p["in"] @ (x - 1) + p["bias"])
        return a + s + t * (p["out"] @ jnp.tanh(p["middle"] @ hidden))

    random = np.random.default_rng(0)
    shapes = {"in": (12, 4), "bias": 12, "middle": (12, 12), "out": 12}
    params = {name: random.normal(0, 0.3, shape) for name, shape in shapes.items()}
    snapshot = judged(DECAY, started, params, terms={"ode": DECAY["terms"]["ode"]})
    low, high = assess(snapshot).interval
    assert snapshot.accuracy.estimate.copy.size == 216
    assert low < true_errors(snapshot)[0] < high < 2 * low


def rod(places, noise):
    """A reaction rate q = 1 + x², from readings of u = sin πx."""
    seen = np.sin(np.pi * places) + noise * np.random.default_rng(0).standard_normal(len(places))
    return {
        "fields": ["u", "q"],
        "domain": {"x": [0, 1]},
        "exact": {"u": "sin(pi*x)", "q": "1 + x^2"},
        "terms": {
            "pde": {"equation": "q*u - u_xx/10 = exact(q*u - u_xx/10)", "points": 32},
            "ends": {"equation": "u = 0", "on": "boundary"},
            "seen": {"equation": "u = y", "points": {"x": places, "y": seen}},
        },
    }


def rod_model(p, x):
    u = p[0] * jnp.sin(jnp.pi * x[0]) + p[1] * jnp.cos(x[0])
    return jnp.stack([u, p[2] + p[3] * x[0] ** 2])


def test_an_unknown_field_gets_a_band_and_its_error_is_split_by_its_source():
    study = rod(np.linspace(0, 1, 60), 0.01)
    result = pinntk.diagnose(study, (rod_model, jnp.array([1.0, 0.01, 1.6, 1.0])))
    arrays, q = result.arrays, result["diagnosis"]["fields"]["q"]
    assert result["diagnosis"]["noise"]["seen"] == pytest.approx(0.01, rel=0.3)
    best = arrays["solution"][-1] - arrays["estimated_error"]
    assert (np.abs(best - arrays["solution_exact"]) < arrays["band"]).mean() > 0.9
    assert q["error_from_training"] > 3 * q["error_from_data"] > 0
    assert q["error_range"][0] < result["error"]["by_field"]["q"] < q["error_range"][1]
    assert "only more data would remove" in str(result)
    assert "where the band is wide" in result.html()


def test_a_field_is_left_free_where_there_are_no_data_and_no_training_is_blamed():
    study = rod(np.linspace(0, 0.4, 30), 0.01)
    snapshot = judged(study, rod_model, jnp.array([1.0, 0.001, 1.0, 1.0]), target=0.01)
    diagnosis, findings, arrays = diagnose(assess(snapshot))
    x, band = snapshot.experiment.test_points[:, 0], arrays["band"][1]
    seen, unseen = np.abs(x - 0.25) < 0.1, x > 0.8
    assert arrays["left_free"][1, unseen].mean() > 2 * arrays["left_free"][1, seen].mean()
    assert band[unseen].mean() > 2 * band[seen].mean()
    assert diagnosis.verdict != "success"
    assert "unidentifiable" not in [finding.kind for finding in findings]


def test_an_unknown_constant_gets_the_range_that_least_squares_gives():
    t = np.linspace(0, 2, 80)
    seen = 2 * np.exp(-0.7 * t) + 0.03 * np.random.default_rng(0).standard_normal(len(t))
    study = {
        "domain": {"t": [0, 2]},
        "unknowns": {"k": 1.0},
        "terms": {
            "ode": {"equation": "u_t = -k*u", "points": 32},
            "seen": {"equation": "u = y", "points": {"t": t, "y": seen}},
        },
    }
    snapshot = judged(study, lambda p, x: p[0] * jnp.exp(-p[1] * x), jnp.array([1.8, 0.9]))
    estimate, margin = Refinement()(snapshot.accuracy.formulation).unknowns["k"]
    slopes = np.column_stack([np.exp(-0.7 * t), -2 * t * np.exp(-0.7 * t)])
    deviation = 0.03 * np.sqrt(np.linalg.inv(slopes.T @ slopes)[1, 1])
    assert abs(estimate - 0.7) < margin
    assert 1.64 * deviation < margin < 4 * deviation


def test_an_unknown_that_no_step_moves_is_not_confirmed_where_it_started():
    study = {
        "domain": {"x": [0, 1]},
        "unknowns": {"k": 2e9},
        "terms": {
            "pde": {"equation": "k*u_xx/3e9 = 2", "points": 32},
            "start": {"equation": ["u = 0", "u_x = 0"], "on": "x = 0"},
            "end": {"equation": "u = 1", "on": "x = 1"},
        },
    }
    snapshot = judged(study, lambda p, x: p @ x[0] ** np.arange(4), jnp.array([0.1, 0.1, 1, 0]))
    found = Refinement()(snapshot.accuracy.formulation)
    estimate, margin = found.unknowns["k"]
    assert not found.confirmed or abs(estimate - 3e9) < margin


def test_only_readings_can_be_noisy():
    study = rod(np.linspace(0, 1, 60), 0.01)
    study["terms"]["ends"] = {"equation": "u = 0", "points": [[0.0], [1.0]]}
    snapshot = judged(study, rod_model, jnp.array([1.0, 0.01, 1.6, 1.0]))
    assert list(FreshTerms(snapshot.network).measured) == ["seen"]


def test_copies_are_not_used_again_once_the_data_have_changed():
    params = jnp.array([1.0, 0.01, 1.6, 1.0])
    first = judged(rod(np.linspace(0, 1, 60), 0.01), rod_model, params)
    second = judged(rod(np.linspace(0, 1, 60), 0.03), rod_model, params)
    assert first.accuracy.estimate.noise["seen"] == pytest.approx(0.01, rel=0.3)
    noise = dataclasses.replace(second, initial=first).accuracy.estimate.noise["seen"]
    assert noise == pytest.approx(0.03, rel=0.3)
