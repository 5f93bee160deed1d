"""Writes a flux as a user would type it, with the study's own names."""

from collections.abc import Sequence
from typing import Any

import sympy
from sympy.printing.str import StrPrinter

from pinntk.operators import calculus
from pinntk.operators import indices as multi
from pinntk.operators.expressions import Inside, Step, Where, size
from pinntk.operators.formulas import Scope


def spelling(flux: sympy.Expr, scope: Scope, definitions: Sequence[str]) -> str:
    """The formula of a normal `flux`, without any constant factor."""
    values = {name: scope.named(name) for name in definitions}
    named = {v: n for n, v in values.items() if isinstance(v, sympy.Expr) and not v.is_Atom}
    for value in sorted(named, key=size, reverse=True):
        flux = flux.subs(value, sympy.Symbol(named[value]))
    flux = sympy.factor_terms(sympy.nsimplify(_with_dn(flux, scope), rational=True))

    coordinates = list(scope.coordinates)
    names = {symbol: name for name, symbol in scope.normal_names.items()}
    for symbol, (field, index) in scope.field_symbols.items():
        suffix = "".join(coordinates[axis] for axis in multi.to_axes(index))
        names[symbol] = scope.fields[field] + (f"_{suffix}" if suffix else "")
    renamed = flux.xreplace({symbol: sympy.Symbol(name) for symbol, name in names.items()})
    return str(_Printer().doprint(renamed.as_coeff_Mul()[1])).replace("**", "^")


def _with_dn(flux: sympy.Expr, scope: Scope) -> sympy.Expr:
    """Writes c (u_x nx + u_y ny + …) as c dn(u), for each field u."""
    for field, name in enumerate(scope.fields):
        dimension = len(scope.coordinates)
        gradient = {scope.field(field, multi.from_axes([a], dimension)): a for a in scope.space}
        slopes = calculus.slopes(flux, gradient)
        factors = {slopes.get(s, 0) / scope.normals[axis] for s, axis in gradient.items()}
        if len(factors) == 1 and not (factor := factors.pop()).has(*gradient, *scope.normals):
            rest = flux.xreplace(dict.fromkeys(gradient, sympy.S.Zero))
            flux = rest + factor * sympy.Function("dn")(sympy.Symbol(name))
    return flux


class _Printer(StrPrinter):
    def _print_Function(self, call: Any) -> str:
        if isinstance(call, Inside):
            return str(type(call).__name__.removeprefix("shape "))
        if isinstance(call, Step):
            return f"({self.doprint(call.args[0])} > 0)"
        name = "where" if isinstance(call, Where) else type(call).__name__.lower()
        return f"{name}({self.stringify(call.args, ', ')})"
