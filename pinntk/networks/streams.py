"""Derivatives of a built-in network up to order 2, carried forward through its layers.

Nested `jvp` pays for every second derivative in every layer. But the chain rule is linear in them,
so a weighted sum of derivatives can travel as one stream, beside the first derivatives that its
product rule needs. That is the forward Laplacian, for any operator and with weights of each point.

Many points go along a last axis. XLA's CPU backend is then up to twice as fast as under `vmap`,
whose innermost loops are only as long as a layer is wide.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from pinntk.networks.activations import Activation, Elementwise, with_derivatives
from pinntk.util.pytrees import pytree

Sum = Mapping[tuple[int, ...], Array | float]
"""The weights of derivatives, each named by the one or two coordinates that it is taken in."""

Arrays = tuple[Array, dict[int, Array], list[Array]]  # the value, slopes and totals of `Streams`


@pytree
@dataclasses.dataclass(frozen=True)
class Streams:
    """A layer's output with its `slopes` in some coordinates, and one total for each of `sums`.

    A slope that a product rule needs, and that is not listed, is zero.
    """

    value: Array
    slopes: dict[int, Array]
    totals: list[Array]
    sums: Sequence[Sum]

    def linear(self, value: Array, change: Callable[[Array], Array]) -> "Streams":
        """The streams with a new `value`, and the linear map `change` applied to derivatives."""
        slopes = {axis: change(slope) for axis, slope in self.slopes.items()}
        return Streams(value, slopes, [change(total) for total in self.totals], self.sums)

    def mapped(self, change: Callable[[Array], Array]) -> "Streams":
        """The streams after the linear map `change`."""
        return self.linear(change(self.value), change)

    def __add__(self, other: "Streams") -> "Streams":
        both = {k: slope + other.slopes[k] for k, slope in self.slopes.items() if k in other.slopes}
        totals = [a + b for a, b in zip(self.totals, other.totals, strict=True)]
        slopes = self.slopes | other.slopes | both
        return Streams(self.value + other.value, slopes, totals, self.sums)

    def __sub__(self, other: "Streams") -> "Streams":
        return self + other.mapped(jnp.negative)

    def __mul__(self, other: "Streams") -> "Streams":
        one = self.mapped(lambda stream: stream * other.value)
        two = other.linear(jnp.zeros_like(self.value), lambda stream: stream * self.value)
        return (one + two).curved(1, self, other).curved(1, other, self)

    def curved(self, factor: Array | float, f: "Streams", g: "Streams") -> "Streams":
        """These streams with factor · Σ weight · ∂_i f ∂_j g added to each total."""
        totals = []
        for total, weights in zip(self.totals, self.sums, strict=True):
            pairs = [k for k in weights if len(k) == 2 and k[0] in f.slopes and k[1] in g.slopes]
            # The slopes go first, because in a first layer they can be the same at every point.
            terms = [f.slopes[i] * g.slopes[j] * weights[i, j] for i, j in pairs]
            totals.append(total + factor * sum(terms[1:], terms[0]) if terms else total)
        return dataclasses.replace(self, totals=totals)

    def through(self, layer: Any) -> "Streams":
        """The streams after an affine `layer`, whose linear part is its `without_bias`."""
        return self.linear(layer(self.value), layer.without_bias)

    def activated(self, activation: Activation | Elementwise) -> "Streams":
        """The streams after an activation φ, by ∂_i ∂_j φ(z) = φ′ ∂_i ∂_j z + φ″ ∂_i z ∂_j z."""
        order = max((len(axes) for weights in self.sums for axes in weights), default=0)
        phi = with_derivatives(activation, self.value, order)
        copies = len(phi[0]) // len(self.value)  # several, if φ is a basis of functions
        z = self.mapped(lambda stream: jnp.concatenate([stream] * copies))
        streams = z.linear(phi[0], lambda stream: phi[1] * stream)
        return streams.curved(phi[2], z, z) if order == 2 else streams

    def arrays(self) -> Arrays:
        """The value, the slope in each coordinate of a second derivative, and the totals."""
        zero = jnp.zeros_like(self.value)
        slopes = {axis: self.slopes.get(axis, zero) for axis in _second_order_axes(self.sums)}
        return self.value, slopes, self.totals


def streams_of(
    function: Callable[[Array], Array],
    x: Float[Array, "dim *points"],
    sums: Sequence[Sum],
    axes: Sequence[int],
    affine: bool = False,
) -> Streams:
    """The streams of a cheap `function` of one point, by nested `jvp`.

    `axes` are the numbers by which the `sums` name the coordinates of x. The function does not
    depend on any other.
    """

    def derivative(y: Array, along: tuple[int, ...]) -> Array:
        if not along:
            return function(y)
        direction = np.eye(len(y), dtype=y.dtype)[axes.index(along[0])]
        return jax.jvp(lambda z: derivative(z, along[1:]), (y,), (direction,))[1]

    def at_points(along: tuple[int, ...]) -> Array:
        if x.ndim == 1:
            return derivative(x, along)
        if along and affine:  # the same everywhere, which spares the first layer its products
            return derivative(x[:, 0], along)[:, None]
        return jax.vmap(lambda y: derivative(y, along), 1, 1)(x)

    def total(weights: Sum) -> Array:
        terms = [w * at_points(along) for along, w in weights.items() if set(along) <= set(axes)]
        return sum(terms) if terms else jnp.zeros_like(value)  # type: ignore[return-value]

    value = at_points(())
    slopes = {axis: at_points((axis,)) for axis in _second_order_axes(sums) if axis in axes}
    return Streams(value, slopes, [total(weights) for weights in sums], sums)


def _second_order_axes(sums: Sequence[Sum]) -> list[int]:
    return sorted({axis for weights in sums for axes in weights if len(axes) == 2 for axis in axes})
