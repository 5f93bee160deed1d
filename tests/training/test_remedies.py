import jax.numpy as jnp
import numpy as np
import pytest

import pinntk
from pinntk.jobs import remedy_trials
from pinntk.problem.problem import Problem
from pinntk.problem.terms import row_weights
from pinntk.study.experiment import Experiment
from pinntk.training.objective import Objective, residuals
from pinntk.util.precision import computing

LINE = pinntk.finite_kernel(pinntk.as_model((lambda p, x: p[0] + p[1] * x, jnp.zeros(2)), 1), 1)
STATED = {
    "values": pinntk.Term(equation="u = 1", points=[0.0, 1.0]),
    "slope": pinntk.Term(equation="3*u_x = 1", points=[0.5]),
    "nothing": pinntk.Term(equation="x*u = 0", points=[0.0]),
}
PROBLEM = Problem({"x": (0, 1)}, STATED)
TERMS = PROBLEM.terms


@pytest.mark.parametrize(
    ("scheme", "sizes"),
    [("trace", [3, 9]), ("mean-diagonal", [1.5, 9]), ("gradient-norm", [5**0.5, 6])],
)
def test_weights_follow_their_formulas_and_spare_a_zero_block(scheme, sizes):
    factors = pinntk.Training(weighting=scheme).factors(
        Objective.of(LINE, TERMS), (jnp.zeros(2), {})
    )
    assert factors == pytest.approx([*(sum(sizes) / np.array(sizes)), 1])


def test_weights_balance_terms_that_are_far_apart_in_float32():
    with computing("float32"):
        steep = pinntk.Term(equation="sqrt(3.5e7)*u_x = 1", points=[0.5])
        terms = Problem({"x": (0, 1)}, {"a": steep, "b": steep.changed(equation="u_x = 1")}).terms
        kernel = pinntk.finite_kernel(pinntk.as_model((lambda p, x: p * x, jnp.ones(1)), 1), 1)
        objective = Objective.of(kernel, terms)
        factors = pinntk.Training(weighting="trace").factors(objective, (jnp.ones(1), {}))
    assert factors == pytest.approx([1, 3.5e7], rel=1e-5)


def test_weights_move_the_minimum_to_the_weighted_least_squares(train):
    settings = pinntk.Training(weighting="trace")
    run = train(LINE, PROBLEM, settings, 0.02, [0, 400])
    root = np.sqrt([2, 2, 4 / 3])
    expected = np.linalg.lstsq(root[:, None] * np.array([[1, 0], [1, 1], [0, 3]]), root)[0]
    np.testing.assert_allclose(run.states[-1][0], expected, rtol=1e-9)


def test_a_decaying_step_equals_its_closed_form(train):
    settings, steps = pinntk.Training(decay=0.01, steps=70), [0, 3, 70]
    run = train(LINE, PROBLEM, settings, 0.09, steps)
    real = np.array([np.concatenate(residuals(LINE.model, TERMS, state)) for state in run.states])
    jacobian = np.array([[1.0, 0], [1, 1], [0, 3], [0, 0]])
    modes = pinntk.dynamics(jacobian @ jacobian.T, row_weights(TERMS))
    schedule = real[0], steps, 0.09, settings.decay_per_step
    np.testing.assert_allclose(modes.residuals(*schedule), real, atol=1e-12)
    np.testing.assert_allclose(
        modes.change(jacobian.T, *schedule), [s[0] for s in run.states], atol=1e-12
    )


def test_resampling_reaches_what_one_point_cannot(train):
    problem = Problem({"x": (0, 1)}, {"fit": pinntk.Term(equation="u = 1 + 2*x", points=1)})
    settings = pinntk.Training(resample_every=5)
    run = train(LINE, problem, settings, 0.4, [0, 500])
    np.testing.assert_allclose(run.states[-1][0], [1, 2], atol=1e-2)


@pytest.mark.parametrize(
    ("names", "exact", "points", "steps"),
    [("x", "sin(pi*x)", 40, 200), ("xy", "sin(pi*x)*sin(pi*y)", 200, 500)],
)
def test_gauss_newton_solves_poisson_to_six_digits(names, exact, points, steps):
    study = pinntk.Study(
        domain=dict.fromkeys(names, (0, 1)),
        exact={"u": exact},
        terms={
            "pde": {"equation": "laplace(u) = exact(laplace(u))", "points": points},
            "edge": {"equation": "u = 0", "on": "boundary", "points": 80},
        },
        network={"depth": 1, "width": 64, "parameterization": "standard", "scale_inputs": True},
        training={"optimizer": "gauss-newton", "steps": steps},
    )
    assert remedy_trials.outcome(Experiment(study), {}).error < 1e-6
