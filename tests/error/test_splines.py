"""The spline solver against manufactured solutions, and its least squares against LAPACK's."""

import numpy as np
import pytest
import scipy.sparse

from pinntk.error.splines.assembly import CollocatedTerm
from pinntk.error.splines.least_squares import LeastSquares
from pinntk.error.splines.solve import Iterate, gauss_newton
from pinntk.error.splines.space import SplineSpace
from pinntk.operators.indices import from_axes
from pinntk.operators.pointwise import Pointwise, affine_rule


def exact(points):
    return np.sin(3 * points + 1).prod(axis=1)


def collocated(space, quadrature, indices, right_side):
    """The term that sets the sum of these derivatives to `right_side`."""
    points, volumes = quadrature
    data = np.ones((len(points), 1, 1, len(indices))), -right_side(points)[:, None]
    return CollocatedTerm("", space, points, volumes, Pointwise(data, affine_rule, indices, 1, 1))


def poisson_error(dimension, degree, cells):
    """The largest error of the splines for Δu = −9 · dimension · u, with u given on the walls."""
    space = SplineSpace((np.linspace(0, 1, cells + 1),) * dimension, degree, fields=1)
    value = (from_axes([], dimension),)
    laplacian = tuple(from_axes([axis, axis], dimension) for axis in range(dimension))
    terms = [
        collocated(space, space.quadrature({}), laplacian, lambda x: -9 * dimension * exact(x))
    ]
    for axis in range(dimension):
        terms += [collocated(space, space.quadrature({axis: end}), value, exact) for end in (0, 1)]
    weights = gauss_newton(terms, Iterate(np.zeros(space.size), {}), 1).state.weights
    points = np.random.default_rng(0).uniform(size=(2000, dimension))
    return np.abs(space.at(points, value).values(weights, value).ravel() - exact(points)).max()


@pytest.mark.parametrize(("dimension", "degree"), [(1, 4), (1, 5), (2, 4), (2, 5)])
def test_the_splines_converge_at_their_order(dimension, degree):
    """At the degrees p in use, it lies between that of u_xx, p − 1, and about the best, p + 1."""
    cells = np.array([4, 8, 16])
    errors = [poisson_error(dimension, degree, count) for count in cells]
    order = -np.polyfit(np.log(cells), np.log(errors), 1)[0]
    assert degree - 1 < order < degree + 1.5


def banded(columns, random):
    """A sparse matrix with three rows for each column, and five neighbouring entries in each."""
    blocks = [
        scipy.sparse.diags_array(
            [random.normal(size=columns - abs(k)) for k in range(-2, 3)], offsets=range(-2, 3)
        )
        for _ in range(3)
    ]
    return scipy.sparse.vstack(blocks, format="csr")


@pytest.mark.parametrize("dense_columns", [0, 2])
@pytest.mark.parametrize("columns", [30, 610], ids=["by QR", "by banded Cholesky"])
def test_least_squares_agrees_with_lstsq(columns, dense_columns):
    random = np.random.default_rng(0)
    sparse = banded(columns, random)
    dense, sides = (random.normal(size=(3 * columns, count)) for count in (dense_columns, 3))
    whole = np.hstack([sparse.toarray(), dense])
    solver = LeastSquares(sparse, dense)
    found = solver.solve(sides)
    np.testing.assert_allclose(found, np.linalg.lstsq(whole, sides)[0], atol=1e-10)
    np.testing.assert_allclose(solver.times(found), whole @ found, atol=1e-12)


@pytest.mark.parametrize("columns", [30, 610], ids=["by QR", "by banded Cholesky"])
def test_a_column_that_no_row_uses_gets_zero(columns):
    random = np.random.default_rng(0)
    sparse = banded(columns, random) @ scipy.sparse.diags_array(np.sign(np.arange(columns) * 1.0))
    found = LeastSquares(sparse, np.zeros((3 * columns, 1))).solve(np.ones((3 * columns, 1)))
    assert found[[0, -1], 0] == pytest.approx(0, abs=1e-12) and found[1:-1].all()
