"""A study's value of an unknown may be the start of a training, so it fails no model."""

import jax.numpy as jnp
import pytest

import pinntk

EXACT = (lambda rate, x: jnp.exp(rate * x)), jnp.array(-2.0)


def decay(k):
    terms = {
        "pde": {"equation": "u_x = -k*u", "points": 8},
        "ends": {"equation": "u = exp(-2*x)", "on": "boundary"},
    }
    return {"domain": {"x": [0, 1]}, "unknowns": {"k": k}, "terms": terms}


@pytest.mark.parametrize(
    ("stated", "given", "verdict"),
    [
        (1, None, "unknown"),
        (2, None, "success"),
        (1, {"k": 2}, "success"),
        (2, {"k": 1}, "failure"),
    ],
)
def test_only_a_value_that_was_given_can_fail_an_exact_model(stated, given, verdict):
    said = pinntk.diagnose(decay(stated), EXACT, unknowns=given)["diagnosis"]
    followed = pinntk.Monitor(decay(stated))(EXACT, 100, unknowns=given)["diagnosis"]
    assert said["verdict"] == followed["verdict"] == verdict
    assert ("`unknowns`" in (said["to_settle"] or "")) == (verdict == "unknown")
