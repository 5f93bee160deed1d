"""The error estimate, for functions whose true error is known. It never sees the solution."""

import jax.numpy as jnp
import numpy as np
import pytest

import pinntk
from pinntk.studies.inspection import at_start
from pinntk.studies.setup import Setup


def estimated(study, function, overrides=None):
    """The estimate, whether it is resolved, and the true error."""
    study = pinntk.load_study(study, overrides)
    setup = Setup(study, own_model=(lambda p, x: p * function(*x), jnp.ones(())))
    now = at_start(setup)
    true = setup.problem.exact(setup.test_points).ravel()
    error = np.linalg.norm(now.solution - true) / np.linalg.norm(true)
    return now.estimated_error(), now.correction.resolved, error


def test_a_missing_fast_wave_is_found_though_its_residual_is_small():
    def slow_wave_and_a_fading_start(x, t):
        fast = jnp.sin(4 * np.pi * x) * jnp.cos(8 * np.pi * t) * jnp.exp(-3 * t**2) / 2
        return jnp.sin(np.pi * x) * jnp.cos(2 * np.pi * t) + fast

    estimate, resolved, error = estimated("standing_waves", slow_wave_and_a_fading_start)
    assert resolved and error > 0.2 and estimate == pytest.approx(error, rel=1e-3)


def test_convection_that_dies_away_is_found():
    estimate, resolved, error = estimated(
        "convection", lambda x, t: jnp.sin(x - 25 * t) / (1 + t), {"define.beta": 25}
    )
    assert resolved and estimate == pytest.approx(error, rel=1e-3)


def test_a_system_with_a_wrong_pressure():
    def flow(x, y):
        a, b = np.pi * x, np.pi * y
        return jnp.stack(
            [jnp.sin(a) * jnp.cos(b), -jnp.cos(a) * jnp.sin(b), x * y + jnp.sin(x) / 5]
        )

    estimate, resolved, error = estimated("stokes", flow)
    assert resolved and estimate == pytest.approx(error, rel=1e-3)


def test_a_kink_is_left_to_the_gaussian_process():
    study = {
        "domain": {"x": [0, 1]},
        "exact": {"u": "abs(x - 0.4)"},
        "terms": {
            "pde": {"equation": "u_x = where(x < 0.4, -1, 1)", "points": 16},
            "start": {"equation": "u = 0.4", "on": "x = 0"},
        },
    }
    estimate, _, error = estimated(study, lambda x: jnp.sqrt((x - 0.4) ** 2 + 0.01))
    assert estimate == pytest.approx(error, rel=0.1)


def test_a_shock_in_the_wrong_place_is_not_called_resolved():
    def step(x, t):
        return jnp.tanh((x - 0.3 * t) / 0.005)

    study = {
        "domain": {"x": [-1, 1], "t": [0, 1]},
        "exact": {"u": "-tanh(x/0.005)"},
        "terms": {
            "pde": {"equation": "u_t + u*u_x = 0.0025*u_xx", "points": 16},
            "edge": {"equation": "u = -tanh(x/0.005)", "on": ["t = 0", "boundary"], "points": 16},
        },
    }
    _, resolved, error = estimated(study, lambda x, t: -step(x, t))
    assert error > 0.3 and not resolved
