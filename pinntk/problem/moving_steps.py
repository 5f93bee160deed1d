"""Refuses a step whose place is an unknown, as c is in where(x < c, 1, 10).

Moving such a step changes the solution, but the residual at a point has no gradient that says so.
"""

from collections.abc import Sequence

import numpy as np
import sympy

from pinntk.errors import InputError
from pinntk.operators.expressions import Switch, symbols_of
from pinntk.operators.formulas import Scope
from pinntk.operators.jumps import find_jump

_USUAL_SIZE = 3.0  # of an unknown that is no coordinate


def require_no_moving_step(residuals: Sequence[sympy.Expr], scope: Scope) -> None:
    """Refuses formulas that jump as an unknown moves a step. A kink may move."""
    summands = (one.summand for one in scope.sums_in(residuals).values())
    for formula in (*residuals, *summands):
        for name, unknown in scope.unknowns.items():
            if _jumps_with(formula, unknown, scope):
                raise InputError(
                    f"the unknown {name} places a step, which has no gradient to move it by; "
                    f"smooth the step, as (1 + tanh((x - {name})/0.01))/2 does"
                )


def _jumps_with(formula: sympy.Expr, unknown: sympy.Symbol, scope: Scope) -> bool:
    """Whether `unknown` moves a jump of the formula through the places or the fields' values."""
    read = (symbols_of(switch) for switch in formula.atoms(Switch))
    if not any(unknown in own and own - set(scope.unknowns.values()) for own in read):
        return False
    ends = np.append(list(scope.box.values()), [-_USUAL_SIZE, _USUAL_SIZE])
    box = {**scope.box, unknown: (ends.min(), ends.max())}
    return find_jump(formula, {unknown}, box) is not None
