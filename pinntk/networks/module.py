"""The Flax NNX module of a network description."""

import functools
import types
from typing import Any

import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from pinntk.networks.activations import FUNCTIONS
from pinntk.networks.description import Network
from pinntk.networks.embedding import Bounds
from pinntk.networks.initial_arrays import initial_arrays
from pinntk.networks.products import transposed_product
from pinntk.util.precision import float_type

_NO_KEYS: Any = types.SimpleNamespace(params=lambda: None)  # real ones take time to compile


class Frozen(nnx.Variable):
    """An NNX variable that is not trained. It is data, so a new value needs no new compilation."""


def linear_of(weights: Float[np.ndarray, "fan_in fan_out"]) -> nnx.Linear:
    """An `nnx.Linear` without a bias that starts with these `weights`."""
    first = functools.partial(_typed, weights)
    return nnx.Linear(
        len(weights),
        weights.shape[1],
        use_bias=False,
        param_dtype=float_type(),
        kernel_init=first,
        rngs=_NO_KEYS,
    )


class Dense(nnx.Module):
    """A dense layer, which takes a vector or a matrix with one column for each point.

    With a `scale` for each unit, W is trained as V diag(scale). It starts with the same values.
    """

    def __init__(self, params: dict[str, Any], gains: np.ndarray) -> None:
        self.linear = linear_of(params["linear"]["kernel"])
        self.bias = nnx.Param(params["bias"])
        self.gains = Frozen(gains)
        self.scale = nnx.data(nnx.Param(params["scale"]) if "scale" in params else None)

    def __call__(self, h: Array) -> Array:
        bias = self.gains[1] * self.bias[...]
        return self.without_bias(h) + (bias if h.ndim == 1 else bias[:, None])

    def without_bias(self, h: Array) -> Array:
        """The layer's linear part, which is how it acts on a derivative."""
        gain = self.gains[0] if self.scale is None else self.gains[0] * self.scale[...]
        if h.ndim == 1:
            return gain * self.linear(h)
        return transposed_product(gain * self.linear.kernel[...], h)


class Scaling(nnx.Module):
    """A layer that multiplies by one trained number."""

    def __init__(self, factor: np.ndarray) -> None:
        self.factor = nnx.Param(factor)

    def __call__(self, h: Array) -> Array:
        return self.factor[...] * h

    without_bias = __call__


def _typed(values: Any, *_: Any) -> Any:
    return np.asarray(values, float_type())


class Perceptron(nnx.Module):
    """The module of a built-in network, which maps one point to the values of all fields."""

    def __init__(self, network: Network, domain: Bounds | int, fields: int, seed: int) -> None:
        params, frozen = initial_arrays(network, domain, fields, seed)
        gains = [layer["gains"] for layer in frozen["layers"]]
        dense = list(map(Dense, params["layers"], gains))
        scalings = [Scaling(layer["factor"]) for layer in params["layers"][len(dense) :]]
        self.embedding = Frozen(frozen["embedding"])
        self.activation = network.nonlinearity
        self.layers = nnx.List([*dense, *scalings])
        self.forward = network.design.forward

    def rescale_outputs(self, means: np.ndarray, sizes: np.ndarray) -> None:
        """Makes each output vary about its mean by about its size, under the same steps.

        The sizes become the last layer's gains, so its parameters stay of order 1.
        """
        last: Any = self.layers[-1]
        last.gains = Frozen(_typed(np.stack([sizes, sizes])))
        last.bias = nnx.Param(_typed(means / sizes))

    def __call__(self, x: Float[Array, " dim"]) -> Float[Array, " fields"]:
        embedded = self.embedding.get_value()(x)
        return self.forward(list(self.layers), FUNCTIONS[self.activation], embedded)
