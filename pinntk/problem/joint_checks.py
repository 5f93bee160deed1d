"""Finds the joints between networks that have no condition, or too few."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import sympy

from pinntk.errors import InputError
from pinntk.geometry.joints import Joint, crossings
from pinntk.operators import calculus
from pinntk.operators.expressions import Switch, evaluate, symbols_of
from pinntk.operators.formulas import Scope
from pinntk.operators.integrals import Tested
from pinntk.operators.interpolation import Tabulated
from pinntk.operators.jumps import steps_of_the_place
from pinntk.problem.parts import across, spread_points
from pinntk.problem.space import Space
from pinntk.problem.statement import Statement

_SHARE = 0.01  # of a joint's points, which may lie at its corners


class _Lack(NamedTuple):
    """A joint of a `field` that has so many conditions `stated`, and `needed`, with its `words`."""

    field: str
    stated: int
    needed: int
    words: str


def require_joined(space: Space, statements: Sequence[Statement]) -> None:
    """Refuses a joint with no condition, across which an equation differentiates its field."""
    for lack in _lacks(space, statements):
        if not lack.stated:
            raise InputError(
                f"{lack.words}, and no term says how {lack.field} is joined there. Add a term "
                f'whose `on` names that wall, with equations such as "jump({lack.field}) = 0" and '
                f'"jump(k*dn({lack.field})) = 0"'
            )


def joint_notes(space: Space, statements: Sequence[Statement]) -> list[str]:
    """Notes on the joints that have too few conditions, or match a slope in place of a flux."""
    return list(_unmatched_fluxes(space, statements)) + [
        f"{lack.words}, where {lack.field} has {lack.stated} condition(s) and its equation usually "
        f"needs {lack.needed}, such as those on its value and on its flux."
        for lack in _lacks(space, statements)
    ]


def _unmatched_fluxes(space: Space, statements: Sequence[Statement]) -> Iterator[str]:
    """Notes on the joints that match a plain slope, where the equation's coefficient steps."""
    scope = space.scope
    for one in statements:
        if one.joint is None:
            continue
        for _, summand in one.sums.values():
            if summand.has(Switch, Tabulated):
                continue
            read = [scope.field_symbols[s] for s in symbols_of(summand) & set(scope.field_symbols)]
            for field in sorted({field for field, index in read if any(index)}):
                if _steps_across(one.joint, _leading_steps(field, scope, statements), space):
                    name = space.fields[field]
                    yield (
                        f"terms.{one.name} keeps the slope of {name} continuous, although a "
                        "coefficient of its second derivatives steps. Between two materials, match "
                        f'the flux instead, as in "jump(k*dn({name})) = 0".'
                    )


def _leading_steps(field: int, scope: Scope, statements: Sequence[Statement]) -> list[sympy.Expr]:
    """The steps in the equations' coefficients of a field's second derivatives in space."""
    second = [
        symbol
        for symbol, (own, index) in scope.field_symbols.items()
        if own == field and sum(index) == 2 and any(index[axis] for axis in scope.space)
    ]
    inside = (one for one in statements if not (one.parts or callable(one.residuals)))
    residuals = (residual for one in inside for residual in one.residuals)  # type: ignore[union-attr]
    factors = [factor for one in residuals for factor in calculus.slopes(one, second).values()]
    return steps_of_the_place(factors, scope)


def _steps_across(joint: Joint, steps: Sequence[sympy.Expr], space: Space) -> bool:
    """Whether one of the `steps` has another value on each side of a `joint`."""
    a, b = (
        dict(zip(space.scope.coordinates.values(), side.T, strict=True))
        for side in across(*joint.samples, space.region)
    )
    return any(np.mean(evaluate(step, a) != evaluate(step, b)) > _SHARE for step in steps)


def _lacks(space: Space, statements: Sequence[Statement]) -> Iterator[_Lack]:
    pieces, scope = space.pieces, space.scope
    for field in pieces.split_fields if pieces else ():
        assert pieces is not None
        needed = _order_across(field, pieces.axes, space, statements)
        pairs = crossings(lambda x, f=field: pieces(x)[:, [f]], spread_points(space.region))  # type: ignore[misc]
        a, b = across(*pairs, space.region)
        is_inside = space.region.shape.contains(a) & space.region.shape.contains(b)
        a, b = a[is_inside], b[is_inside]
        counts = np.zeros(len(a), int)
        for one in statements:
            if one.joint and not callable(one.residuals):
                equations = sum(field in scope.fields_in(residual) for residual in one.residuals)
                counts += equations * one.joint.lies_between(a, b)
        if len(a) and np.mean(counts < needed) > _SHARE:
            worst = np.argsort(counts)[int(_SHARE * len(a) / 2)]
            names = sorted(list(space.parts)[pieces(x[worst])[field]] for x in (a, b))
            words = f"{' and '.join(names)} meet at {space.box.place(a[worst])}"
            yield _Lack(space.fields[field], int(counts[worst]), needed, words)


def _order_across(
    field: int, axes: Sequence[int], space: Space, statements: Sequence[Statement]
) -> int:
    """The highest order along `axes` in which an interior term reads a field's derivatives."""
    orders = [0]
    for statement in statements:
        if statement.parts or callable(statement.residuals):
            continue
        tested = [one.summand for one in statement.sums.values() if isinstance(one.nodes, Tested)]
        for symbol in frozenset().union(*map(symbols_of, [*statement.residuals, *tested])):
            own, index = space.scope.field_symbols.get(symbol, (None, ()))
            if own == field:
                orders.append(sum(index[axis] for axis in axes))
    return max(orders)
