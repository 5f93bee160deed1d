"""A traced program as a list of steps in NumPy."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax.extend.core import Literal

from pinntk.util.uncompiled.primitives import PRIMITIVES, is_known
from pinntk.util.uncompiled.size import needed_equations

Arrays = Sequence[np.ndarray]

_CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr"}  # with the key of what they call


class Unknown(Exception):
    """A program has a primitive that NumPy is not known to do."""


class Steps:
    """The steps that a closed `jaxpr` needs for its results. Raises `Unknown` if it cannot run."""

    def __init__(self, jaxpr: Any) -> None:
        self._jaxpr, self._constants = jaxpr.jaxpr, jaxpr.consts
        needed = needed_equations(self._jaxpr)
        self._steps = [(equation, _step(equation), last_read) for equation, last_read in needed]

    def __call__(self, *inputs: Any) -> list[np.ndarray]:
        given = zip(
            [*self._jaxpr.constvars, *self._jaxpr.invars], [*self._constants, *inputs], strict=True
        )
        values = {name: np.asarray(value, name.aval.dtype) for name, value in given}

        def read(atom: Any) -> np.ndarray:
            is_literal = isinstance(atom, Literal)
            return np.asarray(atom.val, atom.aval.dtype) if is_literal else values[atom]

        for equation, run, last_read in self._steps:
            found = run(*map(read, equation.invars))
            results = found if equation.primitive.multiple_results else [found]
            for name, result in zip(equation.outvars, results, strict=True):
                values[name] = np.asarray(result, name.aval.dtype)
            for name in last_read:
                del values[name]
        return list(map(read, self._jaxpr.outvars))


steps_of = functools.lru_cache(256)(Steps)


def _step(equation: Any) -> Callable[..., Any]:
    name = equation.primitive.name
    if name in _CALLS:
        return steps_of(equation.params[_CALLS[name]])
    if name == "scan":
        return _scan(equation)
    if name == "while":
        return _while(equation)
    if not is_known(equation):
        raise Unknown(name)
    return functools.partial(PRIMITIVES[name], **equation.params)


def _scan(equation: Any) -> Callable[..., Arrays]:
    """What has one more axis outside the body than inside is scanned over, or stacked."""
    inner, length = equation.params["jaxpr"], equation.params["length"]
    if not length:
        raise Unknown("an empty scan")
    body, order = steps_of(inner), slice(None, None, -1 if equation.params["reverse"] else 1)
    whole = _of_equal_rank(equation.invars, inner.jaxpr.invars)
    carried = _of_equal_rank(equation.outvars, inner.jaxpr.outvars)

    def run(*inputs: np.ndarray) -> Arrays:
        constants, carry, stacked = inputs[: whole - carried], inputs[whole - carried : whole], []
        for turn in range(length)[order]:
            results = body(*constants, *carry, *(x[turn] for x in inputs[whole:]))
            carry = tuple(results[:carried])
            stacked.append(results[carried:])
        return [*carry, *map(np.stack, zip(*stacked[order], strict=True))]

    return run


def _of_equal_rank(outside: Sequence[Any], inside: Sequence[Any]) -> int:
    return sum(a.aval.ndim == b.aval.ndim for a, b in zip(outside, inside, strict=True))


def _while(equation: Any) -> Callable[..., Arrays]:
    goes_on, body = (steps_of(equation.params[key]) for key in ("cond_jaxpr", "body_jaxpr"))
    if equation.params["cond_jaxpr"].out_avals[0].ndim:
        raise Unknown("a loop under vmap")
    first = equation.params["cond_nconsts"]
    second = first + equation.params["body_nconsts"]

    def run(*inputs: np.ndarray) -> Arrays:
        carry: Arrays = inputs[second:]
        while goes_on(*inputs[:first], *carry)[0]:
            carry = body(*inputs[first:second], *carry)
        return carry

    return run
