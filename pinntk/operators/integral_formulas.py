"""The meaning of integral(...) and outer(...) in a `Scope`, and the derivative of an integral."""

from collections.abc import Sequence
from typing import Any

import sympy

from pinntk.errors import InputError
from pinntk.operators import hints
from pinntk.operators.calculus import differentiate
from pinntk.operators.expressions import Switch, checked, symbols_of
from pinntk.operators.integrals import Integral, Summed, outer


def nodes_of(scope: Any, arguments: Sequence[Any]) -> Integral:
    """The axes and the limits of an integral, from the `arguments` that follow its integrand.

    With none, it runs over all of space. Otherwise they are a coordinate, and perhaps two limits.
    """
    coordinates = list(scope.coordinates.values())
    if not arguments:
        return Integral(tuple(scope.space or [scope.time or 0]))
    along, *ends = arguments
    are_numbers = not any(isinstance(end, tuple) for end in ends)
    if len(ends) not in (0, 2) or along not in coordinates or not are_numbers:
        raise InputError(f"{hints.INTEGRALS}, where x is a coordinate")
    limits = tuple(end.xreplace({outer(x): x for x in coordinates}) for end in ends)
    if any(symbols_of(end) - {*coordinates, *scope.columns} for end in limits):
        raise InputError("the limits of an integral may depend on the coordinates only")
    return Integral((coordinates.index(along),), limits)


def integrated(scope: Any, nodes: Integral, integrand: sympy.Expr) -> sympy.Expr:
    """The symbol of an integral. Along the other axes, outer(x) is x itself."""
    if symbols_of(integrand) & set(scope.normals):
        raise InputError("an integral runs through the region, where there is no normal")
    coordinates = enumerate(scope.coordinates.values())
    same = {outer(x): x for axis, x in coordinates if axis not in nodes.axes}
    return scope.sum_over(nodes, scope.released(integrand).xreplace(same))


def at_the_row(scope: Any, expression: sympy.Expr) -> sympy.Expr:
    """The value of outer(...), which has the row's own coordinates."""
    if scope.is_live(expression):
        raise InputError(
            "outer(...) takes coordinates; a field at the row's own point stands outside the "
            "integral, as in u*integral(k)"
        )
    return expression.xreplace({x: outer(x) for x in scope.coordinates.values()})


def rate_of_a_sum(scope: Any, summed: Summed, axis: int) -> sympy.Expr:
    """The derivative of an integral, if that is the integral of a derivative."""
    (nodes, summand), x = summed, list(scope.coordinates.values())[axis]
    if isinstance(nodes, Integral) and not any(x in symbols_of(end) for end in nodes.limits):
        steps = any(outer(x) in symbols_of(one) for one in summand.atoms(Switch))
        if axis in nodes.axes and not steps:
            return scope.sum_over(nodes, checked(differentiate(summand, {outer(x): sympy.S.One})))
        if axis not in (*nodes.axes, *scope.shaped_axes):
            return scope.sum_over(nodes, scope.derivative(summand, [axis]))
    raise InputError(
        f"this integral or jump cannot stand under a derivative in {x}; take the derivative "
        "within it, and write out any terms that its limits add"
    )
