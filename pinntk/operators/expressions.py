"""The functions that formulas may use, as SymPy expressions, and their numerical values.

Every function that is not smooth is built from a *switch*, a piecewise constant such as `Step`,
so that `jumps` can find the places where differentiation would lose a delta function. It also
looks for the cuts of smooth functions, such as that of atan2.
"""

import functools
import math
import operator
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, ClassVar

import numpy as np
import scipy.special
import sympy

from pinntk.errors import InputError
from pinntk.operators.interpolation import Tabulated
from pinntk.util import limits


class Switch(sympy.Function):
    """A piecewise constant function, whose derivative is 0 wherever it has one."""

    is_real = True


class Step(Switch):
    """The unit step: 1 where the argument is positive, and 0 elsewhere."""


class Floor(Switch):
    """The largest whole number that is not above the argument."""


class Inside(Switch):
    """1 at the points of a named shape, and 0 elsewhere. Its arguments are all the coordinates.

    Each shape has a subclass, which says whether it `holds` points, and has some `samples` of it.
    """

    holds: ClassVar[Callable[[Any], Any]]
    samples: ClassVar[np.ndarray]


class Where(sympy.Function):
    """Where(c, a, b) is a where c is not 0, and else b. The branch not taken may be undefined."""

    @classmethod
    def eval(cls, condition: sympy.Expr, a: sympy.Expr, b: sympy.Expr) -> sympy.Expr | None:
        if condition.is_number:
            return b if condition.is_zero else a
        return a if a == b else None


class Power(sympy.Function):
    """A power whose exponent varies. SymPy's own spends long on trying to simplify these."""

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        base, exponent = self.args
        return exponent * Power(base, exponent - 1) if argindex == 1 else self * sympy.log(base)


def _extreme(sign: int, *values: sympy.Expr) -> sympy.Expr:
    return functools.reduce(lambda a, b: Where(Step(sign * (a - b)), a, b), values)


def _exponential(argument: sympy.Expr) -> sympy.Expr:
    """SymPy would split exp(t - 2020.0) into 0 × ∞, but it leaves an exact shift inside."""
    shift, rest = argument.as_coeff_Add()
    return sympy.exp(sympy.Rational(shift) + rest if rest != 0 else argument)


_SMOOTH = (
    "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh log sqrt erf erfc".split()  # noqa: SIM905
)
# name → (the numbers of arguments it takes, the expression)
FUNCTIONS: dict[str, tuple[range, Callable[..., sympy.Expr]]] = {
    **{name: (range(1, 2), getattr(sympy, name)) for name in _SMOOTH},
    **{f"arc{n[1:]}": (range(1, 2), getattr(sympy, n)) for n in _SMOOTH if n.startswith("a")},
    "exp": (range(1, 2), _exponential),
    "ln": (range(1, 2), sympy.log),
    "log10": (range(1, 2), lambda a: sympy.log(a) / math.log(10)),
    "log2": (range(1, 2), lambda a: sympy.log(a) / math.log(2)),
    "cot": (range(1, 2), lambda a: sympy.cos(a) / sympy.sin(a)),
    "sec": (range(1, 2), lambda a: 1 / sympy.cos(a)),
    "sech": (range(1, 2), lambda a: 1 / sympy.cosh(a)),
    "atan2": (range(2, 3), sympy.atan2),
    "arctan2": (range(2, 3), sympy.atan2),
    "besselj": (range(2, 3), sympy.besselj),
    "bessely": (range(2, 3), sympy.bessely),
    "abs": (range(1, 2), lambda a: Where(Step(-a), -a, a)),
    "sign": (range(1, 2), lambda a: Step(a) - Step(-a)),
    "heaviside": (range(1, 2), lambda a: (1 + Step(a) - Step(-a)) / 2),
    "floor": (range(1, 2), Floor),
    "ceil": (range(1, 2), lambda a: -Floor(-a)),
    "mod": (range(2, 3), lambda a, b: a - b * Floor(a / b)),
    "min": (range(2, 9), functools.partial(_extreme, -1)),
    "max": (range(2, 9), functools.partial(_extreme, 1)),
    "where": (range(3, 4), Where),
}
CONSTANTS = {"pi": math.pi, "π": math.pi, "e": math.e}

_NUMPY_NAMES = {"Floor": "floor", "Power": "power", "besselj": "jv", "bessely": "yv"}


def evaluate(
    expression: sympy.Expr,
    values: Mapping[sympy.Expr, Any],
    numpy: ModuleType = np,
    special: ModuleType = scipy.special,
) -> Any:
    """The value of `expression`, given those of its symbols (or of any of its parts)."""

    @functools.cache
    def value(node: sympy.Expr) -> Any:
        if node in values:
            return values[node]
        if node.is_Atom:
            return float(node) if node.is_real else math.nan
        arguments = [value(argument) for argument in node.args]
        name = _NUMPY_NAMES.get(type(node).__name__, type(node).__name__)
        if node.is_Add or node.is_Mul:
            return functools.reduce(operator.add if node.is_Add else operator.mul, arguments)
        if node.is_Pow:
            exponent = int(node.exp) if node.exp.is_Integer else arguments[1]
            return numpy.asarray(arguments[0]) ** exponent
        if isinstance(node, Where):
            chosen = numpy.where(arguments[0] != 0, *arguments[1:])
            return numpy.where(numpy.isnan(arguments[0]), math.nan, chosen)
        if isinstance(node, Tabulated):
            return node.at(arguments)
        if isinstance(node, Inside):
            return 1.0 * type(node).holds(numpy.stack(numpy.broadcast_arrays(*arguments), axis=-1))
        if isinstance(node, Step):
            return numpy.heaviside(arguments[0], 0.0)
        function = getattr(numpy, name, None) or getattr(special, name, None)
        if function is None:
            raise InputError(f"{type(node).__name__} cannot be applied to a field or an unknown")
        return function(*arguments)

    with np.errstate(all="ignore"):
        return value(expression)


def checked(expression: sympy.Expr) -> sympy.Expr:
    """Fold a constant `expression` to one double, and refuse one too large or not finite."""
    if not expression.is_Atom and not symbols_of(expression):
        expression = number(evaluate(expression, {}))
    if not _is_real(expression) or not math.isfinite(expression.as_coeff_Mul()[0]):
        raise InputError("a constant in it is not a finite real number")
    require_size(size(expression))
    if _depth(expression) > limits.FORMULA_DEPTH:
        raise InputError(
            f"with its definitions written out, it is nested more than {limits.FORMULA_DEPTH} deep"
        )
    for factor in sympy.Mul.make_args(expression):
        if factor.is_Pow and factor.exp.is_Number:
            _require_exponent(factor.exp, room=limits.ORDER)
    return expression


def require_size(parts: int) -> None:
    """Refuse a formula with more `parts` than the limit."""
    if parts > limits.FORMULA_NODES:
        raise InputError(
            f"with its definitions and derivatives written out, it has more than "
            f"{limits.FORMULA_NODES:,} parts"
        )


def number(value: float) -> sympy.Expr:
    """A finite float as a SymPy number. Zero is exact, so that products with it vanish."""
    if not math.isfinite(value):
        raise InputError("a constant in it is not a finite real number")
    return sympy.Float(float(value)) if value else sympy.S.Zero


def power(base: sympy.Expr, exponent: sympy.Expr) -> sympy.Expr:
    """The expression base^exponent, refusing an exponent beyond the limit."""
    if not exponent.is_Number:
        return Power(base, exponent)
    if base.is_Number:
        return number(evaluate(sympy.Pow(base, exponent, evaluate=False), {}))
    _require_exponent(exponent)
    # A whole exponent keeps a negative base real, and lets differentiation end at a constant.
    return base ** (int(exponent) if float(exponent).is_integer() else exponent)


def _require_exponent(exponent: sympy.Expr, room: int = 0) -> None:
    if abs(exponent) > limits.EXPONENT + room:
        raise InputError(f"the exponent {float(exponent):g} is beyond ±{limits.EXPONENT}")


# Parts are shared, so each of these would take exponential time without its cache.
_cached = functools.lru_cache(maxsize=100_000)


@_cached
def size(expression: sympy.Expr) -> int:
    """The number of nodes in `expression`, counting a shared part at each use."""
    return 1 + sum(map(size, expression.args))


@_cached
def symbols_of(expression: sympy.Expr) -> frozenset[sympy.Symbol]:
    """The free symbols of `expression`."""
    own = [expression] if expression.is_Symbol else []
    return frozenset(own).union(*map(symbols_of, expression.args))


@_cached
def _depth(expression: sympy.Expr) -> int:
    return 1 + max(map(_depth, expression.args), default=0)


@_cached
def _is_real(expression: sympy.Expr) -> bool:
    return expression not in (sympy.I, sympy.zoo, sympy.nan) and all(map(_is_real, expression.args))
