"""Symbolic derivatives of formulas.

SymPy's `diff` walks a shared part once for each use, and asks at every node whether the result is
zero, which can take minutes. This visits each part once, and stops at the limit on size.
"""

import collections
import functools
from collections.abc import Collection, Mapping

import sympy

from pinntk.errors import InputError
from pinntk.operators.expressions import Switch, Where, require_size, size, symbols_of

ZERO = sympy.S.Zero


def differentiate(expression: sympy.Expr, rates: Mapping[sympy.Symbol, sympy.Expr]) -> sympy.Expr:
    """The derivative of `expression` by the chain rule: Σ rates[s] · ∂expression/∂s."""

    @functools.cache
    def rate(node: sympy.Expr) -> sympy.Expr:
        if node.is_Atom or isinstance(node, Switch):
            return rates.get(node, ZERO)
        if rates.keys().isdisjoint(symbols_of(node)):
            return ZERO
        if isinstance(node, Where):
            return Where(node.args[0], rate(node.args[1]), rate(node.args[2]))
        terms = []
        parts = 0
        for place, inner in enumerate(map(rate, node.args)):
            if inner is not ZERO:
                terms.append(inner if node.is_Add else sympy.Mul(*_outer(node, place), inner))
                parts += size(terms[-1])
                require_size(parts // 4)  # like terms are still to be gathered, which shrinks it
        return sympy.Add(*terms)

    return rate(expression)


def slopes(
    expression: sympy.Expr, symbols: Collection[sympy.Symbol]
) -> dict[sympy.Symbol, sympy.Expr]:
    """The partial derivatives of `expression` in those of `symbols` that occur in it."""
    terms = collections.defaultdict(list)
    for term in sympy.Add.make_args(expression):
        for symbol in filter(symbols.__contains__, symbols_of(term)):
            terms[symbol].append(differentiate(term, {symbol: sympy.S.One}))
    return {symbol: sympy.Add(*parts) for symbol, parts in terms.items()}


def coefficient(
    expression: sympy.Expr, symbol: sympy.Symbol, variables: frozenset[sympy.Symbol]
) -> sympy.Expr | None:
    """The c in `expression` = c · `symbol` + (terms without it), or None if it is not so written.

    `symbol` is one of the `variables`, and c has none of them.
    """
    if symbol not in symbols_of(expression):
        return ZERO
    if expression == symbol:
        return sympy.S.One
    varying = [part for part in expression.args if symbols_of(part) & variables]
    if not (expression.is_Add or (expression.is_Mul and len(varying) == 1)):
        return None
    inner = [coefficient(part, symbol, variables) for part in varying]
    if None in inner:
        return None
    if expression.is_Add:
        return sympy.Add(*inner)
    return sympy.Mul(*inner, *(part for part in expression.args if part not in varying))


def _outer(node: sympy.Expr, place: int) -> tuple[sympy.Expr, ...]:
    """The factors of the derivative of `node` in its argument at `place`."""
    if node.is_Mul:
        return node.args[:place] + node.args[place + 1 :]
    if node.is_Pow:
        base, exponent = node.args
        return (node, sympy.log(base)) if place else (exponent, base ** (exponent - 1))
    if isinstance(node, sympy.besselj | sympy.bessely) and not place:
        raise InputError("the order of a Bessel function must be a constant")
    return (node.fdiff(place + 1),)
