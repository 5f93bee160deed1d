"""A prior that cannot meet its rows is relaxed, and its uncertainty is widened to match."""

import jax
import jax.numpy as jnp
import numpy as np

import pinntk
from pinntk.gp.jitter import relax

X = np.linspace(0, 1, 40)
BETWEEN = (X[1:] + X[:-1]) / 2


def values_at(points):
    return pinntk.functionals(lambda u, x: u(x), points)


def relaxed(rows, values, groups, **options):
    prior = pinntk.GaussianProcess(pinntk.SquaredExponential(lengthscale=0.3))
    return relax(prior.condition(rows, values, **options), groups, np.ones(len(rows)))


def test_the_band_covers_a_kink_that_the_kernel_cannot_follow():
    slopes = pinntk.functionals(lambda u, x: jax.grad(u)(x), X)
    rows = pinntk.concatenate([slopes, values_at([0.0, 1.0])])
    values = np.append(np.sign(X - 0.37), [0.37, 0.63])
    process = relaxed(rows, values, [slice(0, 40), slice(40, 42)])
    queries = values_at(BETWEEN)
    mean, variance = process.marginals(queries)
    errors = np.abs(mean - np.abs(BETWEEN - 0.37)) / np.sqrt(variance)
    assert (errors < 2).all()
    assert np.median(errors * process.widening) > 2  # so the plain band would not do
    np.testing.assert_allclose(jnp.diagonal(process.covariance(queries)), variance, rtol=1e-4)


def test_the_widening_is_the_miss_of_rows_that_are_really_left_out():
    y = np.abs(X - 0.37)
    process = relaxed(values_at(X), y, [slice(0, 40)], jitter=1e-8)  # well above round-off
    matrix = np.asarray(process.kernel.matrix(values_at(X))) + np.diag(process.jitter)
    squares = []
    for i in range(len(X)):
        rest = np.delete(np.arange(len(X)), i)
        weights = np.linalg.solve(matrix[np.ix_(rest, rest)], matrix[rest, i])
        squares.append((y[i] - weights @ y[rest]) ** 2 / (matrix[i, i] - weights @ matrix[rest, i]))
    np.testing.assert_allclose(process.widening, np.sqrt(np.mean(squares)), rtol=1e-5)


def test_a_band_is_never_narrowed():
    assert relaxed(values_at(X), np.zeros(len(X)), [slice(0, 40)]).widening == 1
