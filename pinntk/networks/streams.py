"""Derivatives of a built-in network up to order 2, carried forward through its layers.

Nested `jvp` pays for every second derivative in every layer. But the chain rule is linear in them,
so a weighted sum of derivatives can travel as one stream, beside the first derivatives that its
product rule needs. That is the forward Laplacian, for any operator and with weights of each point.

Many points go along a last axis. XLA's CPU backend is then up to twice as fast as under `vmap`,
whose innermost loops are only as long as a layer is wide.
"""

import dataclasses
import operator
from collections.abc import Callable, Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from pinntk.networks.activations import with_derivatives
from pinntk.networks.embedding import Embedding
from pinntk.networks.module import Dense, Perceptron

Sum = Mapping[tuple[int, ...], Array | float]
"""The weights of derivatives, each named by the one or two coordinates that it is taken in."""


@dataclasses.dataclass(frozen=True)
class _Streams:
    """A layer's output with its `slopes` in some coordinates, and one total for each of `sums`."""

    value: Array
    slopes: dict[int, Array]
    totals: list[Array]
    sums: Sequence[Sum]

    def linear(self, value: Array, change: Callable[[Array], Array]) -> "_Streams":
        """The streams with a new `value`, and the linear map `change` applied to derivatives."""
        slopes = {axis: change(slope) for axis, slope in self.slopes.items()}
        return _Streams(value, slopes, [change(total) for total in self.totals], self.sums)

    def __add__(self, other: "_Streams") -> "_Streams":
        slopes = {axis: slope + other.slopes[axis] for axis, slope in self.slopes.items()}
        totals = [a + b for a, b in zip(self.totals, other.totals, strict=True)]
        return _Streams(self.value + other.value, slopes, totals, self.sums)

    def __sub__(self, other: "_Streams") -> "_Streams":
        return self + other.linear(-other.value, jnp.negative)

    def __mul__(self, other: "_Streams") -> "_Streams":
        one = self.linear(self.value * other.value, lambda stream: stream * other.value)
        two = other.linear(jnp.zeros_like(self.value), lambda stream: stream * self.value)
        return (one + two).curved(1, self, other).curved(1, other, self)

    def curved(self, factor: Array | float, f: "_Streams", g: "_Streams") -> "_Streams":
        """These streams with factor · Σ weight · ∂_i f ∂_j g added to each total."""
        totals = []
        for total, weights in zip(self.totals, self.sums, strict=True):
            # The slopes go first, because in a first layer they can be the same at every point.
            terms = [f.slopes[k[0]] * g.slopes[k[1]] * w for k, w in weights.items() if len(k) == 2]
            totals.append(total + factor * sum(terms[1:], terms[0]) if terms else total)
        return dataclasses.replace(self, totals=totals)

    def through(self, layer: Dense) -> "_Streams":
        return self.linear(layer(self.value), layer.without_bias)

    def activated(self, activation: str) -> "_Streams":
        """The streams after an activation φ, by ∂_i ∂_j φ(z) = φ′ ∂_i ∂_j z + φ″ ∂_i z ∂_j z."""
        order = max((len(axes) for weights in self.sums for axes in weights), default=0)
        phi = with_derivatives(activation, self.value, order)
        streams = self.linear(phi[0], lambda stream: phi[1] * stream)
        return streams.curved(phi[2], self, self) if order == 2 else streams


def propagate(
    network: Perceptron, x: Float[Array, "dim *points"], sums: Sequence[Sum]
) -> tuple[Array, dict[int, Array], list[Array]]:
    """The fields at x, their derivatives in each coordinate of a second derivative, and `sums`."""
    u = network.forward(
        [operator.methodcaller("through", layer) for layer in network.layers],
        operator.methodcaller("activated", network.activation),
        _embedded(network.embedding.get_value(), x, sums),
    )
    return u.value, u.slopes, u.totals


def _embedded(embed: Embedding, x: Array, sums: Sequence[Sum]) -> _Streams:
    def derivative(y: Array, axes: tuple[int, ...]) -> Array:
        if not axes:
            return embed(y)
        direction = np.eye(len(y), dtype=y.dtype)[axes[0]]
        return jax.jvp(lambda z: derivative(z, axes[1:]), (y,), (direction,))[1]

    def at_points(axes: tuple[int, ...]) -> Array:
        if x.ndim == 1:
            return derivative(x, axes)
        if axes and embed.affine:  # the same everywhere, which spares the first layer its products
            return derivative(x[:, 0], axes)[:, None]
        return jax.vmap(lambda y: derivative(y, axes), 1, 1)(x)

    needed = {axis for weights in sums for axes in weights if len(axes) == 2 for axis in axes}
    totals: list = [sum(w * at_points(axes) for axes, w in weights.items()) for weights in sums]
    slopes = {axis: at_points((axis,)) for axis in sorted(needed)}
    return _Streams(at_points(()), slopes, totals, sums)
