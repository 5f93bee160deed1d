"""A network that stays at an unstable state nearly meets every term, and is no success."""

import jax.numpy as jnp
import numpy as np
import pytest

import pinntk
from pinntk.diagnosis.assessment import assess
from pinntk.error.growth import amplification
from pinntk.study.experiment import Experiment
from pinntk.study.snapshot import Snapshot


def judged(study, function):
    model = function, jnp.array([1e-3, 0.3])
    return Snapshot.at_start(Experiment(pinntk.load_study(study), own_model=model))


def resting(p, x):
    return -1 + p[0] * jnp.cos(x.sum() / 3 + p[1])


def riccati(end, delay, **parameters):
    terms = {
        "ode": {"equation": "u_t = 1 - u^2", "points": 64},
        "start": {"equation": "u = exact(u)", "on": "t = 0", "points": 16},
    }
    return {
        "domain": {"t": [0, end]} | parameters,
        "parameters": list(parameters),
        "exact": {"u": f"tanh(t - {delay})"},
        "terms": terms,
    }


@pytest.mark.parametrize(("end", "delay"), [(18, 3.5), (18, 7), (6, 9)])
def test_the_splines_find_out_whether_the_solution_leaves(end, delay):
    snapshot = judged(riccati(end, delay), resting)
    exact = snapshot.experiment.problem.exact(snapshot.experiment.test_points)
    error = np.linalg.norm(snapshot.network.fields - exact) / np.linalg.norm(exact)
    low, high = assess(snapshot).interval
    assert low < error < high < 2 * low


def test_a_departure_that_the_splines_cannot_resolve_is_no_success():
    assert assess(judged(riccati(30, 9), resting)).verdict.name != "success"


def test_copies_that_stay_there_too_confirm_nothing():
    study = riccati(18, "7 - a*b*c", a=[0, 1], b=[0, 1], c=[0, 1])
    verdict = assess(judged(study, resting)).verdict
    assert verdict.name == "unknown" and "unstable state" in verdict.reason


@pytest.mark.parametrize(("wall", "rate"), [("dn(u) = 0", 12), ("u = 0", 12 - np.pi**2)])
def test_diffusion_slows_the_growth_between_fixed_walls(wall, rate):
    terms = {
        "pde": {"equation": "u_t = u_xx + 12*u", "points": 32},
        "start": {"equation": "u = sin(pi*x)^2", "on": "t = 0", "points": 8},
        "walls": {"equation": wall, "on": "boundary", "points": 8},
    }
    snapshot = judged({"domain": {"x": [0, 1], "t": [0, 5]}, "terms": terms}, resting)
    assert np.log(amplification(snapshot.accuracy.formulation)) == pytest.approx(5 * rate, rel=0.02)


@pytest.mark.parametrize(("damping", "stiffness", "exponent"), [(-0.01, 4, 0), (0, -4, 20)])
def test_an_equation_of_second_order_grows_by_its_roots(damping, stiffness, exponent):
    terms = {
        "ode": {"equation": f"u_tt + ({damping})*u_t + ({stiffness})*u = 0", "points": 32},
        "start": {"equation": ["u = 1", "u_t = 0"], "on": "t = 0"},
    }
    snapshot = judged({"domain": {"t": [0, 10]}, "terms": terms}, resting)
    found = np.log(amplification(snapshot.accuracy.formulation))
    assert found == pytest.approx(exponent, rel=0.02)


@pytest.mark.parametrize("apart", [False, True])
@pytest.mark.parametrize(
    ("equations", "start", "rate"),
    [
        (["u_t = v", "v_t = 4*u"], [], 2),
        (["u_t = 3*u + 5*v", "v_t = -5*u - 3*v"], [], 0),
        (["u_tt = v", "v_t = 8*u"], ["u_t = 0"], 2),
    ],
)
def test_a_system_grows_by_its_coupling_in_one_term_or_in_several(equations, start, rate, apart):
    groups = equations if apart else [equations]
    terms = {f"ode{k}": {"equation": one, "points": 32 + k} for k, one in enumerate(groups)}
    terms["start"] = {"equation": ["u = 1", "v = 0", *start], "on": "t = 0"}
    study = {"fields": ["u", "v"], "domain": {"t": [0, 10]}, "terms": terms}
    snapshot = judged(study, lambda p, x: jnp.stack([resting(p, x), resting(p, -x)]))
    found = np.log(amplification(snapshot.accuracy.formulation))
    assert found == pytest.approx(10 * rate, rel=0.02)


@pytest.mark.parametrize("flux", ["u_x", "2*u_x - q"])
def test_diffusion_slows_the_growth_through_a_flux_too(flux):
    terms = {
        "pde": {"equation": "u_t = q_x + 12*u", "points": 32},
        "flux": {"equation": f"q = {flux}", "points": 32},
        "start": {"equation": "u = sin(pi*x)", "on": "t = 0", "points": 8},
        "walls": {"equation": "u = 0", "on": "boundary", "points": 8},
    }
    study = {"fields": ["u", "q"], "domain": {"x": [0, 1], "t": [0, 5]}, "terms": terms}
    snapshot = judged(study, lambda p, x: jnp.stack([resting(p, x), resting(p, -x)]))
    found = np.log(amplification(snapshot.accuracy.formulation))
    assert found == pytest.approx(5 * (12 - np.pi**2), rel=0.02)
