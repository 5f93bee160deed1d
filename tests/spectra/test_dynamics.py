import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg

import pinntk
from pinntk.kernels.finite import apply_rows
from pinntk.problem.terms import row_weights
from pinntk.study.experiment import Experiment
from pinntk.training.objective import residuals


def test_training_the_linearised_network_equals_the_closed_form(train):
    changes = {
        "terms.pde.points": 9,
        "terms.ends.weight": 3,
        "network.depth": 2,
        "network.width": 16,
    }
    experiment = Experiment(pinntk.load_study("schroedinger", changes))
    network, terms = experiment.model, experiment.problem.terms

    def linearised(step, x):
        return sum(jax.jvp(lambda p: network.with_params(p)(x), (network.params,), (step,)))

    model = pinntk.as_model((linearised, jax.tree.map(jnp.zeros_like, network.params)), 1)
    modes = pinntk.dynamics(experiment.matrix(experiment.finite_kernel), row_weights(terms))
    rate, steps = 0.9 * modes.stability_limit, [0, 1, 7, 60, 300]
    run = train(pinntk.finite_kernel(model, 1), experiment.problem, pinntk.Training(), rate, steps)
    real = np.array([np.concatenate(residuals(model, terms, state)) for state in run.states])
    np.testing.assert_allclose(modes.residuals(real[0], steps, rate), real, rtol=0, atol=1e-8)
    assert np.abs(real[-1]).max() < np.abs(real[0]).max() / 3

    outputs = experiment.problem.solution_term(np.array([[0.13], [0.77]])).linearise()[0]
    values = np.array([apply_rows(model.with_params(p), outputs.atoms) for p, _ in run.states])
    change = modes.change(
        experiment.finite_kernel.matrix(outputs, experiment.rows), real[0], steps, rate
    )
    np.testing.assert_allclose(values[0] + change, values, rtol=0, atol=1e-8)


def test_gradient_flow_is_the_matrix_exponential_also_for_a_singular_kernel():
    random = np.random.default_rng(0)
    features, others = random.standard_normal((6, 3)), random.standard_normal((2, 3))
    weights, initial = random.uniform(0.1, 1, 6), random.standard_normal(6)
    kernel, cross = features @ features.T, others @ features.T
    generator = np.block(
        [[-2 * kernel * weights, np.zeros((6, 2))], [-2 * cross * weights, np.zeros((2, 2))]]
    )
    expected = scipy.linalg.expm(0.7 * generator) @ np.append(initial, [0, 0])
    modes = pinntk.dynamics(kernel, weights)
    np.testing.assert_allclose(modes.residuals(initial, [0.7])[0], expected[:6], atol=1e-13)
    np.testing.assert_allclose(modes.change(cross, initial, [0.7])[0], expected[6:], atol=1e-13)
    assert modes.rates[0] == pytest.approx(np.linalg.eigvals(2 * kernel * weights).real.max())
