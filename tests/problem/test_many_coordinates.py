"""Numbered coordinates are stated by one key, and formulas reach them by an index."""

import tomllib

import jax.numpy as jnp
import numpy as np
import pytest

import pinntk
from pinntk.operators.formulas import Scope
from pinntk.operators.pointwise import tabulate
from pinntk.problem.problem import Problem
from pinntk.report.mathml import mathml

POINT = np.array([[2.0, 3.0, 5.0]])


def value(formula, **definitions):
    scope = Scope(["x1", "x2", "x3"], definitions=definitions)
    return tabulate(scope, [scope.scalar(formula)], POINT).item()


def loaded(domain, **more):
    return pinntk.load_study({"domain": domain, "terms": {"fit": {"equation": "u = 1"}}} | more)


@pytest.mark.parametrize("key", ["x1-x100", "x1-100", '"x1–x100"'])
def test_one_key_stands_for_a_hundred_coordinates(key):
    study = loaded(tomllib.loads(f"t = [0, 1]\n{key} = [-1, 2]"))
    assert study == loaded({"t": [0, 1]} | {f"x{n}": [-1, 2] for n in range(1, 101)})
    assert list(study.domain)[:3] == ["t", "x1", "x2"]


def test_parameters_may_be_a_range_too():
    study = loaded({"x": [0, 1], "a1-a3": [0, 1]}, parameters="a1-a3")
    assert study.parameters == ("a1", "a2", "a3")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["x5-x1"], "must count upwards"),
        (["x1-x999999999"], "at most 200"),
        (["x1-x150", "y1-y150"], "limit of 200"),
        (["x1-x5", "x3"], "x3 a second time"),
    ],
)
def test_a_range_that_makes_no_sense_is_refused(keys, message):
    with pytest.raises(pinntk.InputError, match=f"domain: .*{message}"):
        loaded(dict.fromkeys(keys, (0, 1)))


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("dot(x, x)", 38),
        ("sum(i*x[i], i, 1, d)", 23),
        ("prod(x[i] - 1, i, 1, 3)", 8),
        ("sum(sum(x[i]*x[j], j, i + 1, 3), i, 1, 3)", 31),
        ("prod(x[i], i, 2, 1)", 1),
        ("2 - sum(x[i], i, 1, 2)^2", -23),
        ("sum(i^2, i, -2, 0)", 5),
        ("sum(diff(x[i]^3, x[i], 2), i, 1, 3)", 60),
        ("grad(x1*x2^2)[2]", 12),
        ("sum(c[i]*x[i], i, 1, 2)", 17),
    ],
)
def test_a_formula_with_an_index_has_its_value(formula, expected):
    assert value(formula, d=3, c="[1, 5]") == pytest.approx(expected)
    assert "<math" in mathml(formula)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("x[0]", "run from 1 to 3"),
        ("sum(x[i + 1], i, 1, 3)", "no component 4"),
        ("x1[1]", "x1 is no vector"),
        ("u_x[1]", r"write diff\(u, x\[i\]\)"),
        ("x[1.5]", "whole numbers"),
        ("sum(i, i, 1, x1)", "whole numbers"),
        ("sum(x)", r"write sum\(f, i, first, last\)"),
        ("sum(x1, x1, 1, 2)", "cannot be an index"),
        ("sum(sum(i, i, 1, 2), i, 1, 2)", "an index i of its own"),
        ("sum(sum(1, j, 1, 1e9), i, 1, 1e9)", "more than 50,000 parts"),
        ("sum(twice, i, 1, 3)", "unknown name 'i'"),
    ],
)
def test_a_wrong_index_is_refused(formula, message):
    with pytest.raises(pinntk.InputError, match=message):
        value(formula, twice="2*i")


def test_an_index_is_no_column_of_a_table(tmp_path):
    (tmp_path / "seen.csv").write_text("i,x1,x2,m\n7,0.1,0.2,1\n8,0.5,0.7,2\n")
    term = {"equation": "u = m + sum(x[i], i, 1, 2) + dot(x, x)", "points": tmp_path / "seen.csv"}
    study = loaded({"x1-x2": [0, 1]}, terms={"seen": term})
    np.testing.assert_allclose(Problem.of(study).terms[0].linearise()[1], [1.35, 3.94])
    assert "i" not in study.model_dump()["terms"]["seen"]["points"]["columns"]


def test_numbers_need_not_start_at_one():
    scope = Scope(["x2", "x0", "x5"])
    formulas = [scope.scalar(text) for text in ("dot(x, x)", "x[0]", "dot(x, [1, 0, 0])")]
    assert tabulate(scope, formulas, POINT).tolist() == [[38, 3, 3]]


def test_a_column_does_not_pass_for_the_vector():
    with pytest.raises(pinntk.InputError, match="'x' is ambiguous"):
        Scope(["x1", "x2"], headers=["X"]).scalar("dot(x, x)")


def test_an_override_reaches_one_coordinate_or_a_range():
    changed = pinntk.load_study("harmonic", {"domain.x3": [0, 2]})
    changed = pinntk.load_study(changed, {"domain.x9-x10": [0, 3]})
    assert [high for _, high in changed.domain.values()] == [1, 1, 2, 1, 1, 1, 1, 1, 3, 3]


def test_a_function_without_a_value_is_named_inside_a_sum():
    term = {"equation": "sum(x[i]^2*log(u), i, 1, 2) = 1", "points": 8}
    study = loaded({"x1-x2": [0, 1]}, terms={"fit": term})
    with pytest.raises(pinntk.InputError, match=r"log\(u\) is not finite"):
        pinntk.diagnose(study, (lambda p, x: -p - x[0] - x[1], jnp.ones(())))


def test_the_black_scholes_example_is_solved_by_its_closed_form():
    study = pinntk.load_study("black_scholes", {"terms.pde.points": 8})
    pde = Problem.of(study).terms[0]
    found = pde.residuals(lambda x: (jnp.exp(0.21 * (1 - x[-1])) * x[:-1] @ x[:-1])[None], {})
    np.testing.assert_allclose(found, 0, atol=1e-12)
