"""The thinned Mehler series against the double sum of closed forms that it replaces."""

import jax
import numpy as np
import pytest

from pinntk.kernels.taylor import mehler
from pinntk.kernels.taylor.moments import moments
from pinntk.networks.activations import mixture

VARIANCES = np.array([0, 1e-6, 0.3, 2.5, 40, 1e4])[:, None]
CORRELATIONS = np.array([1, -1, 0.999, 0.5, 1e-5, 0])


def inputs(parts):
    nu = 1 / (VARIANCES + parts.reference) + 0 * CORRELATIONS
    return nu, CORRELATIONS * VARIANCES * nu, nu


@pytest.mark.parametrize(
    ("activation", "wanted"),
    [
        ("tanh", (((1, 0), (1, 0), 0), ((1, 2), (1, 1), 2), ((1, 0), (1, 0), 9))),
        ("swish", (((0, 0), (0, 0), 0), ((0, 0), (0, 0), 1), ((2, 1), (0, 2), 2))),
    ],
)
def test_sums_hold_at_any_variance_and_on_the_diagonal(activation, wanted):
    parts = mixture(activation, np.dtype(float))
    kappa = parts.variances - parts.reference
    orders = [(p + 2 * u + n, r + 2 * v + n) for (p, u), (r, v), n in wanted]

    @jax.jit
    def both(nu, rho, nu_right):
        # Each variance by itself, so that each chooses its own number of terms.
        found = jax.vmap(lambda *row: mehler.sums(parts, wanted, *row))(nu, rho, nu_right)
        a, b = 1 + nu[..., None, None] * kappa[:, None], 1 + nu_right[..., None, None] * kappa
        closed = moments(
            orders, a, b, rho[..., None, None], centred=1 in parts.weights, rough=False
        )
        return found, closed

    found, closed = jax.device_get(both(*inputs(parts)))
    for (f, g, _), order, values in zip(wanted, orders, found, strict=True):
        terms = np.outer(parts.weight(*f), parts.weight(*g)) * closed[order]
        scale = np.abs(terms).sum(axis=(2, 3)).max(axis=1, keepdims=True) + 1e-3
        # Both lose digits in proportion to the variance, since ρ is then close to 1.
        assert np.all(np.abs(values - terms.sum(axis=(2, 3))) < 1e-12 * (1 + VARIANCES) * scale)


def test_gradient_matches_differences():
    parts = mixture("tanh", np.dtype(float))
    start = np.array([[0.3, 0.5], [0.4, 0.0], [0.6, 0.2]])
    direction = np.random.default_rng(0).normal(size=start.shape)

    @jax.jit
    @jax.value_and_grad
    def total(arguments):
        return sum(mehler.sums(parts, (((1, 1), (1, 0), 1), ((1, 0), (1, 1), 0)), *arguments)).sum()

    difference = total(start + 1e-6 * direction)[0] - total(start - 1e-6 * direction)[0]
    assert np.vdot(total(start)[1], direction) == pytest.approx(float(difference) / 2e-6, rel=1e-7)
