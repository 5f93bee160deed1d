"""Bratu's problem u″ + λ eᵘ = 0 has two solutions, −2 log(cosh(θ (x − ½) / 2) / cosh(θ / 4))."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import brentq

import pinntk


def study(equation):
    terms = {
        "pde": {"equation": equation, "points": 32},
        "ends": {"equation": "u = 0", "on": "boundary"},
    }
    return {"domain": {"x": [0, 1]}, "terms": terms}


def bratu(p, x):
    return -2 * jnp.log(jnp.cosh(p[0] * (x - 0.5) / 2) / jnp.cosh(p[0] / 4)) + p[1]


THETAS = [brentq(lambda a: a - 2 * np.cosh(a / 4), *ends) for ends in ((0, 4), (5, 20))]  # λ = 2


@pytest.mark.parametrize(("own", "other"), [THETAS, THETAS[::-1]], ids=["lower", "upper"])
def test_the_other_branch_is_found_and_shown(own, other):
    result = pinntk.diagnose(study("u_xx + 2*exp(u) = 0"), (bratu, jnp.array([own, 0.003])))
    (found,) = result.arrays["other_solutions"]
    np.testing.assert_allclose(found, bratu([other, 0], result.arrays["test_points"].T), atol=0.01)
    assert result["diagnosis"]["verdict"] == "success"
    assert "more than one solution" in str(result)
    assert "other_solutions" in result.figures()


def test_a_monotone_problem_has_no_other_solution():
    result = pinntk.diagnose(study("u_xx - u^3 = -2"), (bratu, jnp.array([2.0, 0.003])))
    assert result["diagnosis"]["resolved"] and result["diagnosis"]["other_solutions"] == []
