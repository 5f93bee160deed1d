"""The normal fluxes of a problem's equations, which stay continuous where a coefficient jumps.

Where an equation has Σ c_i ∂_i F_i, its flux through a wall with the normal n is Σ c_i F_i n_i.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import sympy

from pinntk.errors import InputError
from pinntk.operators import calculus
from pinntk.operators.expressions import symbols_of
from pinntk.operators.formulas import Scope
from pinntk.operators.jumps import steps_in


class Fluxes(NamedTuple):
    """The numbers of the fields that are `continuous`, and the `normal` fluxes.

    `steps` are the parts of those fluxes that have a stepping coefficient, each with its term.
    """

    continuous: list[int]
    normal: list[sympy.Expr]
    steps: list[tuple[str, sympy.Expr]]


class _Part(NamedTuple):
    """The product c_i F_i along an `axis`, and the fields that are differentiated within it."""

    flux: sympy.Expr
    axis: int
    differentiated: set[int]


def fluxes_of(scope: Scope, equations: Mapping[str, Sequence[str]]) -> Fluxes:
    """The fluxes of some terms' `equations`, which may be of first or second order in space."""
    each = [
        (name, parts)
        for name, texts in equations.items()
        for text in texts
        for parts in _parts_by_component(text, scope)
    ]
    continuous, steps = set(), []
    for name, parts in each:
        is_second_order = any(part.differentiated for part in parts)
        for part in parts:
            continuous |= part.differentiated
            if steps_in([part.flux], scope) and (part.differentiated or not is_second_order):
                steps.append((name, part.flux))
                # A law such as q = k*u_x differentiates u itself.
                continuous |= set() if is_second_order else scope.fields_in(part.flux)

    def may_jump(part: _Part) -> bool:
        return bool(part.differentiated or scope.fields_in(part.flux) - continuous)

    sums = (
        sympy.Add(*(part.flux * scope.normals[part.axis] for part in filter(may_jump, parts)))
        for _, parts in each
    )
    return Fluxes(sorted(continuous), [flux for flux in sums if flux != 0], steps)


def _parts_by_component(equation: str, scope: Scope) -> list[list[_Part]]:
    with scope.holding_back():
        residuals, held = scope.residuals(equation), scope.held or {}
    found: list[list[_Part]] = []
    for residual in residuals:
        found.append([])
        for symbol, factor in sorted(calculus.slopes(residual, held).items(), key=str):
            inner, axis = held[symbol]
            read = [scope.field_symbols[s] for s in symbols_of(inner) & set(scope.field_symbols)]
            orders = [(field, sum(index[a] for a in scope.space)) for field, index in read]
            if any(order > 1 for _, order in orders):
                raise InputError("an equation above second order needs more conditions")
            if not symbols_of(factor) & set(held):
                found[-1].append(_Part(factor * inner, axis, {f for f, order in orders if order}))
    return found
