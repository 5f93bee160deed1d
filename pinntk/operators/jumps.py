"""Finds jumps in a formula, which SymPy and JAX would both differentiate to 0 without a word."""

from collections.abc import Callable, Mapping

import numpy as np
import scipy.optimize
import sympy
from scipy.stats import qmc

from pinntk.operators.expressions import Switch, Where, evaluate

_SAMPLES = 512


@np.errstate(all="ignore")  # a formula need not be defined at every sample
def find_jump(
    expression: sympy.Expr,
    varying: set[sympy.Symbol],
    box: Mapping[sympy.Symbol, tuple[float, float]],
    encloses: Callable[[np.ndarray], np.ndarray] | None = None,
) -> dict[sympy.Symbol, float] | None:
    """A point inside `box` at which `expression` jumps as the `varying` symbols change, if any.

    Each switch is located by bisection, and the formula is compared across it. So a kink is
    not a jump, and nor is a step outside the box, or at points that a region never `encloses`.
    """
    switches = [s for s in expression.atoms(Switch) if s.free_symbols & varying]
    if not switches:
        return None
    symbols = sorted(expression.free_symbols | set(box if encloses else ()), key=str)
    # Values of fields have no bounds, so they are tried over a range that is typical of a network.
    low, high = np.array([box.get(symbol, (-3.0, 3.0)) for symbol in symbols]).T
    margin = 1e-9 * (high - low)
    low, high = low + margin, high - margin
    samples = qmc.scale(qmc.Sobol(len(symbols), rng=0).random(_SAMPLES), low, high)

    def at(part: sympy.Expr, points: np.ndarray) -> np.ndarray:
        values = evaluate(part, dict(zip(symbols, points.T, strict=True)))
        return np.broadcast_to(values, len(points))

    overall = np.abs(at(expression, samples))
    typical = np.median(overall[np.isfinite(overall) & (overall > 0)].tolist() or [0.0])
    wheres = expression.atoms(Where)
    for switch in sorted(switches, key=str):
        a, b = _crossings(switch, at, samples, scipy.optimize.Bounds(low, high))
        if encloses:
            within = encloses(a[:, [symbols.index(x) for x in box]])
            a, b = a[within], b[within]
        sides = [(at(expression, a), at(expression, b))]
        choices = [w.args for w in wheres if w.args[0].has(switch)]
        if not any((at(c, a) != at(c, b)).any() for c, _, _ in choices):
            # The rest of a compound condition hid this switch at every sample, as the sides of a
            # small inclusion do. Then only branches that agree rule a jump out.
            sides += [(at(yes, a), at(no, a)) for _, yes, no in choices]
        for one, other in sides:
            jumps = np.abs(one - other) > 1e-9 * (np.abs(one) + np.abs(other) + typical)
            if jumps.any():
                return dict(zip(symbols, a[jumps.argmax()], strict=True))
    return None


def _crossings(
    switch: sympy.Expr,
    at: Callable[[sympy.Expr, np.ndarray], np.ndarray],
    samples: np.ndarray,
    bounds: scipy.optimize.Bounds,
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of points, a rounding error apart, on either side of where `switch` changes."""
    a, b = samples, np.roll(samples, 1, axis=0)
    if not np.ptp(at(switch, samples)) > 0:
        # The other side may be too small to be hit by chance: search for the extremes.
        argument, extremes = switch.args[0], []
        for sign in (1, -1):
            start = samples[np.argmin(np.nan_to_num(sign * at(argument, samples), nan=np.inf))]
            found = scipy.optimize.minimize(
                lambda x, s=sign: s * at(argument, x[None])[0],
                start,
                method="Nelder-Mead",
                bounds=bounds,
                options={"xatol": 1e-12, "fatol": 0, "maxfev": 400},
            )
            extremes.append(found.x)
        b = np.resize(np.array(extremes), samples.shape)
    differ = np.abs(at(switch, a) - at(switch, b)) > 0
    a, b = a[differ], b[differ]
    first = at(switch, a)
    for _ in range(60):
        middle = (a + b) / 2
        same = (at(switch, middle) == first)[:, None]
        a, b = np.where(same, middle, a), np.where(same, b, middle)
    return a, b
