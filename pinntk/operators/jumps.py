"""The search for jumps in a formula, which SymPy and JAX would silently differentiate to 0."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import scipy.optimize
import sympy
from scipy.stats import qmc

from pinntk.errors import InputError
from pinntk.operators.expressions import Inside, Step, Switch, Where, evaluate, symbols_of
from pinntk.operators.interpolation import Tabulated

_SAMPLES = 512
_NEAR, _NEARER = 1e-5, 1e-7  # the distances from which a cut is approached, relative to the box
_UNDERFLOW = 1e-200  # a smaller step is a narrow Gaussian's tail, as it is rounded to zero

Evaluator = Callable[[sympy.Expr, np.ndarray], np.ndarray]  # gives a formula's values at samples


class JumpError(InputError):
    """The refusal to differentiate a formula that jumps."""


@np.errstate(all="ignore")  # a formula need not be defined at every sample
def find_jump(
    expression: sympy.Expr,
    varying: set[sympy.Symbol],
    box: Mapping[sympy.Symbol, tuple[float, float]],
    encloses: Callable[[np.ndarray], np.ndarray] | None = None,
    staircases: Sequence[sympy.Expr] = (),
    allowed: Callable[[np.ndarray], np.ndarray] | None = None,
) -> dict[sympy.Symbol, float] | None:
    """A point inside `box` at which `expression` jumps as the `varying` symbols change, if any.

    Each switch is located by bisection, and the formula is compared across it. So a kink is
    not a jump, and nor is a step outside the box, or at points that a region never `encloses`.
    `staircases` are further parts of the formula that are piecewise constant. A jump is `allowed`
    at the points where two networks meet.
    """
    switches = [s for s in (*expression.atoms(Switch), *staircases) if s.free_symbols & varying]
    if not switches:
        return None
    symbols, samples, bounds, at = _sampled(expression, box, bool(encloses or allowed))
    overall = np.abs(at(expression, samples))
    typical = np.median(overall[np.isfinite(overall) & (overall > 0)].tolist() or [0.0])
    wheres = expression.atoms(Where)
    for switch in sorted(switches, key=str):
        a, b = _crossings(switch, at, symbols, samples, bounds)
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
            if allowed and jumps.any():
                jumps = jumps & ~allowed(a[:, [symbols.index(x) for x in box]])
            if jumps.any():
                return dict(zip(symbols, a[jumps.argmax()], strict=True))
    return None


def staircases_in(expression: sympy.Expr) -> list[sympy.Expr]:
    """The tables in an expression that are interpolated by their nearest value."""
    return [part for part in expression.atoms(Tabulated) if part.interpolant.method == "nearest"]


def steps_in(expressions: Sequence[sympy.Expr], scope: Any) -> list[sympy.Expr]:
    """The piecewise constant parts of `expressions` that depend on the place and on no field."""
    parts = {part for one in expressions for part in (*one.atoms(Switch), *staircases_in(one))}
    coordinates = set(scope.coordinates.values())
    fixed = (part for part in parts if not (scope.is_live(part) or scope.sums_in([part])))
    return sorted((part for part in fixed if symbols_of(part) & coordinates), key=str)


def steps_of_the_place(expressions: Sequence[sympy.Expr], scope: Any) -> list[sympy.Expr]:
    """The piecewise constant parts of `expressions` that read the coordinates and nothing else."""
    coordinates = set(scope.coordinates.values())
    return [step for step in steps_in(expressions, scope) if symbols_of(step) <= coordinates]


def jump_message(place: str, x: str) -> str:
    """The refusal of a coefficient that jumps at `place`, under a derivative in `x`."""
    where = f" at {place}" if place else ""
    return (
        f"a coefficient that is discontinuous{where} stands under a derivative in {x}. Its "
        "derivative has a delta function at the interface, which no set of points can see, and the "
        'theorem does not cover it. One network needs form = "weak", or the first-order flux form '
        f'with fields = ["u", "q"] and equation = ["q = kappa*u_{x}", "-q_{x} = f"], or a step '
        "that tanh smooths. A network for each material is far more accurate"
    )


@np.errstate(all="ignore")
def find_cut(
    expression: sympy.Expr,
    varying: set[sympy.Symbol],
    box: Mapping[sympy.Symbol, tuple[float, float]],
    encloses: Callable[[np.ndarray], np.ndarray] | None = None,
) -> dict[sympy.Symbol, float] | None:
    """A point at which `expression` jumps without a switch, as atan2(y, x) and atan(y/x) do.

    The formula is compared across each place where it may be cut, from two distances. A jump
    keeps its size as the two sides close in, while a slope flattens and a pole grows.
    """
    levels = {f for f in _cut_levels(expression) if f.free_symbols <= set(box)}
    levels = {level for level in levels if level.free_symbols & varying}
    if not levels:
        return None
    symbols, samples, bounds, at = _sampled(expression, box, encloses is not None)
    others = np.roll(samples, 1, axis=0)
    for switch in map(Step, sorted(levels, key=str)):
        differ = np.abs(at(switch, samples) - at(switch, others)) > 0
        if not differ.any():
            continue
        places = _bisected(switch, at, samples[differ], others[differ])[0]
        ways = (others - samples)[differ]
        near, nearer = (
            [
                at(expression, np.clip(places + k * ways, bounds.lb, bounds.ub))
                for k in (step, -step)
            ]
            for step in (_NEAR, _NEARER)
        )
        gap, closer_gap = near[0] - near[1], nearer[0] - nearer[1]
        jumps = np.abs(closer_gap - gap) < 0.05 * np.abs(gap)
        jumps &= np.abs(gap) > 1e-4 * np.abs(near).sum(axis=0) + _UNDERFLOW
        if encloses:
            jumps &= encloses(places[:, [symbols.index(x) for x in box]])
        # The formula may also be undefined at a single point, which cuts nothing.
        if jumps.sum() >= min(3, len(jumps)):
            return dict(zip(symbols, places[jumps.argmax()], strict=True))
    return None


def _cut_levels(expression: sympy.Expr) -> Iterator[sympy.Expr]:
    """Formulas that change their sign wherever a smooth function in `expression` may jump."""
    for function in expression.atoms(sympy.Function):
        if isinstance(function, sympy.atan2):
            yield function.args[0]
        if isinstance(function, Switch | Where):
            continue
        # A pole in a function's argument, as in atan(y/x) or atan(tan(x)).
        for argument in function.args:
            yield from (part.base for part in argument.atoms(sympy.Pow) if part.exp.is_negative)
            yield from (sympy.cos(part.args[0]) for part in argument.atoms(sympy.tan))
    # A root of a square is a size, so a quotient such as x/sqrt(x^2) is a sign.
    for product in expression.atoms(sympy.Mul):
        exponents = [factor.exp for factor in product.args if factor.is_Pow]
        if any(e.is_negative for e in exponents) and not all(e.is_Integer for e in exponents):
            yield from (factor.base if factor.is_Pow else factor for factor in product.args)


def _sampled(
    expression: sympy.Expr, box: Mapping[sympy.Symbol, tuple[float, float]], whole: bool
) -> tuple[list[sympy.Symbol], np.ndarray, scipy.optimize.Bounds, Evaluator]:
    """Sample the symbols of `expression`, and all the coordinates too if `whole` is set.

    Returns the symbols, the samples, their bounds, and a function that evaluates formulas at them.
    """
    symbols = sorted(expression.free_symbols | set(box if whole else ()), key=str)
    # Values of fields have no bounds, so they are tried over a range that is typical of a network.
    low, high = np.array([box.get(symbol, (-3.0, 3.0)) for symbol in symbols]).T
    margin = 1e-9 * (high - low)
    low, high = low + margin, high - margin
    samples = qmc.scale(qmc.Sobol(len(symbols), rng=0).random(_SAMPLES), low, high)

    def at(part: sympy.Expr, points: np.ndarray) -> np.ndarray:
        values = evaluate(part, dict(zip(symbols, points.T, strict=True)))
        return np.broadcast_to(values, len(points))

    return symbols, samples, scipy.optimize.Bounds(low, high), at


def _crossings(
    switch: sympy.Expr,
    at: Evaluator,
    symbols: list[sympy.Symbol],
    samples: np.ndarray,
    bounds: scipy.optimize.Bounds,
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of points, a rounding error apart, on either side of where `switch` changes."""
    a, b = samples, np.roll(samples, 1, axis=0)
    if isinstance(switch, Inside):
        b = samples.copy()
        if len(switch.samples):
            shape = len(b), len(switch.args)
            b[:, list(map(symbols.index, switch.args))] = np.resize(switch.samples, shape)
    elif not np.ptp(at(switch, samples)) > 0:
        # The other side may be too small to be hit by chance: search for the extremes.
        argument = switch.args[0]
        extremes = []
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
    return _bisected(switch, at, a[differ], b[differ])


def _bisected(
    switch: sympy.Expr, at: Evaluator, a: np.ndarray, b: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Narrow pairs of points (a, b), between which `switch` changes, by bisection."""
    first = at(switch, a)
    for _ in range(60):
        middle = (a + b) / 2
        same = (at(switch, middle) == first)[:, None]
        a, b = np.where(same, middle, a), np.where(same, b, middle)
    return a, b
