"""Evaluates long sums of like terms, such as a Laplacian in 100 coordinates, on vectors.

Term by term, a sum would add as many operations to a program as it has terms, and XLA takes minutes
to compile the gradient of a few hundred.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import sympy
from jaxtyping import Array

from pinntk.operators.expressions import evaluate, symbols_of

_FEWEST_TERMS = 12


class _LongSum(NamedTuple):
    """The sum of one `template` over many values of its placeholders.

    `places` has, by term and placeholder, the number of the value to put in.
    """

    symbol: sympy.Symbol
    template: sympy.Expr
    places: np.ndarray


def evaluated(
    expressions: Sequence[sympy.Expr], parts: Mapping[tuple[sympy.Symbol, ...], Array]
) -> list[Array]:
    """The values of `expressions`. Each of the `parts` is a vector with those of its symbols."""
    shortened = [_with_long_sums(one, tuple(itertools.chain(*parts))) for one in expressions]
    needed = set().union(*(symbols_of(rest) for rest, _ in shortened))
    entries: dict[sympy.Symbol, Array] = {}
    for symbols, vector in parts.items():
        entries |= _entries(symbols, vector, needed)

    def value(rest: sympy.Expr, sums: list[_LongSum]) -> Array:
        known = dict(entries)
        for one in sums:
            values = jnp.concatenate(list(parts.values()))
            vectors = {_placeholder(k): values[column] for k, column in enumerate(one.places.T)}
            known[one.symbol] = jnp.sum(evaluate(one.template, vectors, jnp, jax.scipy.special))
        return evaluate(rest, known, jnp, jax.scipy.special)

    return [value(rest, sums) for rest, sums in shortened]


def _entries(
    symbols: Sequence[sympy.Symbol], vector: Array, needed: set[sympy.Symbol]
) -> dict[sympy.Symbol, Array]:
    """The values of the `needed` ones among the `symbols` of a vector.

    The gradient of an entry that is taken alone is a whole vector, padded with zeros. So a vector
    is taken apart at once, unless most of it is not needed.
    """
    numbers = [number for number, symbol in enumerate(symbols) if symbol in needed]
    entries = jnp.unstack(vector) if 4 * len(numbers) > len(symbols) else vector
    return {symbols[number]: entries[number] for number in numbers}


@functools.lru_cache(256)
def _with_long_sums(
    expression: sympy.Expr, symbols: tuple[sympy.Symbol, ...]
) -> tuple[sympy.Expr, list[_LongSum]]:
    """The expression with a new symbol in the place of each long sum, and those sums."""
    numbers = {symbol: number for number, symbol in enumerate(symbols)}
    sums: list[_LongSum] = []

    def shortened(part: sympy.Expr) -> sympy.Expr:
        terms = []
        for template, alike in _by_template(part.args, numbers).items():
            if len(alike) < _FEWEST_TERMS:
                terms += [term for term, _ in alike]
                continue
            terms.append(sympy.Symbol(f"sum {len(sums)}"))
            numbers_of_terms = np.array([places for _, places in alike])
            sums.append(_LongSum(terms[-1], template, numbers_of_terms))
        return sympy.Add(*terms)

    def is_long(part: sympy.Expr) -> bool:
        return bool(part.is_Add) and len(part.args) >= _FEWEST_TERMS

    if not any(map(is_long, expression.atoms(sympy.Add))):
        return expression, []
    return expression.replace(is_long, shortened), sums


def _by_template(
    terms: Sequence[sympy.Expr], numbers: Mapping[sympy.Symbol, int]
) -> dict[sympy.Expr, list[tuple[sympy.Expr, list[int]]]]:
    """The terms that differ only in their symbols, each with the numbers of those."""
    found = defaultdict(list)
    for term in terms:
        if not term.free_symbols <= numbers.keys():  # it holds a long sum itself
            found[term].append((term, list[int]()))
            continue
        own = sorted(term.free_symbols, key=numbers.__getitem__)
        template = term.xreplace({symbol: _placeholder(k) for k, symbol in enumerate(own)})
        found[template].append((term, [numbers[symbol] for symbol in own]))
    return found


def _placeholder(number: int) -> sympy.Symbol:
    return sympy.Symbol(f"placeholder {number}")
