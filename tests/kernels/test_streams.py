"""The derivatives that a built-in network carries itself, against nested `jvp` of its values."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from pinntk.networks.description import Network
from pinntk.networks.model import as_model
from pinntk.operators import indices as multi
from pinntk.operators.pointwise import Pointwise, affine
from pinntk.problem import terms

INDICES = multi.ordered([(0, 0, 0), (1, 0, 0), (0, 0, 1), (2, 0, 0), (1, 1, 0), (0, 2, 0)])


def product_rule(data, values, unknowns):
    return (data * values).sum(axis=2).prod(axis=1)


@pytest.mark.parametrize(
    ("settings", "linear"),
    [
        ({"architecture": "modified", "fourier_scales": 1, "fourier_features": 2}, True),
        ({"architecture": "residual", "activation": "gelu", "depth": 2}, False),
        ({"architecture": "piratenet", "alpha": 0.3, "factorized": True}, True),
    ],
    ids=["modified-linear", "residual-nonlinear", "piratenet-factorized"],
)
def test_residuals_match_those_of_a_black_box(settings, linear):
    model = as_model(Network(**{"depth": 1, "width": 4} | settings), 3, 2)
    random = np.random.default_rng(0)
    data = random.normal(size=(5, 1, 2, len(INDICES)))
    rule = affine(data, data[:, :, 0, 0], INDICES)
    rule = rule if linear else Pointwise(data, product_rule, INDICES, 2, 1)
    term = terms.LossTerm(random.normal(size=(5, 3)), rule, 1.0, "pde")
    both = jax.jit(lambda u: (term.residuals(u, {}), term.residuals(lambda x: u(x), {})))
    np.testing.assert_allclose(*both(model), rtol=1e-12)


def test_a_large_term_goes_in_chunks_with_the_same_gradient(monkeypatch):
    x = np.linspace(0, 1, 7)[:, None]
    rule = affine((1 + x)[:, :, None, None], x, ((1,),))
    term = terms.LossTerm(x, rule, 1.0, "pde")
    monkeypatch.setattr(terms, "_POINTS_AT_ONCE", 3)

    def loss(rate):
        return (term.residuals(lambda y: jnp.sin(rate * y), {}) * np.arange(7)).sum()

    value, slope = jax.jit(jax.value_and_grad(loss))(2.0)
    x, weights = x[:, 0], np.arange(7)
    assert float(value) == pytest.approx(weights @ ((1 + x) * 2 * np.cos(2 * x) + x))
    assert float(slope) == pytest.approx(
        weights @ ((1 + x) * (np.cos(2 * x) - 2 * x * np.sin(2 * x)))
    )
