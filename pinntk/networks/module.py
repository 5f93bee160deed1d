"""The Flax NNX module of a network description."""

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from pinntk.networks.activations import FUNCTIONS
from pinntk.networks.architectures.base import Layer
from pinntk.networks.description import Network
from pinntk.networks.embedding import Bounds, embedding
from pinntk.resources import float_type, require_memory


class Frozen(nnx.Variable):
    """State that is not trained. As data rather than structure, it changes without recompiling."""


class Dense(nnx.Module):
    def __init__(self, layer: Layer, random: np.random.Generator) -> None:
        # Drawn by NumPy, so that a seed gives the same network in any precision on any device.
        weights = layer.w_init * random.standard_normal((layer.fan_in, layer.fan_out))
        self.linear = nnx.Linear(
            layer.fan_in,
            layer.fan_out,
            use_bias=False,
            param_dtype=float_type(),
            kernel_init=functools.partial(_given, weights),
            rngs=nnx.Rngs(0),
        )
        self.bias = nnx.Param(jnp.asarray(layer.b_init * random.standard_normal(layer.fan_out)))
        self.gains = Frozen(jnp.asarray([layer.w_gain, layer.b_gain]))

    def __call__(self, h: Array) -> Array:
        return self.without_bias(h) + self.gains[1] * self.bias[...]

    def without_bias(self, h: Array) -> Array:
        return self.gains[0] * self.linear(h)


def _given(weights: np.ndarray, *_: Any) -> Array:
    return jnp.asarray(weights)


class Perceptron(nnx.Module):
    """Maps one point to the values of all fields."""

    def __init__(self, network: Network, domain: Bounds | int, fields: int, seed: int) -> None:
        embed = embedding(network, domain, seed)
        table = network.design.layers(embed.size, fields)
        require_memory(
            16 * sum(layer.fan_in * layer.fan_out for layer in table),
            f"network: {network.depth} layers of width {network.width}",
            "use a narrower network",
        )
        random = np.random.default_rng([seed, 0])
        self.embedding = Frozen(embed)
        self.activation = network.nonlinearity
        self.layers = nnx.List([Dense(layer, random) for layer in table])
        self.forward = network.design.forward

    def __call__(self, x: Float[Array, " dim"]) -> Float[Array, " fields"]:
        embedded = self.embedding.get_value()(x)
        return self.forward(list(self.layers), FUNCTIONS[self.activation], embedded)
