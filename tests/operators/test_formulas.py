import math

import numpy as np
import pytest

from pinntk import InputError
from pinntk.operators.formulas import Scope
from pinntk.operators.pointwise import from_expressions, tabulate


def scope(coordinates="x", fields=("u",), exact=None, **definitions):
    made = Scope(list(coordinates), fields, definitions, exact=exact)
    made.box = dict.fromkeys(made.coordinates.values(), (0.0, 1.0))
    return made


def value(formula, *point, coordinates="x", **definitions):
    s = scope(coordinates, **definitions)
    return tabulate(s, [s.scalar(formula)], np.array([point or (0.3,)]))[0, 0]


def coefficients(s, equation, point):
    rule = from_expressions(s, s.residuals(equation), np.array([point]))
    return dict(zip(rule.indices, np.asarray(rule.data[0])[0, 0, 0], strict=True))


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("-2^2", -4),
        ("2^3^2", 512),
        ("2**-1", 0.5),
        ("1/2*x", 0.15),
        ("1 - 2 - 3", -4),
        ("(x - 1)^3", -0.343),
        ("x > 0.2 & x < 0.4", 1),
        ("x > 0.5 | x < 0.1", 0),
        ("0.4 < x < 0.6", 0),
        ("0.2 < x <= 0.3", 1),
        ("~(x < 0.3)", 1),
        ("where(x > 1, log(-x), 7)", 7),
        ("max(x, 0.1, 0.2) + min(x, 1) + abs(-x)", 0.9),
        ("mod(floor(10*x + 0.5), 2)", 1),
        ("diff(sin(2*x), x, 3)", -8 * math.cos(0.6)),
        ("diff(besselj(0, x), x) + besselj(1, x)", 0),
        ("−π × x²", -math.pi * 0.09),
        ("2·𝜋∗𝑠𝑖𝑛(𝑥) — 10⁻³", 2 * math.pi * math.sin(0.3) - 0.001),
    ],
)
def test_values(formula, expected):
    assert value(formula) == pytest.approx(expected, rel=1e-14, abs=1e-16)


def test_users_names_win():
    names = {"beta": 2, "gamma": 3, "lambda": 5, "E": 7, "I": 11, "N": 13, "e": 17, "u_x": 19}
    assert value("*".join(names), **names) == math.prod(names.values())


def test_product_rule_and_vector_calculus_skip_time():
    s = scope("xyt", kappa="1 + x^2 + x*y + t")
    found = coefficients(s, "u_t - div(kappa*grad(u)) + u_xyt = 0", [0.2, 0.5, 0.1])
    expected = {(0, 0, 1): 1, (1, 0, 0): -0.9, (0, 1, 0): -0.2, (1, 1, 1): 1}
    assert found == pytest.approx(expected | {(2, 0, 0): -1.24, (0, 2, 0): -1.24})


def test_long_coordinate_names():
    s = scope(["x1", "x10"])
    assert coefficients(s, "u_x10x1x10 = 0", [0.1, 0.2]) == {(1, 2): 1}


def test_exact_applies_the_expression_to_the_solution():
    s = scope(exact={"u": "sin(3*x)"})
    found = tabulate(s, [s.scalar("exact(-u_xx + u^2)")], np.array([[0.2]]))
    assert found[0, 0] == pytest.approx(9 * math.sin(0.6) + math.sin(0.6) ** 2)


@pytest.mark.parametrize(
    ("coordinates", "kappa"),
    [
        ("x", "where(x < 0.5, 1, 10)"),
        ("x", "1 + (x > 0.5)"),
        ("x", "2 + sign(x - 0.3)"),
        ("x", "1 + mod(floor(10*x), 2)"),
        ("x", "where(0.5 < x < 0.50001, 1.000001, 1)"),
        ("x", "diff(abs(x - 0.5), x)"),
        ("xy", "where((x - 0.4)^2 + (y - 0.6)^2 < 1e-6, 5, 1)"),
        ("xyz", "where(0.4 < x < 0.401 & 0.4 < y < 0.401 & 0.4 < z < 0.401, 5, 1)"),
    ],
)
def test_a_jump_under_a_derivative_is_refused(coordinates, kappa):
    with pytest.raises(InputError, match=r"discontinuous.*flux form"):
        scope(coordinates, kappa=kappa).residuals("div(kappa*grad(u)) = 0")


@pytest.mark.parametrize(
    ("kappa", "slope"),
    [
        ("1 + abs(x - 0.5)", -1),
        ("where(x < 0.5, x^2, x - 0.25)", 0.4),
        ("where(y < 0.5, 2, 3) * x", 2),
        ("where(x < 2, x, 0)", 1),
        ("diff(abs(x - 0.5)^3, x)", 1.8),
    ],
)
def test_kinks_and_steps_elsewhere_are_differentiated(kappa, slope):
    found = coefficients(scope("xy", kappa=kappa), "diff(kappa*u, x) = 0", [0.2, 0.1])
    assert found[0, 0] == pytest.approx(slope)


@pytest.mark.parametrize("equation", ["u*u_x = 0", "abs(u) = 1", "u + (u > 0) = 0", "sin(u) = x"])
def test_nonlinear_equations_are_recognised(equation):
    s = scope()
    assert not from_expressions(s, s.residuals(equation), np.array([[0.1]])).linear


@pytest.mark.parametrize(
    ("equation", "message"),
    [
        ("u_xx", "not an equation"),
        ("u_xx + = 0", "column 8"),
        ("u = (1", r"expected '\)'"),
        ("u = 2pi", r"2\*pi"),
        ("u = kapa", "did you mean 'kappa'"),
        ("u = sinn(x)", "did you mean 'sin'"),
        ("u_z = 0", "coordinates x"),
        ("i*u_x = 0", "the imaginary unit is I"),
        ("u = sqrt(-1)", "not a finite real"),
        ("u = 1/0", "not a finite real"),
        ("u = 9^9^9^9", "not a finite real"),
        ("u = exp(exp(exp(99)))", "not a finite real"),
        ("u = __import__('os')", "expected"),
        ("u = " + "(" * 500 + "1" + ")" * 500, "nested"),
        ("u = loop", "refer to each other"),
    ],
)
def test_broken_formulas_name_their_cause(equation, message):
    with pytest.raises(InputError, match=message):
        scope(kappa=1, loop="1 + back", back="loop").residuals(equation)


def test_definitions_that_double_are_refused():
    definitions = {"a0": "x"} | {f"a{n + 1}": f"sin(a{n}) + cos(a{n})" for n in range(40)}
    with pytest.raises(InputError, match="parts"):
        scope(**definitions).named("a40")


@pytest.mark.parametrize(
    ("pasted", "advice"),
    [
        ("2πx", "2*πx"),
        ("2*πx", "π*x"),
        ("sin x", "sin(x)"),
        ("sin²(x)", "sin(x)^2"),
        ("tan^-1(x)", "atan(x)"),
        ("|x - 1|", "abs(x)"),
        ("½*x", "(1/2)"),
        ("κ*x", "'kappa'"),
        ("uₓₓ", "u_xx"),
        ("u_{xx}", "u_xx"),
        ("u''", "u_xx"),
        ("∂²u/∂x²", "u_xx"),
        ("d²u/dx²", "u_xx"),
        ("du/dx", "u_x"),
        ("∇²u", "laplace(u)"),
        ("Δu", "laplace(u)"),
        ("√x", "sqrt(x)"),
        ("\\sin(x)", "LaTeX"),
        ("np.sin(x)", "write sin without"),
        ("0,5*x", "0.5"),
        ("u(0)", 'on = "x = 0"'),
        ("1 if x > 0 else 2", "where("),
        ("0, u_x = 0", "a list"),
    ],
)
def test_pasted_formulas_are_told_what_to_write(pasted, advice):
    with pytest.raises(InputError) as error:
        scope(kappa=1).residuals(f"u = {pasted}")
    assert advice in str(error.value).rpartition("; ")[2]


def test_a_condition_that_is_undefined_picks_no_branch():
    assert math.isnan(value("where(log(x - 1) > 0, 1, 2)"))
