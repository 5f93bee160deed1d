import jax.numpy as jnp
import numpy as np
import pytest

import pinntk
from pinntk.problem.problem import Problem
from pinntk.training import loop
from pinntk.training.objective import residuals

PROBLEM = Problem({"x": (0, 1)}, {"fit": pinntk.Term(equation="u = 1 + 2*x", points=8)})
LINE = pinntk.as_model((lambda p, x: p[0] + p[1] * x, jnp.zeros(2)), 1)
KERNEL = pinntk.finite_kernel(LINE, 1)


@pytest.mark.parametrize(
    ("optimizer", "rate", "steps"), [("gd", 0.5, 600), ("adam", 0.05, 900), ("lbfgs", None, 30)]
)
def test_each_optimiser_fits_a_line(optimizer, rate, steps, train):
    run = train(KERNEL, PROBLEM, pinntk.Training(optimizer=optimizer), rate, loop.stops(steps, 5))
    assert (run.status, run.stops[0], run.stops[-1], len(run.history)) == (
        "finished",
        0,
        steps,
        steps + 1,
    )
    np.testing.assert_allclose(run.states[-1][0], [1, 2], atol=1e-8)
    losses = [np.mean(residuals(LINE, PROBLEM.terms, state)[0] ** 2) for state in run.states]
    np.testing.assert_allclose(run.history[run.stops], losses, rtol=1e-9, atol=1e-25)


def test_divergence_is_a_status_and_keeps_what_was_sound(train):
    run = train(KERNEL, PROBLEM, pinntk.Training(), 5.0, [0, 2, 600])
    assert (run.status, run.stops) == ("diverged", [0, 2])
    assert np.isfinite(run.history).all()
