"""Classical kernels against symbolic derivatives, and the probe of black boxes."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import sympy

from pinntk.errors import InputError, NoKernelError
from pinntk.kernels import classical
from pinntk.operators import indices as multi
from pinntk.operators.functionals import Atoms, single_point

MATERN = {1: [1, 1], 2: [1, 1, 1 / 3], 3: [1, 1, 2 / 5, 1 / 15], 4: [1, 1, 3 / 7, 2 / 21, 1 / 105]}


def textbook_matern(p, root):
    def kernel(x, y):
        s = math.sqrt(2 * p + 1) * root(((x - y) ** 2).sum())
        return sum(c * s**n for n, c in enumerate(MATERN[p])) * jnp.exp(-s)

    return kernel


def safe_root(square):
    return jnp.where(square > 0, jnp.sqrt(jnp.where(square > 0, square, 1)), 0)


@pytest.mark.parametrize("p", MATERN)
def test_matern_derivatives_at_and_near_zero_distance(p):
    """In one dimension k = f(x − y) for x ≥ y, and its one-sided derivatives are the true ones."""
    r = sympy.Symbol("r")
    s = sympy.sqrt(2 * p + 1) * r / sympy.Rational(7, 10)
    f = 2 * sum(sympy.nsimplify(c) * s**n for n, c in enumerate(MATERN[p])) * sympy.exp(-s)
    distances = [0.0, 1e-17, 1e-9, 0.3]
    expected = [(-1) ** p * float(f.diff(r, 2 * p).evalf(30, subs={r: d})) for d in distances]

    def rows(x):
        return single_point(Atoms(jnp.array(x)[:, None], jnp.ones((len(x), 1, 1)), ((p,),)))

    kernel = classical.Matern(2.0, 0.7, p + 0.5)
    matrix = kernel.matrix(rows(distances), rows([0.0] * 4))
    np.testing.assert_allclose(matrix[:, 0], expected, rtol=1e-10)
    beyond = single_point(Atoms(jnp.zeros((1, 1)), jnp.ones((1, 1, 1)), ((p + 1,),)))
    with pytest.raises(NoKernelError, match=r"squared exponential would be covered"):
        kernel.matrix(beyond)


def test_sums_and_products_match_symbolic_derivatives(random_rows, error):
    x, y = sympy.symbols("x:2"), sympy.symbols("y:2")
    d = [a - b for a, b in zip(x, y, strict=True)]
    exponential = 2 * sympy.exp(-((d[0] / 0.5) ** 2 + (d[1] / 1.5) ** 2) / 2)
    periodic = sympy.exp(-2 * sum(sympy.sin(sympy.pi * e / 1.7) ** 2 for e in d) / 0.8**2)
    polynomial = (0.3 + (x[0] * y[0] + x[1] * y[1]) / 4) ** 3
    formula = exponential * polynomial + 3 * periodic + 0.5
    kernel = (
        classical.SquaredExponential(2.0, np.array([0.5, 1.5]))
        * classical.Polynomial(1.0, 2.0, 0.3, degree=3)
        + 3 * classical.Periodic(1.0, 0.8, 1.7)
        + 0.5
    )
    rows = random_rows([(0, 0), (0, 1), (1, 1)], fields=2)
    points, coefficients = np.asarray(rows.atoms.points), np.asarray(rows.atoms.coefficients)
    expected = 0
    for i, a in enumerate(rows.atoms.indices):
        for j, b in enumerate(rows.atoms.indices):
            derivative = formula.diff(*zip(x + y, a + b, strict=True))
            values = sympy.lambdify(x + y, derivative)(*points.T[:, :, None], *points.T[:, None])
            expected += values * (coefficients[:, :, i] @ coefficients[:, :, j].T)
    assert error(kernel.matrix(rows), expected) < 1e-13


def test_random_fourier_features_have_low_rank_and_tend_to_the_limit(random_rows, error):
    rows = random_rows(multi.up_to(1, 2), rows=12)
    assert np.linalg.matrix_rank(classical.RandomFourier(features=3).matrix(rows)) == 6
    limit = classical.SquaredExponential(2.0, 0.7).matrix(rows)
    assert error(classical.RandomFourier(2.0, 0.7, features=40_000).matrix(rows), limit) < 0.03


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: jnp.exp(-((x - y) ** 2).sum() / 2),
        lambda x, y: jnp.exp(-((x - y) ** 2).sum() / 1e-6),
        lambda x, y: jnp.exp(-((x - y) ** 2).sum() / 1e4),
        lambda x, y: 1 / (1 + ((x - y) ** 2).sum()),
        lambda x, y: x @ y,
        lambda x, y: (x @ y) ** 3,
        classical.Matern(nu=2.5).__call__,
    ],
    ids=["gaussian", "narrow", "broad", "rational", "linear", "cubic", "matern-5/2"],
)
def test_probe_passes_smooth_black_boxes(function, random_rows):
    found = classical.Function(function).smoothness(random_rows(multi.up_to(2, 2)).atoms)
    assert (found.order, found.proven) == (2, False)


@pytest.mark.parametrize(
    ("function", "order"),
    [
        (textbook_matern(2, jnp.sqrt), 1),
        (textbook_matern(2, safe_root), 1),
        (textbook_matern(2, lambda square: jnp.sqrt(square + 1e-12)), 2),
        (textbook_matern(1, lambda square: jnp.sqrt(square + 1e-12)), 2),
        (classical.Matern(nu=1.5).__call__, 2),
        (lambda x, y: jnp.minimum(x + 2, y + 2).prod(), 1),
    ],
    ids=["sqrt", "where", "epsilon", "epsilon-3/2", "matern-3/2", "brownian"],
)
def test_probe_refuses_wrong_diagonals(function, order, random_rows):
    kernel, rows = classical.Function(function), random_rows(multi.up_to(order, 2))
    with pytest.raises(NoKernelError, match="numerical probe"):
        kernel.matrix(rows)
    with pytest.raises(NoKernelError, match="numerical probe"):
        jax.jit(kernel.matrix)(rows)


def test_entries_that_are_not_finite_name_their_point(random_rows):
    kernel = classical.Function(lambda x, y: 1 / (x * y))
    for compute in (kernel.matrix, kernel.diagonal):
        with pytest.raises(NoKernelError, match=r"not finite in row 0, at the point \(0\)"):
            compute(random_rows([(0,)]))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: classical.Matern(nu=2.0), "nu must be"),
        (lambda: classical.SquaredExponential(lengthscale=np.ones(3)), "one for each coordinate"),
        (lambda: -1 * classical.SquaredExponential(), "positive number"),
        (lambda: classical.Function(lambda x, y: x * y), "one real number"),
    ],
)
def test_unusable_kernels(make, message, random_rows):
    with pytest.raises(InputError, match=message):
        make().matrix(random_rows([(0, 0)]))
