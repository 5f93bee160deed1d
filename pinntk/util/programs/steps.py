"""A traced program as a list of steps in NumPy."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jax.extend.core import Literal

from pinntk.util.programs.primitives import ELEMENTWISE, WITH_PARAMETERS, is_known, is_plain
from pinntk.util.programs.size import needed_equations

Arrays = Sequence[np.ndarray]

_CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr"}  # with the key of what they call


class Unknown(Exception):
    """A program has a primitive that NumPy is not known to do."""


class _Step(NamedTuple):
    """One equation. It names its values by their places in one list, which is quick to read."""

    run: Callable[..., Any]
    reads: list[int]
    writes: list[tuple[int, np.dtype]]
    has_many_results: bool
    frees: list[int]


class Steps:
    """The steps that a closed `jaxpr` needs for its results. Raises `Unknown` if it cannot run."""

    def __init__(self, jaxpr: Any) -> None:
        program = jaxpr.jaxpr
        if not all(is_plain(name.aval) for name in (*program.constvars, *program.invars)):
            raise Unknown("an input that is no array of numbers, such as a random key")
        self._known: list[Any] = []  # the literals and the constants, with None for the rest
        self._places: dict[Any, int] = {}
        for name, value in zip(program.constvars, jaxpr.consts, strict=True):
            self._known[self._place(name)] = np.asarray(value, name.aval.dtype)
        self._inputs = [(self._place(name), name.aval.dtype) for name in program.invars]
        self._steps = [
            _Step(
                _function(equation),
                list(map(self._place, equation.invars)),
                [(self._place(name), name.aval.dtype) for name in equation.outvars],
                equation.primitive.multiple_results,
                list(map(self._place, last_read)),
            )
            for equation, last_read in needed_equations(program)
        ]
        self._outputs = list(map(self._place, program.outvars))

    def _place(self, atom: Any) -> int:
        if isinstance(atom, Literal):
            self._known.append(np.asarray(atom.val, atom.aval.dtype))  # type: ignore[attr-defined]
            return len(self._known) - 1
        if atom not in self._places:
            self._places[atom] = len(self._known)
            self._known.append(None)
        return self._places[atom]

    def __call__(self, *inputs: Any) -> list[np.ndarray]:
        values = self._known.copy()
        read = values.__getitem__
        for (place, dtype), value in zip(self._inputs, inputs, strict=True):
            values[place] = np.asarray(value, dtype)
        for run, reads, writes, has_many_results, frees in self._steps:
            found = run(*map(read, reads))
            if has_many_results:
                for (place, dtype), result in zip(writes, found, strict=True):
                    values[place] = np.asarray(result, dtype)
            else:
                place, dtype = writes[0]
                values[place] = np.asarray(found, dtype)
            for place in frees:
                values[place] = None
        return list(map(read, self._outputs))


steps_of = functools.lru_cache(256)(Steps)


def _function(equation: Any) -> Callable[..., Any]:
    name = equation.primitive.name
    if name in _CALLS:
        return steps_of(equation.params[_CALLS[name]])
    if name == "scan":
        return _scan(equation)
    if name == "while":
        return _while(equation)
    if not is_known(equation):
        raise Unknown(name)
    if name in ELEMENTWISE:
        return ELEMENTWISE[name]
    return functools.partial(WITH_PARAMETERS[name], **equation.params)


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
