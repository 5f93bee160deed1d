"""Weighted sums of a model's derivatives at one point, by the cheapest route that it offers.

Any function can be differentiated by nested `jax.jvp`. A built-in network can instead carry
*streams* through its layers: its value, first derivatives and sums of second derivatives, as in the
forward Laplacian. It then also takes many points, along a last axis of every array.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float

from pinntk.operators import indices as multi
from pinntk.operators.derivatives import derivatives
from pinntk.operators.indices import Indices

# Each stream is written out in the graph, where nested `jvp` shares one `vmap` among them all.
_MOST_STREAMED = 24


def streamed(u: Any, indices: Indices) -> bool:
    """Whether the model `u` can carry these derivatives through its layers; see `Model.streams`."""
    small = multi.order(indices) <= 2 and len(indices) <= _MOST_STREAMED
    return small and getattr(u, "has_streams", False)


def stream_count(indices: Indices, sums: int) -> int:
    """How many streams `combined` carries for a number of `sums`, each over a single field."""
    return 1 + len(_second_order_axes(indices)) + min(sums, len(_own_streams(indices)))


def table(
    u: Callable[[Array], Array], x: Array, indices: Indices
) -> Float[Array, "fields indices"]:
    """The derivatives D^α u_field(x), for every field and each α of `indices`."""
    if not streamed(u, indices):
        return derivatives(u, x, indices).T
    return _table(u.streams, x, indices)[0]  # type: ignore[attr-defined]


def table_and_sums(
    u: Callable[[Array], Array],
    x: Array,
    indices: Indices,
    coefficients: Mapping[tuple[int, int, int], Array],
) -> tuple[Float[Array, "fields indices"], dict[int, Array]]:
    """A `table` in which some derivatives are 0, and for each row the weighted sum of those.

    `coefficients` are by row, field and place among `indices`. Their derivatives are summed if the
    sums take fewer streams. In Burgers' equation, u_t − ν u_xx then takes one in place of two.
    """
    own = _own_streams(indices)
    sums: dict[tuple[int, int], dict[tuple[int, ...], Array]] = defaultdict(dict)
    for (row, field, place), coefficient in coefficients.items():
        if (axes := multi.to_axes(indices[place])) in own:
            sums[row, field][axes] = coefficient
    if len(sums) >= len(set().union(*sums.values())) or not streamed(u, indices):
        return table(u, x, indices), {}
    values, totals = _table(u.streams, x, indices, list(sums.values()))  # type: ignore[attr-defined]
    by_row: dict[int, Array] = {}
    for (row, field), total in zip(sums, totals, strict=True):
        by_row[row] = by_row.get(row, 0) + total[field]
    return values, by_row


def apply(
    u: Callable[[Array], Array],
    x: Array,
    indices: Indices,
    coefficients: Float[Array, "rows fields indices"],
) -> Float[Array, " rows"]:
    """Apply rows of coefficients to `u` at x: Σ coefficients[row, field, α] · D^α u_field(x)."""
    if not streamed(u, indices):
        return (coefficients * derivatives(u, x, indices).T).sum(axis=(1, 2))
    return combined(u.streams, x, indices, coefficients)  # type: ignore[attr-defined]


def combined(streams: Callable[..., Any], x: Array, indices: Indices, coefficients: Array) -> Array:
    """Compute `apply` from a model's `streams`, with one for each sum if that takes fewer."""
    rows, fields = coefficients.shape[:2]
    if rows * fields >= len(_own_streams(indices)):
        return (coefficients * _table(streams, x, indices)[0]).sum(axis=(1, 2))
    sums = [
        {multi.to_axes(index): weights[i] for i, index in enumerate(indices) if any(index)}
        for weights in coefficients.reshape(rows * fields, *coefficients.shape[2:])
    ]
    value, _, totals = streams(x, sums)
    parts = jnp.stack([total[k % fields] for k, total in enumerate(totals)])
    parts = parts.reshape(rows, *value.shape)
    for i, index in enumerate(indices):
        if not any(index):
            parts += coefficients[:, :, i] * value
    return parts.sum(axis=1)


def _table(
    streams: Callable[..., Any],
    x: Array,
    indices: Indices,
    sums: Sequence[Mapping[Any, Array]] = (),
) -> tuple[Array, list[Array]]:
    """The table of derivatives, with 0 for those that are in `sums`, and the totals of these."""
    summed = set().union(*sums)
    separate = [axes for axes in _own_streams(indices) if axes not in summed]
    value, slopes, totals = streams(x, [*({axes: 1.0} for axes in separate), *sums])
    found = {(): value, **{(axis,): slope for axis, slope in slopes.items()}}
    found |= dict(zip(separate, totals, strict=False))
    found |= {axes: jnp.zeros_like(value) for axes in summed}
    values = jnp.stack([found[multi.to_axes(index)] for index in indices], axis=1)
    return values, totals[len(separate) :]


def _second_order_axes(indices: Indices) -> set[int]:
    """The coordinates that occur in some second derivative."""
    return {axis for index in indices if sum(index) == 2 for axis in multi.to_axes(index)}


def _own_streams(indices: Indices) -> list[tuple[int, ...]]:
    """The derivatives that need a stream of their own, not being by-products of a second one."""
    free = {(), *((axis,) for axis in _second_order_axes(indices))}
    return [axes for axes in map(multi.to_axes, indices) if axes not in free]
