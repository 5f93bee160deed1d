"""Each optimiser against its definition, on a model that is linear in its parameters."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree

import pinntk
from pinntk.problem.problem import Problem
from pinntk.training.optimizers import OPTIMIZERS

PROBLEM = Problem({"x": (0, 1)}, {"fit": pinntk.Term(equation="u = exp(sin(7*x))", points=24)})
X = np.asarray(PROBLEM.terms[0].points)[:, 0]
START = {"b": np.array([0.3]), "w": np.random.default_rng(0).normal(size=(3, 3))}


def waves(x):
    return jnp.cos(2.5 * jnp.arange(1, 10).reshape(3, 3) * x)


KERNEL = pinntk.finite_kernel(
    pinntk.as_model((lambda p, x: (p["w"] * waves(x[0])).sum() + p["b"][0], START), 1), 1
)
JACOBIAN = np.array([[1, *np.ravel(waves(x))] for x in X])


def flat(tree):
    return np.asarray(ravel_pytree(tree)[0])


def gradient(vector):
    return 2 * JACOBIAN.T @ (JACOBIAN @ vector - np.exp(np.sin(7 * X))) / len(X)


def test_soap_follows_its_published_steps(train):
    run = train(KERNEL, PROBLEM, pinntk.Training(optimizer="soap"), 0.02, [0, 12])
    vector, mean, squares, bias_squares = flat(START), np.zeros(10), np.zeros((3, 3)), 0
    g = gradient(vector)[1:].reshape(3, 3)
    products = [0.001 * g @ g.T, 0.001 * g.T @ g]
    bases = [np.linalg.eigh(product)[1][:, ::-1] for product in products]
    for n in range(1, 12):
        whole, (a, b) = gradient(vector), bases
        g, mean = whole[1:].reshape(3, 3), 0.9 * mean + 0.1 * whole
        squares = 0.999 * squares + 0.001 * (a.T @ g @ b) ** 2
        bias_squares = 0.999 * bias_squares + 0.001 * whole[0] ** 2
        move = a @ (a.T @ mean[1:].reshape(3, 3) @ b / (np.sqrt(squares) + 1e-8)) @ b.T
        move = np.append(mean[0] / (np.sqrt(bias_squares) + 1e-8), move)
        vector = vector - 0.02 * np.sqrt(1 - 0.999**n) / (1 - 0.9**n) * move
        products = [0.999 * products[0] + 0.001 * g @ g.T, 0.999 * products[1] + 0.001 * g.T @ g]
        for axis, product in enumerate(products if n % 2 == 0 else []):
            order = np.argsort(-np.diag(bases[axis].T @ product @ bases[axis]))
            squares = squares.take(order, axis)
            bases[axis] = np.linalg.qr(product @ bases[axis][:, order])[0]
    np.testing.assert_allclose(flat(run.last.state), vector, rtol=1e-6)


@pytest.mark.parametrize("name", ["adam", "soap"])
def test_p_turns_the_momentum_into_the_step_that_was_taken(name, train):
    run = train(KERNEL, PROBLEM, pinntk.Training(optimizer=name), 0.02, [0, 7, 8])
    memory, state = run.last.optimizer_state, run.last.state
    means, count = (memory[0].mu, 8) if name == "adam" else ([m.mean for m in memory[1]], 7)
    momentum = ravel_pytree(state)[1](flat(means) / (1 - 0.9**count))
    step = -0.02 * flat(OPTIMIZERS.load(name).precondition(memory, momentum))
    np.testing.assert_allclose(step, flat(state) - flat(run.states[1]), rtol=1e-9)


@pytest.mark.parametrize("shape", [(2, 3), (3, 2)])
def test_muons_p_gives_its_step_under_a_steady_gradient(shape):
    slope = {"b": np.array([0.5]), "w": np.random.default_rng(1).normal(size=shape)}
    muon = OPTIMIZERS.load("muon")(0.1)
    step, memory = jax.jit(muon.transformation().update)(slope, muon.init(slope), slope)
    found = flat(jax.jit(muon.precondition)(memory, slope))
    np.testing.assert_allclose(-0.1 * found[1:], flat(step)[1:], rtol=1e-6)
    assert found[0] == pytest.approx(1)  # as under Adam


def test_the_p_of_lbfgs_is_the_inverse_hessian_along_its_last_stored_step(train):
    run = train(KERNEL, PROBLEM, pinntk.Training(optimizer="lbfgs"), None, [0, 2, 3, 4])
    before, after = flat(run.states[1]), flat(run.states[2])
    change = ravel_pytree(run.last.state)[1](gradient(after) - gradient(before))
    found = jax.jit(OPTIMIZERS.load("lbfgs").precondition)(run.last.optimizer_state, change)
    np.testing.assert_allclose(flat(found), after - before, rtol=1e-8)


def test_gauss_newton_is_kernel_regression_with_a_falling_damping(train):
    run = train(KERNEL, PROBLEM, pinntk.Training(optimizer="gauss-newton"), None, [0, 2])
    vector, scaled = flat(START), JACOBIAN / np.sqrt(len(X))
    for damping in 1e-4, 1e-4 / 3:
        kernel, r = scaled @ scaled.T, scaled @ vector - np.exp(np.sin(7 * X)) / np.sqrt(len(X))
        vector = vector - scaled.T @ np.linalg.solve(
            kernel + damping * np.trace(kernel) * np.eye(len(X)), r
        )
    np.testing.assert_allclose(flat(run.last.state), vector, rtol=1e-9)


def test_gauss_newton_on_batches_comes_near_the_least_loss_of_all_rows(train):
    settings = pinntk.Training(optimizer="gauss-newton", batch=16)
    end = train(KERNEL, PROBLEM, settings, None, [0, 60]).last
    least = np.linalg.lstsq(JACOBIAN, np.exp(np.sin(7 * X)))[1][0]
    assert np.sum((JACOBIAN @ flat(end.state) - np.exp(np.sin(7 * X))) ** 2) < 10 * least


@pytest.mark.parametrize(
    ("keys", "schedule"),
    [
        ({"schedule": "cosine"}, optax.warmup_cosine_decay_schedule(0, 0.3, 4, 12)),
        (
            {"schedule": "cosine", "decay": 0.1},
            optax.warmup_cosine_decay_schedule(0, 0.3, 4, 12, 0.03),
        ),
        ({"decay": 0.1}, optax.warmup_exponential_decay_schedule(0, 0.3, 4, 8, 0.1)),
    ],
)
def test_schedules_are_those_of_optax(keys, schedule, train):
    run = train(KERNEL, PROBLEM, pinntk.Training(steps=12, warmup=4, **keys), 0.3, [0, 12])
    vector = flat(START)
    for step in range(12):
        vector = vector - float(schedule(step)) * gradient(vector)
    np.testing.assert_allclose(flat(run.last.state), vector, rtol=1e-6)


def test_a_later_stage_starts_afresh_where_the_one_before_ended(train):
    later = [{"optimizer": "adam", "learning_rate": 0.05, "steps": 3}]
    run = train(KERNEL, PROBLEM, pinntk.Training(steps=2, then=later), 0.3, [0, 5])
    vector, adam = flat(START), optax.adam(0.05)
    for _ in range(2):
        vector = vector - 0.3 * gradient(vector)
    memory = adam.init(vector)
    for _ in range(3):
        move, memory = adam.update(gradient(vector), memory)
        vector = vector + np.asarray(move)
    np.testing.assert_allclose(flat(run.last.state), vector, rtol=1e-7)


@pytest.mark.parametrize(("given", "rate"), [(optax.sgd(0.3), None), (optax.sgd, 0.3)])
def test_an_optax_transformation_or_its_maker_is_an_optimiser(given, rate, train):
    run = train(KERNEL, PROBLEM, pinntk.Training(optimizer=given), rate, [0, 1])
    np.testing.assert_allclose(flat(run.last.state), flat(START) - 0.3 * gradient(flat(START)))
