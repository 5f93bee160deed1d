import jax
import jax.numpy as jnp
import numpy as np
import pytest

import pinntk
from pinntk.operators.derivatives import derivatives
from pinntk.operators.expressions import evaluate
from pinntk.operators.formulas import Scope
from pinntk.problem.space import Space

POINTS = np.random.default_rng(0).uniform(0.1, 0.9, (3, 3))


def table(rows):
    coefficients = np.asarray(rows.atoms.coefficients)
    return {index: coefficients[..., k] for k, index in enumerate(rows.atoms.indices)}


def test_derivatives_of_an_exponential():
    rates, x = np.array([0.5, -2.0, 3.0]), jnp.array([0.1, 0.2, 0.3])
    indices = ((0, 0, 0), (0, 0, 1), (2, 0, 0), (1, 1, 0), (0, 2, 2), (4, 0, 0))
    expected = np.prod(rates ** np.array(indices), axis=1) * np.exp(rates @ x)
    for one_trace in (False, True):
        found = derivatives(lambda y: jnp.exp(rates @ y), x, indices, one_trace=one_trace)
        np.testing.assert_allclose(found, expected, rtol=1e-14)


def fourth_mixed(u, x):
    def u_xx(y):
        direction = jnp.array([1.0, 0.0])
        return jax.jvp(lambda z: jax.grad(u)(z)[0], (y,), (direction,))[1]

    return x[1] * jax.hessian(u_xx)(x)[1, 1]


@pytest.mark.parametrize(
    ("coordinates", "operator", "formula"),
    [
        (
            "x",
            pinntk.schroedinger(lambda x: jnp.where(x > 0.5, -1.0, 0.0), hbar=2.0, mass=4.0),
            "-u_xx/2 + where(x > 0.5, -1, 0)*u",
        ),
        ("xyz", pinntk.diffusion(lambda x: 1 + x[0] * x[2]), "-div((1 + x*z)*grad(u))"),
        ("xyt", pinntk.diffusion(np.array([[2.0, 1.0], [1.0, 3.0]])), "-2*u_xx - 2*u_xy - 3*u_yy"),
        ("txy", pinntk.wave(lambda x: 1 + x[1]), "u_tt/(1 + x)^2 - laplace(u)"),
        ("xy", pinntk.helmholtz(lambda x: 2 + x[1], 3.0), "-laplace(u) - 9/(2 + y)^2*u"),
        ("xy", fourth_mixed, "y*u_xxyy"),
    ],
)
def test_functions_equal_their_formulas(coordinates, operator, formula):
    space = Space(dict.fromkeys(coordinates, (0, 1)))
    points = POINTS[:, : len(coordinates)]
    found, expected = (table(space.rows(stated, points)[0]) for stated in (operator, formula))
    assert found.keys() == expected.keys()
    for index in expected:
        np.testing.assert_allclose(found[index], expected[index], rtol=1e-13)


def test_rows_of_a_system_run_by_equation_then_point():
    rows = pinntk.functionals(lambda u, x: [x[0] * u(x)[1], jax.jacfwd(u)(x)[0, 0]], [2.0, 3.0], 2)
    np.testing.assert_array_equal(rows.atoms.points[:, 0], [2, 3, 2, 3])
    np.testing.assert_array_equal(table(rows)[0,], [[0, 2], [0, 3], [0, 0], [0, 0]])
    np.testing.assert_array_equal(table(rows)[1,], [[0, 0], [0, 0], [1, 0], [1, 0]])


def test_coefficients_can_be_differentiated_under_jit():
    def total(omega):
        return pinntk.functionals(
            pinntk.helmholtz(2.0, omega), POINTS[:, 0]
        ).atoms.coefficients.sum()

    assert jax.jit(jax.grad(total))(3.0) == pytest.approx(-3 * 2 * 3.0 / 4)


@pytest.mark.parametrize(
    ("operator", "message"),
    [
        (lambda u, x: u(x) ** 2, "not linear"),
        (lambda u, x: jnp.maximum(u(x), 0), "not linear"),
        (lambda u, x: u(x) - u(x + 0.1), "at x only"),
        (lambda u, x: 1j * u(x), "complex"),
        (lambda u, x: u(x) / x[0], r"not finite.*x\[0\] = 0"),
    ],
)
def test_functions_that_are_no_linear_operator_are_refused(operator, message):
    with pytest.raises(pinntk.InputError, match=message):
        pinntk.functionals(operator, [0.0, 0.5])


@pytest.mark.parametrize("formula", ["exp(2020.5 - x)", "-diff(exp((2020.5 - x)/2)^2, x)"])
def test_an_exponential_far_from_the_origin_keeps_its_value(formula):
    scope = Scope(["x"])
    value = evaluate(scope.scalar(formula), {scope.coordinates["x"]: 2021.0})
    assert value == pytest.approx(np.exp(-0.5))
