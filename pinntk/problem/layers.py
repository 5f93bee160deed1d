"""Finds a coefficient that steps and stands outside the divergence, as k does in k*laplace(u).

Such an equation is solved as it is written, by a field with a smooth slope. A user who means two
layers of material expects k*grad(u) to be continuous instead.
"""

import collections
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import sympy

from pinntk.operators.calculus import slopes
from pinntk.operators.expressions import Switch, evaluate
from pinntk.operators.formulas import Scope
from pinntk.operators.interpolation import ROUNDING
from pinntk.operators.jumps import find_jump, staircases_in
from pinntk.problem.statement import Statement


class _Factor(NamedTuple):
    """The coefficient of one derivative of a field, in one equation of a term."""

    term: str
    equation: sympy.Expr
    symbol: sympy.Symbol
    coefficient: sympy.Expr


def layer_notes(
    scope: Scope, statements: Sequence[Statement], points: Mapping[str, np.ndarray]
) -> list[str]:
    """A note for each field with a stepping coefficient whose flux no other term matches."""
    factors = list(_factors(scope, statements))
    by_symbol = collections.defaultdict(list)
    for factor in factors:
        if _order_in_space(scope, factor.symbol) >= 2:
            by_symbol[factor.symbol].append(factor)
    notes: dict[int, str] = {}
    for symbol, own in by_symbol.items():
        field = scope.field_symbols[symbol][0]
        # Masked equations, each for one layer, act together.
        size = sympy.Add(*(factor.coefficient**2 for factor in own))
        joint = None if field in notes else _joint(scope, symbol, size)
        if joint is None or _has_a_flux_field(scope, field, factors):
            continue
        others = (one for one in statements if one.name not in {factor.term for factor in own})
        if not any(_is_on_the_joint(scope, field, size, one, points[one.name]) for one in others):
            notes[field] = _note(scope, own[0].term, scope.fields[field], joint)
    return list(notes.values())


def _factors(scope: Scope, statements: Sequence[Statement]) -> Iterator[_Factor]:
    """The coefficients in the interior equations, or nothing if none of them has a jump."""
    inside = [
        (statement.name, equation)
        for statement in statements
        if not (statement.parts or callable(statement.residuals))
        for equation in statement.residuals
    ]
    if any(equation.has(Switch) or staircases_in(equation) for _, equation in inside):
        for name, equation in inside:
            found = slopes(equation, scope.field_symbols)
            for symbol in sorted(found, key=str):
                yield _Factor(name, equation, symbol, found[symbol])


def _across(scope: Scope, symbol: sympy.Symbol) -> dict[sympy.Symbol, int]:
    """How often a field's symbol is differentiated along each coordinate of space."""
    pairs = zip(scope.coordinates.items(), scope.field_symbols[symbol][1], strict=True)
    return {x: count for (name, x), count in pairs if count and name in scope.space_names}


def _order_in_space(scope: Scope, symbol: sympy.Symbol) -> int:
    return sum(_across(scope, symbol).values())


def _joint(
    scope: Scope, symbol: sympy.Symbol, size: sympy.Expr
) -> dict[sympy.Symbol, float] | None:
    """A point where `size` steps across the derivative `symbol`, and is zero on neither side."""
    values = {s for s, (_, index) in scope.field_symbols.items() if not any(index)}
    search = {*_across(scope, symbol), *values}, scope.box, scope.encloses, staircases_in(size)
    if find_jump(size, *search) is None:
        return None
    joined = scope.is_joint and functools.partial(scope.is_joint, {scope.field_symbols[symbol][0]})
    return find_jump(sympy.log(size), *search, joined)


def _has_a_flux_field(scope: Scope, field: int, factors: Sequence[_Factor]) -> bool:
    """Whether an equation such as q = k*u_x makes the flux of this field continuous."""
    for factor in factors:
        used = [one.symbol for one in factors if one.equation == factor.equation]
        if (
            scope.field_symbols[factor.symbol][0] == field
            and _order_in_space(scope, factor.symbol) == 1
            and all(_order_in_space(scope, symbol) < 2 for symbol in used)
            and any(scope.field_symbols[symbol][0] != field for symbol in used)
            and _joint(scope, factor.symbol, factor.coefficient**2) is not None
        ):
            return True
    return False


def _is_on_the_joint(
    scope: Scope, field: int, size: sympy.Expr, statement: Statement, points: np.ndarray
) -> bool:
    """Whether a term takes a slope of the field, with most of its points where `size` steps."""
    used = statement.symbols & set(scope.field_symbols)
    if not any(scope.field_symbols[s][0] == field and _across(scope, s) for s in used):
        return False
    low, high = np.array(list(scope.box.values())).T
    others = dict.fromkeys(size.free_symbols, 1.0)
    others |= {s: 1.5**k for k, s in enumerate(sorted(scope.unknowns.values(), key=str)[:50])}

    def at(some: np.ndarray) -> np.ndarray:
        coordinates = zip(scope.coordinates.values(), np.clip(some, low, high).T, strict=True)
        return np.broadcast_to(evaluate(size, others | dict(coordinates)), len(some))

    steps = np.diag(ROUNDING * (high - low))
    jumps = [~np.isclose(at(points - step), at(points + step), rtol=0.01, atol=0) for step in steps]
    return bool(np.any(jumps, axis=0).mean() > 0.5)


def _note(scope: Scope, term: str, field: str, joint: Mapping[sympy.Symbol, float]) -> str:
    place = scope.place(joint)
    return (
        f"In terms.{term}, a coefficient of the second or higher derivatives of {field} steps"
        f"{f' at {place}' if place else ''} and stands outside the divergence, so no flux "
        f"condition holds at that joint. The equation is solved as written: the slope of {field} "
        "is continuous there, and the flux is not. For layers of two materials, give each a "
        f'network of its own, and join them by "jump({field}) = 0" and "jump(k*dn({field})) = 0".'
    )
