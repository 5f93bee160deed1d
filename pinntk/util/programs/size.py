"""The size of a traced program: how much there is to compile, and how much work one call is."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from jax.extend.core import ClosedJaxpr, Jaxpr, Literal

from pinntk.util.programs.primitives import VIEWS

_PRODUCTS_PER_ENTRY = 10  # in a product of matrices
_TURNS = 8  # that a `while` loop is assumed to take


class Size(NamedTuple):
    """The `equations` to compile, and the `steps` and the `work` of running them once.

    The work is counted in entries of arrays, and `largest` is the entries of the largest array.
    """

    equations: int
    steps: int
    work: float
    largest: int


@functools.lru_cache(1024)
def size_of(jaxpr: Jaxpr) -> Size:
    return _together([_size_of_equation(equation) for equation, _ in needed_equations(jaxpr)])


def needed_equations(jaxpr: Jaxpr) -> list[tuple[Any, set[Any]]]:
    """The equations that the results need, each with the variables that no later one reads."""
    found, needed = [], _variables(jaxpr.outvars)
    for equation in reversed(jaxpr.eqns):
        if equation.effects or not needed.isdisjoint(equation.outvars):
            read = _variables(equation.invars)
            found.append((equation, read - needed))
            needed |= read
    return found[::-1]


def _variables(atoms: Sequence[Any]) -> set[Any]:
    return {atom for atom in atoms if not isinstance(atom, Literal)}


def _size_of_equation(equation: Any) -> Size:
    name = equation.primitive.name
    if inner := [size_of(jaxpr) for jaxpr in inner_programs(list(equation.params.values()))]:
        turns = equation.params["length"] if name == "scan" else _TURNS if name == "while" else 1
        return _together(inner, turns)
    if name in VIEWS:
        return Size(1, 1, 0, 0)
    entries = max((atom.aval.size for atom in equation.outvars), default=0)
    return Size(1, 1, max(entries, _read_entries(equation)), entries)


def inner_programs(given: Any) -> Iterator[Jaxpr]:
    if isinstance(given, ClosedJaxpr):
        yield given.jaxpr
    elif isinstance(given, Jaxpr):
        yield given
    elif isinstance(given, list | tuple):
        for part in given:
            yield from inner_programs(part)


def _read_entries(equation: Any) -> float:
    """The work of reading an equation's arrays, or of the products in a `dot_general`."""
    shapes = [atom.aval.shape for atom in equation.invars]
    if equation.primitive.name != "dot_general":
        return max(map(math.prod, shapes), default=0)
    summed = equation.params["dimension_numbers"][0][0]
    products = equation.outvars[0].aval.size * math.prod(shapes[0][axis] for axis in summed)
    return products / _PRODUCTS_PER_ENTRY + sum(map(math.prod, shapes))


def _together(sizes: Sequence[Size], turns: int = 1) -> Size:
    equations, steps, works, largest = zip(Size(0, 0, 0, 0), *sizes, strict=True)
    return Size(sum(equations), turns * sum(steps), turns * sum(works), max(largest))
