"""The Flax NNX modules from which built-in networks are made."""

import functools
import operator
import types
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from pinntk.networks.activations import function_of
from pinntk.networks.architectures.base import Architecture
from pinntk.networks.embedding import waves
from pinntk.networks.initial_arrays import InitialArrays
from pinntk.networks.products import transposed_product
from pinntk.networks.streams import Streams, Sum, streams_of
from pinntk.operators.derivatives import derivatives
from pinntk.operators.indices import Indices
from pinntk.util.precision import float_type

_NO_KEYS: Any = types.SimpleNamespace(params=lambda: None)  # real ones take time to compile


class Frozen(nnx.Variable):
    """An NNX variable that is not trained. It is data, so a new value needs no new compilation."""


class Stacked(nnx.Param):
    """A parameter of many small networks, which has one array for each along its first axis."""


class Traits(NamedTuple):
    """The properties of a built-in network that allow a shortcut."""

    is_linear: bool = False  # in its trained parameters
    is_separable: bool = False  # so that `on_grid` costs far less than a pass for each point
    has_patches: bool = False  # so that it has a `cover`, and a `subnetwork` for each patch


class BuiltInModule(nnx.Module):
    """The module of a built-in network, which maps one point to the values of all fields.

    It also carries its own derivatives, and uses the weights of a dense layer only by calling it.
    """

    @property
    def traits(self) -> Traits:
        return Traits()

    def __call__(self, x: Float[Array, " dim"]) -> Float[Array, " fields"]:
        return self.streams(x, [], range(len(x))).value

    def streams(
        self, x: Float[Array, "dim *points"], sums: Sequence[Sum], axes: Sequence[int]
    ) -> Streams:
        """The fields with their `sums` of derivatives, which call the coordinates of x `axes`."""
        raise NotImplementedError

    def on_grid(
        self, lines: Sequence[Float[Array, " line"]], indices: Indices
    ) -> Float[Array, "fields indices *grid"]:
        """The derivatives D^α u_field on the grid that has these `lines` as its axes."""
        mesh = jnp.stack(jnp.meshgrid(*lines, indexing="ij"), axis=-1)
        points = mesh.reshape(-1, len(lines))
        table = jax.vmap(lambda x: derivatives(self, x, indices).T, out_axes=-1)(points)
        return table.reshape(*table.shape[:2], *mesh.shape[:-1])


def linear_of(weights: Float[np.ndarray, "*stack fan_in fan_out"]) -> nnx.Linear:
    """An `nnx.Linear` without a bias that starts with these `weights`."""
    first = functools.partial(_typed, weights)
    return nnx.Linear(
        weights.shape[-2],
        weights.shape[-1],
        use_bias=False,
        param_dtype=float_type(),
        kernel_init=first,
        rngs=_NO_KEYS,
    )


class Dense(nnx.Module):
    """A dense layer, which takes a vector or a matrix with one column for each point.

    The arrays in `params` are trained, and those in `frozen` are not. With a `scale` for each unit,
    W is trained as V diag(scale). It starts with the same values.
    """

    def __init__(self, params: dict[str, Any], frozen: dict[str, Any]) -> None:
        arrays = params | frozen
        weights = arrays["linear"]["kernel"]
        kind: Any = Frozen
        if params:
            kind = nnx.Param if weights.ndim == 2 else Stacked
        self.linear = linear_of(weights)
        self.linear.kernel = kind(_typed(weights))
        self.bias = kind(arrays["bias"])
        self.gains = Frozen(arrays["gains"])
        self.scale = nnx.data(kind(arrays["scale"]) if "scale" in arrays else None)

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


class Perceptron(BuiltInModule):
    """A network of dense layers on an embedding, in the order that its `design` calls them."""

    def __init__(self, design: Architecture, arrays: InitialArrays) -> None:
        params, frozen = arrays
        dense = list(map(Dense, params["layers"], frozen["layers"]))
        scalings = [Scaling(layer["factor"]) for layer in params["layers"][len(dense) :]]
        self.embedding = Frozen(frozen["embedding"])
        self.activation = nnx.static(design.units)
        self.layers = nnx.List([*dense, *scalings])
        self.forward = design.forward

    @property
    def traits(self) -> Traits:
        *hidden, last = self.layers
        are_frozen = all(isinstance(getattr(layer, "bias", None), Frozen) for layer in hidden)
        return Traits(is_linear=are_frozen and getattr(last, "scale", None) is None)

    def rescale_outputs(self, means: np.ndarray, sizes: np.ndarray) -> None:
        """Makes each output vary about its mean by about its size, under the same steps.

        The sizes become the last layer's gains, so its parameters stay of order 1.
        """
        last: Any = self.layers[-1]
        last.gains = Frozen(_typed(np.stack([sizes, sizes])))
        last.bias = nnx.Param(_typed(means / sizes))

    def __call__(self, x: Float[Array, " dim"]) -> Float[Array, " fields"]:
        embedded = self.embedding.get_value()(x)
        return self.forward(list(self.layers), function_of(self.activation), embedded)

    def streams(self, x: Array, sums: Sequence[Sum], axes: Sequence[int]) -> Streams:
        embed = self.embedding.get_value()
        inputs = streams_of(embed.before_features, x, sums, axes, affine=not embed.periodic)
        return self.forward(
            [operator.methodcaller("through", layer) for layer in self.layers],
            operator.methodcaller("activated", self.activation),
            inputs if embed.frequencies is None else inputs.activated(waves),
        )
