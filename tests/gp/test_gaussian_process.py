import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize
import scipy.stats

from pinntk.errors import InputError
from pinntk.gp import gaussian_process
from pinntk.gp.gaussian_process import GaussianProcess
from pinntk.gp.hyperparameters import fit, hyperparameters
from pinntk.kernels.classical import SquaredExponential
from pinntk.kernels.scaled import Scaled
from pinntk.operators.functionals import Atoms, single_point

KERNEL = SquaredExponential(1.5, 0.4)
X = np.linspace(0, 2, 8)
SLOPES = np.arange(8) % 2  # every other row observes u′
Y = np.where(SLOPES, 3 * np.cos(3 * X), np.sin(3 * X))
NOISE = np.linspace(0.05, 0.2, 8)
QUERY = X[::-1] * 0.9 + 0.03


def rows(points, slopes=SLOPES, factor=1.0):
    coefficients = (np.eye(2)[slopes] * np.reshape(factor, (-1, 1)))[:, None]
    return single_point(
        Atoms(jnp.asarray(points)[:, None], jnp.asarray(coefficients), ((0,), (1,)))
    )


def by_hand(x, y, variance=1.5, scale=0.4):
    z = (x[:, None] - y) / scale
    factors = [[1 + 0 * z, z / scale], [-z / scale, (1 - z**2) / scale**2]]
    chosen = np.array(factors)[SLOPES[:, None], SLOPES, *np.indices(z.shape)]
    return variance * np.exp(-(z**2) / 2) * chosen


def prior_mean(x):
    return np.where(SLOPES, 2 * x, x**2)


@pytest.fixture(scope="module")
def posterior():
    return GaussianProcess(KERNEL, lambda x: x[0] ** 2).condition(rows(X), Y, NOISE)


def test_the_posterior_matches_the_textbook_formulas(posterior):
    matrix, cross = by_hand(X, X) + np.diag(NOISE**2), by_hand(QUERY, X)
    mean = prior_mean(QUERY) + cross @ np.linalg.solve(matrix, Y - prior_mean(X))
    covariance = by_hand(QUERY, QUERY) - cross @ np.linalg.solve(matrix, cross.T)
    likelihood = scipy.stats.multivariate_normal(prior_mean(X), matrix).logpdf(Y)
    assert posterior.jitter == 0
    np.testing.assert_allclose(posterior.mean(rows(QUERY)), mean, atol=1e-12)
    np.testing.assert_allclose(posterior.covariance(rows(QUERY)), covariance, atol=1e-12)
    np.testing.assert_allclose(posterior.variance(rows(QUERY)), np.diag(covariance), atol=1e-12)
    np.testing.assert_allclose(posterior.log_marginal_likelihood(), likelihood, rtol=1e-12)
    np.testing.assert_allclose(posterior.residuals(), posterior.mean(rows(X)) - Y, atol=1e-12)


def test_samples_have_the_mean_and_the_covariance(posterior):
    count, query = 20_000, rows(QUERY)
    factor = np.linalg.cholesky(posterior.covariance(query))
    white = np.linalg.solve(factor, (posterior.samples(query, count) - posterior.mean(query)).T)
    np.testing.assert_allclose(white.mean(axis=1), 0, atol=5 / count**0.5)
    np.testing.assert_allclose(np.cov(white), np.eye(8), atol=5 * (2 / count) ** 0.5)


def test_in_two_steps_and_in_blocks(posterior, monkeypatch):
    expected = posterior.marginals(rows(QUERY))
    process = GaussianProcess(KERNEL, posterior.prior_mean)
    for half in np.split(np.arange(8), 2):
        process = process.condition(rows(X).take(half), Y[half], NOISE[half])
    monkeypatch.setattr(gaussian_process, "_BLOCK_ENTRIES", 32)
    np.testing.assert_allclose(process.marginals(rows(QUERY)), expected, atol=1e-12)


def test_repeated_and_vanishing_rows_get_a_reported_jitter():
    points, factor = np.array([0, 0.5, 0, 1, 0, 1.5, 2, 2.5]), np.array([1, 1, 1, 1, 1, 0, 1, 1])
    values = factor * np.where(SLOPES, np.cos(points), 1 + np.sin(points))
    data = rows(points, factor=factor)
    process = GaussianProcess(KERNEL).condition(data, values)
    assert 0 < process.jitter < 1e-12
    np.testing.assert_allclose(process.mean(data), values, atol=1e-10)


def likelihood(logs):
    matrix = by_hand(X, X, *np.exp(logs)) + np.diag(NOISE**2)
    return scipy.stats.multivariate_normal(prior_mean(X), matrix).logpdf(Y)


def test_the_fit_finds_scipys_optimum(posterior):
    best = scipy.optimize.minimize(lambda logs: -likelihood(logs), np.log([1.5, 0.4]), tol=1e-9)
    fitted = fit(posterior)
    found = hyperparameters(fitted.posterior.kernel)
    np.testing.assert_allclose([found["variance"], found["lengthscale"]], np.exp(best.x), rtol=1e-5)
    assert len(fitted.history) == 501
    assert fitted.history[0] == pytest.approx(likelihood(np.log([1.5, 0.4])))


def test_any_other_kernel_has_its_variance_fitted():
    fitted = fit(GaussianProcess(Scaled(KERNEL)).condition(rows(X), Y)).posterior
    closed_form = Y @ np.linalg.solve(by_hand(X, X), Y) / len(Y)
    assert hyperparameters(fitted.kernel) == {"variance": pytest.approx(closed_form, rel=1e-5)}


def test_a_kernel_function_under_jit_and_grad():
    def objective(log):
        def k(x, y):
            return 1.5 * jnp.exp(-jnp.sum((x - y) ** 2) / (2 * 0.4**2))

        process = GaussianProcess(Scaled(GaussianProcess(k).kernel, jnp.exp(log)), lambda x: x**2)
        return process.condition(rows(X), Y, NOISE).log_marginal_likelihood()

    step, start = np.array([1e-5, 0]), np.log([1.5, 0.4])
    slope = (likelihood(start + step) - likelihood(start - step)) / 2e-5
    assert jax.jit(jax.grad(objective))(0.0) == pytest.approx(slope, rel=1e-7)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((Y[:3],), "values: expected"), ((Y * np.nan,), "finite"), ((Y, -1.0), "negative")],
)
def test_bad_observations_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        GaussianProcess(KERNEL).condition(rows(X), *arguments)


def test_an_indefinite_kernel_is_refused_not_jittered():
    with pytest.raises(InputError, match="indefinite beyond round-off"):
        gaussian_process.factorise(jnp.array([[1.0, 2.0], [2.0, 1.0]]))
