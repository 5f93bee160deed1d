"""Random formulas, written with as few brackets as a mathematician would, against their values."""

import cmath
import contextlib
import operator
from typing import Any, NamedTuple

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from pinntk import InputError
from pinntk.operators.formulas import Scope
from pinntk.operators.pointwise import tabulate
from pinntk.operators.syntax import parse

X = 0.7
SUM, PRODUCT, SIGN, POWER, ATOM = range(5)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=120)


class Formula(NamedTuple):
    text: str
    binding: int
    f: Any  # of a complex x, so that a complex step gives its derivative

    def within(self, binding):
        return self.text if self.binding >= binding else f"({self.text})"


def joined(sign, a, b):
    binding = SUM if sign in "+-" else PRODUCT
    if sign == "/":
        b = positive(b)
    apply = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}[sign]
    text = f"{a.within(binding)} {sign} {b.within(binding + 1)}"
    return Formula(text, binding, lambda x: apply(a.f(x), b.f(x)))


def negated(a):
    return Formula(f"- {a.within(SIGN)}", SIGN, lambda x: -a.f(x))


def squared(a):
    return Formula(f"{a.within(ATOM)} ^ 2", POWER, lambda x: a.f(x) * a.f(x))


def positive(a):
    return joined("+", squared(a), Formula("1", ATOM, lambda x: 1))


def raised(a, b):
    a, b = positive(a), negated(called("sin", b))
    return Formula(f"{a.within(ATOM)} ** {b.text}", POWER, lambda x: a.f(x) ** b.f(x))


def called(name, a):
    a = positive(a) if name in ("log", "sqrt") else a
    return Formula(f"{name} ( {a.text} )", ATOM, lambda x: getattr(cmath, name)(a.f(x)))


LEAVES = {"pi": cmath.pi, "3": 3, ".5": 0.5, "2.": 2, "25e-2": 0.25, "lambda": 1.5}
FORMULAS = st.recursive(
    st.just(Formula("x", ATOM, lambda x: x))
    | st.sampled_from([Formula(text, ATOM, lambda x, v=v: v) for text, v in LEAVES.items()]),
    lambda inner: st.one_of(
        st.builds(joined, st.sampled_from("+-*/"), inner, inner),
        st.builds(negated, inner),
        st.builds(squared, inner),
        st.builds(raised, inner, inner),
        st.builds(called, st.sampled_from(["sin", "cos", "atan", "tanh", "log", "sqrt"]), inner),
    ),
    max_leaves=8,
)


def scope():
    made = Scope(["x"], definitions={"lambda": 1.5})
    made.box = {made.coordinates["x"]: (0.0, 1.0)}
    return made


@seeded
@given(FORMULAS)
def test_a_formula_has_its_value_and_its_derivative(formula):
    expected = complex(formula.f(X + 1e-30j))
    assume(abs(expected.real) < 1e4 and abs(expected.imag) < 1e-26)
    s = scope()
    parts = [s.scalar(formula.text), s.scalar(f"diff({formula.text}, x)")]
    found = tabulate(s, parts, np.array([[X]]))[0]
    assert found == pytest.approx([expected.real, expected.imag * 1e30], rel=1e-9, abs=1e-9)


@seeded
@given(FORMULAS, st.sampled_from(["", " ", "\t", "\u00a0", "\u2009", "\u200b"]))
def test_spacing_and_typeset_signs_change_nothing(formula, space):
    text = formula.text
    for plain, typeset in [("**", "^"), ("^ 2", "²"), ("-", "−"), ("*", "×"), ("/", "÷")]:
        text = text.replace(plain, typeset)
    assert parse(text.replace(" ", space)) == parse(formula.text)


WORDS = "u u_x x 0 1 9e307 + - * / ^ ² ( ) ( ) [ ] , = < & | ~ diff( dn( grad( div( dot( exact( "
WORDS += "data( where( log( sqrt( abs( besselj( __import__( ' . \\ 𝑥 ½"


@seeded
@given(st.lists(st.sampled_from(WORDS.split()), max_size=9).map("".join) | st.text(max_size=9))
def test_any_text_is_read_or_refused_with_a_message(text):
    for closing in ("", ")", ", x)", "))"):
        with contextlib.suppress(InputError):
            assert all(part.is_commutative for part in scope().residuals(f"u = {text}{closing}"))
