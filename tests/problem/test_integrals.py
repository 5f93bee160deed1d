"""Integrals and weak forms, against closed forms."""

import math

import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special

import pinntk
from pinntk.problem.problem import Problem

LINE, SQUARE = {"x": [0, 1]}, {"x": [-1, 1], "y": [-1, 1]}
DISC = {"disc": {"ball": {"x": 0.1, "y": 0}, "radius": 0.5}}


def problem(term, domain=LINE, **tables):
    term = {"points": 5} | (term if isinstance(term, dict) else {"equation": term})
    return Problem.of(pinntk.load_study({"domain": domain, "terms": {"it": term}} | tables))


def residuals(found, formula):
    (term,) = found.terms
    return np.asarray(term.points), np.asarray(term.residuals(found.state({"u": formula}), {}))


@pytest.mark.parametrize(
    ("equation", "expected"),
    [
        ("integral(u^2) = 0", lambda x: (math.e**2 - 1) / 2),
        ("integral(u_x, x, 0, x) = 0", lambda x: np.exp(x) - 1),
        ("integral(u, x, x, x^2) = 0", lambda x: np.exp(x**2) - np.exp(x)),
        ("integral(exp(outer(x)*x)*u) = 0", lambda x: np.expm1(1 + x) / (1 + x)),
        ("u*sin(integral(u^2, x, 0, x)) = 0", lambda x: np.exp(x) * np.sin(np.expm1(2 * x) / 2)),
        ("integral(where(x < 0.3, u, 0)) = x", lambda x: math.expm1(0.3) - x),
        ("integral(abs(x - outer(x))*u) = 0", lambda x: 2 * np.exp(x) - 1 - x - math.e * x),
        (
            "integral(u/sqrt(outer(x) - x), x, 0, x) = 0",
            lambda x: np.sqrt(np.pi) * np.exp(x) * scipy.special.erf(np.sqrt(x)),
        ),
    ],
)
def test_an_integral_has_its_closed_form(equation, expected):
    points, found = residuals(problem(equation), "exp(x)")
    assert found == pytest.approx(expected(points[:, 0]), rel=1e-9)


@pytest.mark.parametrize(
    ("region", "integrand", "expected"),
    [
        ("disc", "u", math.pi / 4),
        ("domain - disc", "u", 4 - math.pi / 4),
        ("disc", "u*x", 0.1 * math.pi / 4),
        (None, "where(disc, 3, 1)*u", 4 + math.pi / 2),
    ],
)
def test_an_integral_follows_a_curved_wall(region, integrand, expected):
    found = problem(f"integral({integrand}) = 0", SQUARE, shapes=DISC, region=region)
    assert residuals(found, "1")[1] == pytest.approx([expected], rel=1e-5)


def test_a_conserved_quantity_has_a_row_for_each_time():
    points, found = residuals(problem("integral(u) = 1", LINE | {"t": [0, 2]}), "x*t")
    assert len(found) == 5 and found == pytest.approx(points[:, 1] / 2 - 1)


def test_nodes_that_all_rows_share_are_kept_once():
    (few,), (many,) = (
        problem({"equation": "u = integral(sin(x*outer(x))*u)", "points": n}).terms for n in (5, 50)
    )
    assert many.linearise()[0].extra == few.linearise()[0].extra == 64


def test_nonlinear_rows_are_the_slopes_of_the_residuals():
    found = problem("u_x = c*u*integral(c*u^3, x, 0, x)", unknowns={"c": 0.7})
    (term,), step = found.terms, 1e-6

    def at(shift, c):
        u = found.state({"u": f"cos(x) + {shift}*x^2"})
        return np.asarray(term.residuals(u, {"c": jnp.array(c)}))

    rows, _ = term.linearise(found.state({"u": "cos(x)"}), found.unknowns)
    x = rows.atoms.points[:, 0]
    applied = rows.fold((rows.atoms.coefficients[:, 0] * jnp.stack([x**2, 2 * x], 1)).sum(1))
    assert np.asarray(applied) == pytest.approx(
        (at(step, 0.7) - at(-step, 0.7)) / (2 * step), rel=1e-6
    )
    in_c = (at(0, 0.7 + step) - at(0, 0.7 - step)) / (2 * step)
    assert np.asarray(rows.sensitivities)[:, 0] == pytest.approx(in_c, rel=1e-6)


def weak(equation, domain=LINE, **tables):
    return problem({"equation": equation, "form": "weak", "points": 32}, domain, **tables)


def test_a_weak_row_is_in_proportion_to_a_mean_of_the_strong_residual():
    found = weak("-laplace(u) = 1", SQUARE)
    of_one = -residuals(found, "0")[1]
    assert of_one.min() > 0 and residuals(found, "x^2 + x*y")[1] == pytest.approx(-3 * of_one)


def test_a_weak_form_sees_a_jump_of_the_flux():
    found = weak("-diff(where(x < 0.4, 1, 10)*u_x, x) = 0")
    assert np.abs(residuals(found, "where(x < 0.4, 10*x, 3.6 + x)")[1]).max() < 1e-8
    points, smooth = residuals(found, "x")
    assert smooth.min() < -1 and np.abs(smooth[np.abs(points[:, 0] - 0.4) > 0.13]).max() < 1e-9


def test_a_weak_form_follows_a_curved_interface():
    found = weak("div(where(disc, 3, 1)*grad(u)) = 0", SQUARE, shapes=DISC)
    solution = "(x - 0.1)*where(disc, 0.5, 1 - 0.125/((x - 0.1)^2 + y^2))"
    finer = found.with_finer_quadrature()
    wrong, coarse, fine = (
        np.abs(residuals(one, formula)[1]).max()
        for one, formula in ((found, "x"), (found, solution), (finer, solution))
    )
    assert fine < coarse < 0.02 * wrong


@pytest.mark.parametrize(
    ("term", "words"),
    [
        ("integral(u, x, 0, 2*x) = 1", "where there is no field"),
        ("integral(u, x, 0, u) = 1", "may depend on the coordinates only"),
        ("integral(integral(u, x, 0, x)) = 1", "cannot stand within another"),
        ("integral(outer(u)*u) = 1", "takes coordinates"),
        ("u = outer(x)", "belongs in an integral"),
        ("integral(u, 2) = 1", "x is a coordinate"),
        ({"equation": "u = 1", "nodes": 8}, "has no integral"),
        ({"equation": "x*u_xx = 1", "form": "weak"}, "outside any divergence"),
        ({"equation": "u = 1", "form": "weak"}, "has no divergence"),
    ],
)
def test_what_has_no_meaning_is_refused(term, words):
    with pytest.raises(pinntk.InputError, match=f"terms.it.*{words}"):
        problem(term)
