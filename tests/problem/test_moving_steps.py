"""Steps and kinks whose place is an unknown."""

import pytest

import pinntk
from pinntk.problem.problem import Problem


def problem(equation, domain=(0, 1), **more):
    terms = {"pde": {"equation": equation, "points": 8, **more}}
    study = {"domain": {"x": list(domain)}, "unknowns": {"c": sum(domain) / 2}, "terms": terms}
    return Problem.of(pinntk.load_study(study))


@pytest.mark.parametrize(
    ("equation", "more"),
    [
        ("-u_xx = where(x < c, 1, 0)", {}),
        ("-u_xx = where(x < c, c, 0)", {"domain": (2000, 2020)}),
        ("-u_xx = heaviside(u - c)", {}),
        ("integral(where(x < c, u, 0)) = 1", {}),
        ("div(where(x < c, 1, 10)*grad(u)) = 0", {"form": "weak"}),
    ],
)
def test_a_step_that_an_unknown_places_is_refused(equation, more):
    with pytest.raises(pinntk.InputError, match=r"terms\.pde\.equation: the unknown c places"):
        problem(equation, **more)


@pytest.mark.parametrize(
    "source",
    ["max(x - c, 0)", "where(x < c, c - x, 0)", "where(x < 0.5, c, 0)", "where(c > 0, log(c), 0)"],
)
def test_a_kink_may_move_and_a_fixed_step_may_have_an_unknown_height(source):
    assert list(problem(f"-u_xx = {source}").unknowns) == ["c"]
