"""The error estimate, for functions whose true error is known. It never sees the solution."""

import jax.numpy as jnp
import numpy as np
import pytest

import pinntk
from pinntk.error.interval import error_range
from pinntk.study.experiment import Experiment
from pinntk.study.snapshot import Snapshot
from pinntk.util.deadline import until


def estimated(study, function, overrides=None):
    return estimated_for(study, (lambda p, x: p * function(*x), jnp.ones(())), overrides)


def estimated_for(study, model, overrides=None):
    """The estimate, whether it is resolved, and the true error."""
    experiment = Experiment(pinntk.load_study(study, overrides), own_model=model)
    now = Snapshot.at_start(experiment).accuracy
    true = experiment.problem.exact(experiment.test_points).ravel()
    error = np.linalg.norm(now.fields.ravel() - true) / np.linalg.norm(true)
    return now.error, now.estimate.confirmed, error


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


KINK = {
    "domain": {"x": [0, 1]},
    "exact": {"u": "abs(x - 0.4)"},
    "terms": {
        "pde": {"equation": "u_x = where(x < 0.4, -1, 1)", "points": 16},
        "start": {"equation": "u = 0.4", "on": "x = 0"},
    },
}


def test_the_error_at_a_kink_is_found():
    estimate, _, error = estimated(KINK, lambda x: jnp.sqrt((x - 0.4) ** 2 + 0.01))
    assert estimate == pytest.approx(error, rel=0.1)


STANDING_SHOCK = {
    "domain": {"x": [-1, 1], "t": [0, 1]},
    "define": {"w": 0.005},
    "exact": {"u": "-tanh(x/w)"},
    "terms": {
        "pde": {"equation": "u_t + u*u_x = w/2*u_xx", "points": 16},
        "edge": {"equation": "u = -tanh(x/w)", "on": ["t = 0", "boundary"], "points": 16},
    },
}


def test_the_range_holds_the_error_of_a_thin_shock_in_the_wrong_place():
    """The shock's place is so ill-conditioned that round-off decides whether splines converge."""
    model = (lambda _, point: -jnp.tanh((point[0] - 0.3 * point[1]) / 0.005)), jnp.zeros(1)
    experiment = Experiment(pinntk.load_study(STANDING_SHOCK), own_model=model)
    now, true = (
        Snapshot.at_start(experiment).accuracy,
        experiment.problem.exact(experiment.test_points),
    )
    low, high = error_range(now)
    assert 0 < low <= np.linalg.norm(now.fields - true) / np.linalg.norm(true) <= high


def test_a_shock_that_the_model_can_move_is_seen_to_be_out_of_place():
    def drifting(speed, point):
        return -jnp.tanh((point[0] - speed * point[1]) / 0.02)

    # The error is about t sech²(x / 0.02) / 2, of which the test points see only three quarters.
    model = (drifting, jnp.array(0.01))
    estimate, resolved, _ = estimated_for(STANDING_SHOCK, model, {"define.w": 0.02})
    assert resolved and estimate == pytest.approx(np.sqrt(0.02 / 18 / 0.98), rel=0.05)


@pytest.mark.parametrize("terms", [["pde", "seen"], ["seen"]])
@pytest.mark.parametrize("seed", range(2))
def test_noise_in_a_few_data_is_not_taken_for_an_error(tmp_path, seed, terms):
    random = np.random.default_rng(seed)
    x, y = random.uniform(size=(2, 60))
    seen = np.sin(np.pi * x) * np.sin(np.pi * y) + 0.05 * random.normal(size=60)
    np.savetxt(tmp_path / "seen.csv", np.c_[x, y, seen], delimiter=",", header="x,y,v", comments="")
    study = {
        "domain": {"x": [0, 1], "y": [0, 1]},
        "exact": {"u": "sin(pi*x)*sin(pi*y)"},
        "terms": {
            "pde": {"equation": "laplace(u) = -2*pi**2*sin(pi*x)*sin(pi*y)", "points": 16},
            "seen": {"equation": "u = v", "points": str(tmp_path / "seen.csv")},
        },
    }
    study["terms"] = {name: study["terms"][name] for name in terms}
    waves, phases = 3 * random.normal(size=(80, 2)), random.uniform(0, 2 * np.pi, 80)

    def exact_but_flexible(weights, point):
        return jnp.sin(np.pi * point).prod() + weights @ jnp.cos(waves @ point + phases)

    estimate, resolved, _ = estimated_for(study, (exact_but_flexible, jnp.zeros(80)))
    assert estimate < 0.1 and resolved == ("pde" in terms)


def test_a_deadline_that_has_passed_leaves_an_estimate_that_is_right_if_confirmed():
    model = (lambda p, x: p * jnp.sqrt((x - 0.4) ** 2 + 0.01)), jnp.ones(())
    with until(-np.inf):
        estimate, confirmed, error = estimated_for(KINK, model)
    # The copies get their first rounds under any deadline, and those can be enough.
    factor = 1.1 if confirmed else 10
    assert error / factor < estimate < factor * error


def test_the_splines_go_on_after_a_deadline_has_stopped_them():
    model = (lambda p, x: p * jnp.sqrt((x - 0.4) ** 2 + 0.01)), jnp.ones(())
    experiment = Experiment(pinntk.load_study(KINK), own_model=model)
    spline_solver = Snapshot.at_start(experiment).accuracy.formulation.spline_solver
    next(spline_solver.levels())
    with until(-np.inf):
        assert len(list(spline_solver.levels())) == 1 and spline_solver.stagnant() is None
    now = Snapshot.at_start(experiment).accuracy
    assert (
        now.formulation.spline_solver is spline_solver
        and now.estimate.method == "splines"
        and now.estimate.confirmed
    )
