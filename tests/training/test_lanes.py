import jax.numpy as jnp
import numpy as np
import pytest

import pinntk
from pinntk.problem.problem import Problem
from pinntk.training import loop
from pinntk.training.lanes import Lanes
from pinntk.training.objective import Objective
from pinntk.training.plan import Plan
from pinntk.training.run import Checkpoint

PROBLEM = Problem(
    {"x": (0, 1)},
    {
        "fit": pinntk.Term(equation="u = 1 + 2*x", points=4),
        "end": pinntk.Term(equation="u = 1", on="x = 0"),
    },
)


def curve(p, x):
    return p[0] + p[1] ** 3 * x


def begun(slope, settings, rate):
    kernel = pinntk.finite_kernel(pinntk.as_model((curve, np.array([0.0, slope])), 1), 1)
    start = Checkpoint(0, (kernel.model.params, {}), Objective.of(kernel, PROBLEM.terms))
    return Plan(settings, PROBLEM).run(start, rate)


@pytest.mark.parametrize(
    ("optimizer", "rate"), [("adam", 0.05), ("lbfgs", None), ("gauss-newton", None)]
)
def test_a_batch_equals_its_runs_with_new_points_and_weights(optimizer, rate):
    settings = pinntk.Training(
        optimizer=optimizer, weighting="gradient-norm", weight_every=2, resample_every=3
    )
    together = [begun(slope, settings, rate) for slope in (0.5, jnp.nan, 2.0)]
    loop.advance(together, [0, 2, 4], "", Lanes(4))
    assert [run.status for run in together] == ["finished", "failed", "finished"]
    for slope, batched in zip((0.5, 2.0), together[::2], strict=True):
        loop.advance([alone := begun(slope, settings, rate)], [0, 2, 4])
        assert alone.history[-1] < alone.history[0]
        np.testing.assert_allclose(batched.history, alone.history, rtol=1e-8)
        np.testing.assert_allclose(batched.factors, alone.factors, rtol=1e-8)
        np.testing.assert_allclose(batched.states[-1][0], alone.states[-1][0], rtol=1e-8)
