"""Complex values in formulas, which are split into their real and imaginary parts.

A complex field ψ is the expression ψ_re + I ψ_im, in which I is an ordinary symbol. So sums,
products and vector calculus need not know of it, and I² = −1 is applied only by `split`.
"""

import functools
from collections.abc import Callable

import sympy

from pinntk.errors import InputError
from pinntk.operators.expressions import FUNCTIONS, Power, Switch, Where, checked, symbols_of

IMAGINARY = sympy.Symbol("imaginary unit")
Parts = tuple[sympy.Expr, sympy.Expr]

_ZERO, _ONE = sympy.S.Zero, sympy.S.One


def is_complex(expression: sympy.Expr) -> bool:
    return IMAGINARY in symbols_of(expression)


def joined(real: sympy.Expr, imaginary: sympy.Expr) -> sympy.Expr:
    return real + IMAGINARY * imaginary


@functools.lru_cache(maxsize=100_000)
def split(expression: sympy.Expr) -> Parts:
    """The real and the imaginary part of an expression, in which all other symbols are real."""
    if not is_complex(expression):
        return expression, _ZERO
    if expression == IMAGINARY:
        return _ZERO, _ONE
    real, imaginary = _of_call(expression, [split(argument) for argument in expression.args])
    return checked(real), checked(imaginary)


def real_parts(expression: sympy.Expr) -> list[sympy.Expr]:
    """The real part, and then the imaginary part unless that is zero."""
    real, imaginary = split(expression)
    return [real] if imaginary == 0 else [real, imaginary]


def _of_call(call: sympy.Expr, arguments: list[Parts]) -> Parts:
    reals, imaginaries = zip(*arguments, strict=True)
    if all(part == 0 for part in imaginaries):
        return call.func(*reals), _ZERO
    if call.is_Add:
        return sympy.Add(*reals), sympy.Add(*imaginaries)
    if call.is_Mul:
        return functools.reduce(_product, arguments)
    if call.is_Pow and call.exp.is_Integer:
        return _whole_power(arguments[0], int(call.exp))
    if call.is_Pow or isinstance(call, Power):
        return _exp(*_product(_log(*arguments[0]), arguments[1]))
    if isinstance(call, Where) and imaginaries[0] == 0:
        return Where(*reals), Where(reals[0], *imaginaries[1:])
    if isinstance(call, Switch | Where):
        raise InputError("complex numbers have no order; compare re(...), im(...) or abs(...)")
    if (name := type(call).__name__) not in _OF_PARTS:
        raise InputError(f"{name} takes only real arguments")
    return _OF_PARTS[name](*arguments[0])


def _product(first: Parts, second: Parts) -> Parts:
    (a, b), (c, d) = first, second
    return a * c - b * d, a * d + b * c


def _whole_power(base: Parts, exponent: int) -> Parts:
    """The power, by repeated squaring."""
    if exponent < 0:
        a, b = _whole_power(base, -exponent)
        return a / (a**2 + b**2), -b / (a**2 + b**2)
    if exponent < 2:
        return base if exponent else (_ONE, _ZERO)
    half = _whole_power(base, exponent // 2)
    a, b = map(checked, _product(half, half))
    return _product((a, b), base) if exponent % 2 else (a, b)


def _exp(a: sympy.Expr, b: sympy.Expr) -> Parts:
    size = FUNCTIONS["exp"][1](a)
    return size * sympy.cos(b), size * sympy.sin(b)


def _log(a: sympy.Expr, b: sympy.Expr) -> Parts:
    """The principal value, whose imaginary part lies in (−π, π]."""
    return sympy.log(a**2 + b**2) / 2, sympy.atan2(b, a)


def _sin(a: sympy.Expr, b: sympy.Expr) -> Parts:
    return sympy.sin(a) * sympy.cosh(b), sympy.cos(a) * sympy.sinh(b)


def _cos(a: sympy.Expr, b: sympy.Expr) -> Parts:
    return sympy.cos(a) * sympy.cosh(b), -sympy.sin(a) * sympy.sinh(b)


def _sinh(a: sympy.Expr, b: sympy.Expr) -> Parts:
    return sympy.sinh(a) * sympy.cos(b), sympy.cosh(a) * sympy.sin(b)


def _cosh(a: sympy.Expr, b: sympy.Expr) -> Parts:
    return sympy.cosh(a) * sympy.cos(b), sympy.sinh(a) * sympy.sin(b)


_OF_PARTS: dict[str, Callable[[sympy.Expr, sympy.Expr], Parts]] = {
    "exp": _exp,
    "log": _log,
    "sin": _sin,
    "cos": _cos,
    "sinh": _sinh,
    "cosh": _cosh,
    "tan": lambda a, b: _product(_sin(a, b), _whole_power(_cos(a, b), -1)),
    "tanh": lambda a, b: _product(_sinh(a, b), _whole_power(_cosh(a, b), -1)),
}


def _modulus(a: sympy.Expr, b: sympy.Expr) -> sympy.Expr:
    """The root goes under an even power, so abs(psi)^2 is smooth where psi is zero."""
    return FUNCTIONS["abs"][1](a) if b == 0 else sympy.sqrt(a**2 + b**2)


def _taking_parts(f: Callable[..., sympy.Expr]) -> tuple[range, Callable[..., sympy.Expr]]:
    return range(1, 2), lambda value: f(*split(value))


# The functions that a study with complex fields has besides, in the form of `FUNCTIONS`.
COMPLEX_FUNCTIONS = {
    "re": _taking_parts(lambda a, _: a),
    "im": _taking_parts(lambda _, b: b),
    "conj": _taking_parts(lambda a, b: joined(a, -b)),
    "abs": _taking_parts(_modulus),
}
