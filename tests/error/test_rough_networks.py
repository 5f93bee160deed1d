"""The error of a network whose residual is far larger than its error."""

import jax.numpy as jnp
import numpy as np
import pytest

import pinntk
from pinntk.error.interval import Range

# Each solution as a formula and as code, with its domain. No few polynomials can follow either.
SOLUTIONS = {
    "a front": ("tanh(20*x)", lambda x: jnp.tanh(20 * x[0]), {"x": [-1, 1]}),
    "a singular point": (
        "(x^2 + y^2)^(1/4)*sin(atan2(y, x)/2)",
        lambda x: (x @ x) ** 0.25 * jnp.sin(jnp.arctan2(x[1], x[0]) / 2),
        {"x": [-1, 1], "y": [0, 1]},
    ),
}


@pytest.mark.parametrize(
    "name", ["a front", pytest.param("a singular point", marks=pytest.mark.slow)]
)
def test_a_fine_ripple_does_not_confirm_a_poor_second_solution(name):
    formula, solution, domain = SOLUTIONS[name]
    terms = {
        "pde": {"equation": "laplace(u) = exact(laplace(u))", "points": 64},
        "wall": {"equation": "u = exact(u)", "on": "boundary", "points": 32},
    }
    study = {"domain": domain, "exact": {"u": formula}, "terms": terms, "target": 2e-3}

    def rippled(sizes, x):
        return sizes[0] * solution(x) + sizes[1] * jnp.sin(1e4 * x[0] + 1)

    result = pinntk.diagnose(study, (rippled, np.array([1, 1e-3])))
    low, high = result["diagnosis"]["error_range"]
    assert low <= result["error"]["relative_l2"] <= high
    assert result["diagnosis"]["verdict"] == "success"


@pytest.mark.parametrize("solution", [0.7, 1.3])
def test_the_range_of_a_huge_error_allows_for_the_size_of_the_solution(solution):
    network, estimated = 15.0, 1.0
    low, high = Range.about(network - estimated, margin=0.35, size=estimated)
    assert low <= (network - solution) / solution <= high
