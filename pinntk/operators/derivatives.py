"""Chosen partial derivatives of any JAX function, by nested forward mode."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from pinntk.operators.indices import Indices, order, to_axes


def derivatives(
    f: Callable[[Array], Any], x: Float[Array, " dim"], indices: Indices, *, one_trace: bool = False
) -> Any:
    """The derivatives D^α f(x) for each α of `indices`, on a new first axis of every output.

    Derivatives of one length and kind share a `vmap`, so the graph does not grow with the
    dimension. `one_trace` pads them all to one length: more arithmetic, but `f` is traced once.
    """
    wanted = [to_axes(index) for index in indices]
    prefixes = {axes[:n] for axes in wanted for n in range(len(axes))}  # these come for free
    groups = defaultdict(list)
    for axes in wanted:
        if axes not in prefixes:
            padding = axes[-1:] * (order(indices) - len(axes)) if one_trace else ()
            groups[one_trace or (len(axes), len(set(axes)) == 1)].append(axes + padding)

    stacks: list[Any] = []  # each has the derivatives along the starts of one group's chains
    places: dict[tuple[int, ...], tuple[int, int]] = {}  # the stack of each, and its row there
    for chains in groups.values():
        value, towers = _along_chains(f, x, chains)
        for n, stack in enumerate([jax.tree.map(lambda leaf: leaf[None], value), *towers]):
            for member, chain in enumerate(chains):
                places.setdefault(chain[:n], (len(stacks), member))
            stacks.append(stack)

    # Rows that follow one another are taken at once, which in many coordinates is nearly all.
    runs: list[list[int]] = []
    for stack, row in map(places.__getitem__, wanted):
        if runs and runs[-1][::2] == [stack, row]:
            runs[-1][2] += 1
        else:
            runs.append([stack, row, row + 1])

    def joined(*leaves: Array) -> Array:
        return jnp.concatenate([leaves[stack][start:stop] for stack, start, stop in runs])

    return jax.tree.map(joined, *stacks)


def _along_chains(
    f: Callable[[Array], Any], x: Array, chains: Sequence[tuple[int, ...]]
) -> tuple[Any, list[Any]]:
    """Return f(x) and, for n = 1, 2, …, its derivative along the first n axes of each chain."""
    if not chains[0]:
        return f(x), []
    columns = list(zip(*chains, strict=True))
    # Equal columns share one array, so that XLA merges the repeated tangents of, say, ∂xx.
    directions = {column: np.eye(len(x), dtype=x.dtype)[list(column)] for column in columns}

    def nest(tangents: dict[tuple[int, ...], Any]) -> tuple[Any, list[Any]]:
        def tower(y: Array, n: int) -> list[Any]:
            if n == 0:
                return [f(y)]
            lower, higher = jax.jvp(lambda z: tower(z, n - 1), (y,), (tangents[columns[n - 1]],))
            return [*lower, higher[-1]]

        value, *rest = tower(x, len(columns))
        return value, rest

    if len(chains) == 1:  # without the broadcast that `vmap` adds to every product
        value, rest = nest({column: rows[0] for column, rows in directions.items()})
        return value, jax.tree.map(lambda leaf: leaf[None], rest)
    return jax.vmap(nest, out_axes=(None, 0))(directions)
