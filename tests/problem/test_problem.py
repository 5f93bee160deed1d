import jax.numpy as jnp
import numpy as np
import pytest

from pinntk import Term
from pinntk.kernels.finite import apply_rows
from pinntk.networks.model import as_model
from pinntk.problem.problem import Problem
from pinntk.problem.terms import linearise, row_weights

DOMAIN = {"x": (0, "2*pi"), "t": (0, 1)}


def fields(point):
    x, t = point
    return jnp.stack([x**2 * (1 + t), jnp.sin(x) + x * t])


def term(domain=DOMAIN, **stated):
    return Problem(domain, {"a": Term(**stated)}, fields=("u", "v")).terms[0]


def test_robin_rows_use_the_outward_normal():
    robin = term(equation="2*u + 3*dn(u) = t", on="boundary", points=6)
    x, t = np.asarray(robin.points).T
    assert sorted(x) == [0] * 3 + [2 * np.pi] * 3
    expected = 2 * x**2 * (1 + t) + 3 * np.sign(x - 1) * 2 * x * (1 + t) - t
    np.testing.assert_allclose(robin.residuals(fields, {}), expected)


def test_normals_are_found_at_a_users_own_points():
    flux = term(equation="dn(v) = 0", points=[[0, 0.5], [2 * np.pi, 0.0]])
    np.testing.assert_allclose(flux.residuals(fields, {}), [-1.5, 1.0])


def test_periodic_rows_are_low_end_minus_high_end():
    ring = term(periodic="x", match=["v", "u_x"], points={"t": 2})
    np.testing.assert_allclose(
        ring.residuals(fields, {}), np.pi * np.array([0, -2, -4, -8]), atol=1e-14
    )


def test_faces_share_points_by_area():
    points = np.asarray(
        term({"x": (0, 3), "y": (0, 1)}, equation="u = 0", on="boundary", points=16).points
    )
    assert [(points[:, a] == end).sum() for a, end in [(0, 0), (0, 3), (1, 0), (1, 1)]] == [
        2,
        2,
        6,
        6,
    ]


def test_grids_include_their_ends():
    points = np.asarray(term(equation="u = 0", points=12, sampling="grid").points)
    np.testing.assert_allclose(np.unique(points[:, 0]), np.linspace(0, 2 * np.pi, 4))
    np.testing.assert_allclose(np.unique(points[:, 1]), [0, 0.5, 1])


def test_only_the_sampling_seed_moves_a_terms_points():
    stated = Term(equation="u = 0", points=10)
    alone = Problem(DOMAIN, {"a": stated}).terms[0].points
    np.testing.assert_array_equal(
        Problem(DOMAIN, {"b": stated, "a": stated}).terms[1].points, alone
    )
    assert not np.allclose(Problem(DOMAIN, {"a": stated}, sampling_seed=1).terms[0].points, alone)


def test_linearised_rows_reproduce_the_residuals_and_their_change():
    stated = {
        "ring": Term(periodic="x", points=2, weight=3),
        "pde": Term(equation=["u_t + u*u_x = nu*v_xx", "v_t = sin(x)*u"], points=3),
    }
    problem = Problem(DOMAIN, stated, fields=("u", "v"), unknowns={"nu": 0.3})

    def model(size):
        return as_model((lambda p, x: p * fields(x), jnp.array(size)), 2, 2)

    def residuals(size, nu=0.3):
        return np.concatenate([t.residuals(model(size), {"nu": nu}) for t in problem.terms])

    rows, targets = linearise(problem.terms, model(1.0), problem.unknowns)
    applied = rows.fold(apply_rows(model(1.0), rows.atoms))
    np.testing.assert_allclose(applied - targets, residuals(1.0), atol=1e-12)
    np.testing.assert_allclose(applied, residuals(1.5) - residuals(0.5), atol=1e-12)
    np.testing.assert_allclose(
        rows.sensitivities[:, 0], residuals(1.0, 1.3) - residuals(1.0), atol=1e-12
    )
    assert row_weights(problem.terms) == pytest.approx([3 / 4] * 4 + [1 / 6] * 6)


def test_test_points_stay_within_an_l_shaped_cloud():
    grid = np.stack(np.meshgrid(*[np.linspace(0, 1, 21)] * 2), axis=-1).reshape(-1, 2)
    stated = {"pde": Term(equation="u = 0", points=grid[grid.min(axis=1) <= 0.5])}
    points = Problem({"x": (0, 1), "y": (0, 1)}, stated).test_points()
    assert points.min(axis=1).max() < 0.56
    assert (points.min(axis=1) < 0.5).sum() == 48**2 * 3 / 4


@pytest.mark.parametrize(
    "ansatz", ["t + x*(1 + t)*net", lambda p, net: p[1] + p[0] * (1 + p[1]) * net]
)
@pytest.mark.parametrize("equation", ["u_xt + v_x = 1", "u*u_xx = v"])
def test_an_ansatz_gives_the_residuals_of_the_constrained_fields(ansatz, equation):
    def constrained(p):
        return fields(p).at[0].set(p[1] + p[0] * (1 + p[1]) * fields(p)[0])

    stated = {"pde": Term(equation=equation, points=4)}
    hard, plain = (
        Problem(DOMAIN, stated, fields=("u", "v"), ansatz=a).terms[0] for a in ({"u": ansatz}, {})
    )
    np.testing.assert_allclose(
        hard.residuals(fields, {}), plain.residuals(constrained, {}), rtol=1e-12
    )
