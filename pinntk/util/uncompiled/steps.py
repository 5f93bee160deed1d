"""A traced program as a list of steps in NumPy, with an estimate of the work that they are."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jax.extend.core import Literal

from pinntk.util.uncompiled.primitives import PRIMITIVES, VIEWS, is_known

Arrays = Sequence[np.ndarray]

_PER_STEP = 5000  # entries that take as long as Python's own work on one step
_PRODUCTS_PER_ENTRY = 10  # in a product of matrices
_TURNS = 8  # that a `while` loop is assumed to take
_CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr"}  # with the key of what they call


class Unknown(Exception):
    """A program has a primitive that NumPy is not known to do."""


class Size(NamedTuple):
    """The `equations` to compile, the `work` in entries of arrays, and the `largest` array."""

    equations: int
    work: float
    largest: int


class _Step(NamedTuple):
    equation: Any
    run: Callable[..., Any]
    size: Size


class _Instruction(NamedTuple):
    """A step with its arrays' places in a list. It is the last to read those that it `frees`."""

    run: Callable[..., Any]
    reads: list[int]
    writes: list[tuple[int, Any]]  # each with its type
    frees: list[int]
    has_many_results: bool


class Steps:
    """The steps that a closed `jaxpr` needs for its results. Raises `Unknown` if it cannot run."""

    def __init__(self, jaxpr: Any) -> None:
        self._constants = jaxpr.consts
        self._places: dict[Any, int] = {}  # of the variables, among the values
        self._values: list[Any] = []  # as they are at the start, which is None but for literals
        self._inputs = self._with_types([*jaxpr.jaxpr.constvars, *jaxpr.jaxpr.invars])
        self._outputs = list(map(self._place, jaxpr.jaxpr.outvars))
        self._instructions: list[_Instruction] = []
        needed, sizes = _variables(jaxpr.jaxpr.outvars), []
        for equation in reversed(jaxpr.jaxpr.eqns):
            if equation.effects or needed & set(equation.outvars):
                step, read = _step(equation), _variables(equation.invars)
                self._instructions.append(self._instruction(step, last_use_of=read - needed))
                sizes.append(step.size)
                needed |= read
        self._instructions.reverse()
        self.size = _together(sizes)

    def __call__(self, *inputs: Any) -> list[np.ndarray]:
        values = self._values.copy()
        for (place, dtype), given in zip(self._inputs, [*self._constants, *inputs], strict=True):
            values[place] = np.asarray(given, dtype)
        for run, reads, writes, frees, has_many_results in self._instructions:
            found = run(*[values[place] for place in reads])
            if has_many_results:
                for (place, dtype), result in zip(writes, found, strict=True):
                    values[place] = np.asarray(result, dtype)
            else:
                place, dtype = writes[0]
                values[place] = np.asarray(found, dtype)
            for place in frees:
                values[place] = None
        return [values[place] for place in self._outputs]

    def _instruction(self, step: _Step, last_use_of: set[Any]) -> _Instruction:
        equation = step.equation
        return _Instruction(
            step.run,
            reads=list(map(self._place, equation.invars)),
            writes=self._with_types(equation.outvars),
            frees=list(map(self._place, last_use_of)),
            has_many_results=equation.primitive.multiple_results,
        )

    def _with_types(self, variables: Sequence[Any]) -> list[tuple[int, Any]]:
        return [(self._place(variable), variable.aval.dtype) for variable in variables]

    def _place(self, atom: Any) -> int:
        """The place of a variable or a literal among the values. A new one is added to them."""
        is_literal = isinstance(atom, Literal)
        if is_literal:
            self._values.append(np.asarray(atom.val, atom.aval.dtype))
            return len(self._values) - 1
        if atom not in self._places:
            self._places[atom] = len(self._values)
            self._values.append(None)
        return self._places[atom]


steps_of = functools.lru_cache(256)(Steps)


def _variables(atoms: Sequence[Any]) -> set[Any]:
    return {atom for atom in atoms if not isinstance(atom, Literal)}


def _together(sizes: Sequence[Size], times: int = 1) -> Size:
    equations, works, largest = zip(Size(0, 0, 0), *sizes, strict=True)
    return Size(sum(equations), times * sum(works), max(largest))


def _step(equation: Any) -> _Step:
    name = equation.primitive.name
    if name in _CALLS:
        called = steps_of(equation.params[_CALLS[name]])
        return _Step(equation, called, called.size)
    if name == "scan":
        return _scan(equation)
    if name == "while":
        return _while(equation)
    if not is_known(equation):
        raise Unknown(name)
    entries = 0 if name in VIEWS else equation.outvars[0].aval.size
    work = max(entries, 0 if name in VIEWS else _read_entries(equation))
    run = functools.partial(PRIMITIVES[name], **equation.params)
    return _Step(equation, run, Size(1, _PER_STEP + work, entries))


def _read_entries(equation: Any) -> float:
    """The work of reading an equation's arrays, or of the products in a `dot_general`."""
    shapes = [atom.aval.shape for atom in equation.invars]
    if equation.primitive.name != "dot_general":
        return max(map(math.prod, shapes), default=0)
    summed = equation.params["dimension_numbers"][0][0]
    products = equation.outvars[0].aval.size * math.prod(shapes[0][axis] for axis in summed)
    return products / _PRODUCTS_PER_ENTRY + sum(map(math.prod, shapes))


def _scan(equation: Any) -> _Step:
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

    return _Step(equation, run, _together([body.size], length))


def _of_equal_rank(outside: Sequence[Any], inside: Sequence[Any]) -> int:
    return sum(a.aval.ndim == b.aval.ndim for a, b in zip(outside, inside, strict=True))


def _while(equation: Any) -> _Step:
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

    return _Step(equation, run, _together([goes_on.size, body.size], _TURNS))
