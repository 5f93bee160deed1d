import itertools

import jax.numpy as jnp
import numpy as np
import pytest

from pinntk.errors import InputError
from pinntk.operators import named
from pinntk.operators.functions import functionals
from pinntk.operators.indices import from_axes


def table(rows):
    """Coefficients by multi-index, each as [row, field]."""
    coefficients = np.asarray(rows.atoms.coefficients)
    return {index: coefficients[:, :, k] for k, index in enumerate(rows.atoms.indices)}


def test_bessel():
    x = np.array([0.0, 0.7, 3.0])
    found = table(functionals(named.bessel(2), x))
    expected = {(0,): x**2 - 4, (1,): x, (2,): x**2}
    assert found.keys() == expected.keys()
    for index, values in expected.items():
        np.testing.assert_allclose(found[index][:, 0], values, atol=1e-14)


def lame(lam, mu, d):
    one = np.eye(d)
    shear = np.einsum("ik,jl->ijkl", one, one)
    return lam * np.einsum("ij,kl->ijkl", one, one) + mu * (shear + shear.swapaxes(2, 3))


@pytest.mark.parametrize("d", [2, 3])
@pytest.mark.parametrize("isotropic", [True, False])
def test_elasticity_is_the_product_rule_on_the_stiffness(d, isotropic):
    """With C = C⁰ + Σ_m x_m Cᵐ, row i is −Σ (Cʲ_ijkl ∂_l u_k + C_ijkl ∂_j ∂_l u_k)."""
    random = np.random.default_rng(d)
    point = random.random(d)
    if isotropic:
        lam, mu = random.uniform(1, 2, (2, d + 1))
        parts = np.array([lame(a, b, d) for a, b in zip(lam, mu, strict=True)])
        operator = named.elasticity(lambda x: lam[0] + lam[1:] @ x, lambda x: mu[0] + mu[1:] @ x)
    else:
        parts = random.standard_normal((d + 1, d, d, d, d))
        parts += parts.swapaxes(3, 4)
        operator = named.elasticity(stiffness=lambda x: parts[0] + jnp.tensordot(x, parts[1:], 1))
    stiffness = parts[0] + np.tensordot(point, parts[1:], 1)
    expected = {}
    for j, m in itertools.product(range(d), repeat=2):
        for axes, tensor in (([m], parts[1 + j]), ([j, m], stiffness)):
            index = from_axes(axes, d)
            expected[index] = expected.get(index, 0) - tensor[:, j, :, m]
    found = table(functionals(operator, point[None], fields=d))
    assert found.keys() == expected.keys()
    for index, values in expected.items():
        np.testing.assert_allclose(found[index], values, atol=1e-13)


def test_misuse_is_refused():
    with pytest.raises(InputError, match="either lam and mu, or stiffness"):
        named.elasticity(1.0)
    with pytest.raises(InputError, match="needs 2 fields"):
        functionals(named.elasticity(1.0, 1.0), np.ones((1, 2)))
    with pytest.raises(InputError, match="one coordinate"):
        functionals(named.bessel(), np.ones((1, 2)))
