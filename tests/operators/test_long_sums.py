import jax
import jax.numpy as jnp
import numpy as np
import pytest
import sympy

from pinntk.operators.derivatives import derivatives
from pinntk.operators.indices import from_axes, ordered
from pinntk.operators.long_sums import evaluated


def residual_in(count):
    """A residual with two kinds of long sums, one of them inside a product, and a stray term."""
    slots, slopes = (sympy.symbols(f"{name}:{count}") for name in "ap")
    k = sympy.Symbol("k")
    drift = sum(a * p for a, p in zip(slots, slopes, strict=True))
    expression = sympy.sin(k) * drift + sum(k * p**2 for p in slopes) + slots[0] ** 3
    return lambda a, p, value: evaluated([expression], {slots: a, slopes: p, (k,): value})[0]


@pytest.mark.parametrize("count", [3, 40])
def test_a_sum_has_the_same_value_and_slopes_however_long_it_is(count):
    a, p = np.random.default_rng(0).normal(size=(2, count))
    value, slopes = jax.value_and_grad(residual_in(count), 1)(a, p, np.array([0.7]))
    assert value == pytest.approx(np.sin(0.7) * a @ p + 0.7 * p @ p + a[0] ** 3)
    np.testing.assert_allclose(slopes, np.sin(0.7) * a + 1.4 * p)


def test_a_program_does_not_grow_with_the_number_of_coordinates():
    def operations(count):
        indices = ordered(from_axes([i] * n, count) for i in range(count) for n in (1, 2))

        def residual(x):
            found = derivatives(lambda y: jnp.sin(y @ y), x, indices)
            return residual_in(count)(found[count:], found[:count], jnp.ones(1))

        return len(jax.make_jaxpr(jax.grad(residual))(jnp.ones(count)).eqns)

    assert operations(100) == operations(20)
