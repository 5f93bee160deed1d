"""Networks that are far from their solution, and problems in which data stand in for a face."""

import jax.numpy as jnp
import numpy as np
import pytest

import pinntk
from pinntk.diagnosis.assessment import assess
from pinntk.diagnosis.frequencies import frequency_profile
from pinntk.error.estimators.stated_values import StatedValues
from pinntk.study.experiment import Experiment
from pinntk.study.snapshot import Snapshot


def judged(study, function, params):
    experiment = Experiment(pinntk.load_study(study), own_model=(function, jnp.array(params)))
    return Snapshot.at_start(experiment)


def transport(**terms):
    pde = {"equation": "u_t + u_x/2 = 0", "points": 64}
    return {"domain": {"x": [0, 1], "t": [0, 1]}, "terms": {"pde": pde} | terms}


def wave(p, x):
    return p[0] * jnp.sin(3 * (x[0] - x[1] / 2)) + p[1] * jnp.cos(x[0] + 2 * x[1])


def readings(count, noise):
    x, t, draws = np.random.default_rng(0).uniform(size=(3, count))
    seen = np.sin(3 * (x - t / 2)) + noise * (draws - 0.5)
    return {"equation": "u = y", "points": {"x": x, "t": t, "y": seen}}


def lower_bound(snapshot):
    formulation = snapshot.accuracy.formulation
    found = StatedValues()(formulation).in_units(formulation.units.fields)
    assert not found.confirmed
    return found.at_least[0] / np.sqrt(len(snapshot.experiment.test_points))


@pytest.mark.parametrize(("height", "is_gross"), [(0.1, True), (0.8, False), (5.0, True)])
def test_a_gross_miss_of_stated_values_bounds_the_error_from_below(height, is_gross):
    edge = {"equation": "2*u = 2*sin(3*(x - t/2))", "on": ["t = 0", "x = 0"], "points": 32}
    snapshot = judged(transport(edge=edge), wave, [height, 1e-3])
    x, t = snapshot.experiment.test_points.T
    error = abs(1 - height) * np.sqrt(np.mean(np.sin(3 * (x - t / 2)) ** 2))
    assert error / 4 < lower_bound(snapshot) < error if is_gross else not lower_bound(snapshot)


def test_noise_is_no_miss_of_a_stated_value():
    assert not lower_bound(judged(transport(seen=readings(200, 6.0)), wave, [1.0, 1e-3]))


def test_data_in_place_of_a_face_leave_a_band_and_are_no_fault():
    snapshot = judged(transport(seen=readings(60, 0)), wave, [1.0, 0.02])
    assessment = assess(snapshot)
    x, t = snapshot.experiment.test_points.T
    error = 0.02 * np.linalg.norm(np.cos(x + 2 * t)) / np.linalg.norm(np.sin(3 * (x - t / 2)))
    assert assessment.fault is None and assessment.verdict.name == "success"
    assert assessment.interval.low < error < assessment.interval.high
    assert assessment.accuracy.estimate.band is not None


def test_a_few_data_do_not_stand_in_for_a_face():
    assert assess(judged(transport(seen=readings(2, 0)), wave, [1.0, 0.02])).fault


def test_unknowns_that_start_far_off_are_found_from_the_data():
    t = np.linspace(0, 2, 100)
    seen = np.exp(-t / 2) * np.cos(10 * t) + 0.02 * np.random.default_rng(0).standard_normal(100)
    study = {
        "domain": {"t": [0, 2]},
        "unknowns": {"k": 3.0, "c": 0.2},
        "terms": {
            "ode": {"equation": "u_tt + c*u_t + k*u = 0", "points": 32},
            "seen": {"equation": "u = y", "points": {"t": t, "y": seen}},
        },
    }
    assessment = assess(judged(study, lambda p, x: p[0] * jnp.cos(2 * x + p[1]), [0.05, 0.3]))
    for name, true in {"k": 100.25, "c": 1.0}.items():
        low, high = assessment.unknowns[name]["range"]
        assert low < true < high < 1.3 * low


@pytest.mark.parametrize("wave_vector", [[0, 0, 25, 0, 0, 0], [17, 0, 0, 18]])
def test_a_wave_along_a_few_of_many_axes_is_found(wave_vector):
    points = np.random.default_rng(0).uniform(size=(2000, len(wave_vector)))
    profile = frequency_profile(points, np.sin(points @ wave_vector), np.ones(len(wave_vector)))
    cycles, share = profile[profile[:, 1].argmax()]
    assert cycles == pytest.approx(25 / (2 * np.pi), rel=0.2) and share > 0.3
