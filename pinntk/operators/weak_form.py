"""The weak form of an equation in divergence form.

For a test function v that vanishes on the edge of its support, the residual r = div F + f becomes

    ∫ r v = ∫ (f v − F · grad v).

No derivative of F is left, so a coefficient in it may jump.
"""

import sympy

from pinntk.errors import InputError
from pinntk.operators import calculus
from pinntk.operators.expressions import checked, symbols_of
from pinntk.operators.formulas import Scope
from pinntk.operators.integrals import Tested, tested_by

_DIVERGENCE_FORM = (
    'form = "weak" needs an equation in divergence form, such as "-div(k*grad(u)) = f" or '
    '"u_t = diff(k*u_x, x)"'
)


def weak_residuals(equation: str, scope: Scope) -> list[sympy.Expr]:
    """The components of an equation, each as its integral against a test function."""
    with scope.holding_back():
        summands = [_tested(residual, equation, scope) for residual in scope.residuals(equation)]
    return [scope.sum_over(Tested(tuple(scope.space)), summand) for summand in summands]


def require_a_flux(residuals: list[sympy.Expr], scope: Scope) -> None:
    """Refuses weak residuals in which no derivative of a field has gone to the test function."""
    slopes = [tested_by(axis) for axis in scope.space]
    summands = (one.summand for one in scope.sums_in(residuals).values())
    fluxes = (flux for one in summands for flux in calculus.slopes(one, slopes).values())
    if not any(map(scope.fields_in, fluxes)):
        raise InputError(f"{_DIVERGENCE_FORM}, and this has no divergence")


def _tested(residual: sympy.Expr, equation: str, scope: Scope) -> sympy.Expr:
    """The summand f v − F · grad v. A derivative moves only if its factor is constant in space."""
    held = scope.held or {}
    coordinates = list(scope.coordinates.values())
    varying = frozenset([*held, *scope.field_symbols, *(coordinates[a] for a in scope.space)])
    moved = []
    for symbol in sorted(symbols_of(residual) & set(held), key=str):
        if (factor := calculus.coefficient(residual, symbol, varying)) is not None:
            flux, axis = held[symbol]
            moved.append(-factor * flux * tested_by(axis))
            residual = residual.xreplace({symbol: sympy.S.Zero})
    rest = scope.released(residual)
    for symbol in symbols_of(rest) & set(scope.field_symbols):
        field, index = scope.field_symbols[symbol]
        if sum(index[axis] for axis in scope.space) > 1:
            raise InputError(
                f"{_DIVERGENCE_FORM}. In {equation!r}, a second derivative of "
                f"{scope.fields[field]} has a factor that varies, outside any divergence"
            )
    return checked(sympy.Add(rest * tested_by(), *moved))
