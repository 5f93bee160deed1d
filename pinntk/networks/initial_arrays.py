"""The arrays with which a built-in network starts, drawn from a seed."""

import zlib
from typing import Any, NamedTuple

import jax
import numpy as np

from pinntk.networks.description import Network
from pinntk.networks.embedding import Bounds, embedding
from pinntk.networks.wide import Layer
from pinntk.util.memory import require_memory
from pinntk.util.precision import float_type


class InitialArrays(NamedTuple):
    """The trained and the frozen arrays of a `Perceptron`, nested as its attributes are."""

    params: dict[str, Any]
    frozen: dict[str, Any]


def initial_arrays(network: Network, domain: Bounds | int, fields: int, seed: int) -> InitialArrays:
    """NumPy draws them, so that a seed gives the same network in any precision on any device."""
    embed, dtype = embedding(network, domain, seed), float_type()
    table = network.design.layers(embed.size, fields)
    _require_room(network, table)
    random = np.random.default_rng([seed, 0])
    # Random weight factorisation (Wang et al., arXiv:2210.01274), from a stream of its own.
    apart = np.random.default_rng([seed, 2]) if network.factorized else None
    layers = [_dense(layer, random, apart, dtype) for layer in table]
    layers += [{"factor": np.asarray(one.first, dtype)} for one in network.design.scalars()]
    frozen = [{"gains": np.asarray([layer.w_gain, layer.b_gain], dtype)} for layer in table]
    for number, layer in enumerate(table):
        if not layer.trained:
            frozen[number] |= layers[number]
            layers[number] = {}
    return InitialArrays({"layers": layers}, {"embedding": embed, "layers": frozen})


def stacked_arrays(
    network: Network, domain: Bounds, fields: int, seed: int, count: int
) -> InitialArrays:
    """The arrays of `count` networks, whose parameters are stacked and whose embedding is one."""
    frozen = initial_arrays(network, domain, fields, seed).frozen
    _require_room(network, count * network.design.layers(frozen["embedding"].size, fields))
    each = [initial_arrays(network, domain, fields, own_seed(seed, k)) for k in range(count)]
    params = jax.tree.map(lambda *arrays: np.stack(arrays), *(one.params for one in each))
    return InitialArrays(params, frozen)


def own_seed(seed: int, part: int | str) -> int:
    """The seed of one `part` of a network, whose draws are independent of the other parts'."""
    entropy = [seed, 3, zlib.crc32(str(part).encode())]
    return int(np.random.SeedSequence(entropy).generate_state(1, np.uint64)[0])


def _require_room(network: Network, layers: list[Layer]) -> None:
    require_memory(
        16 * sum(layer.fan_in * layer.fan_out for layer in layers),
        f"network: {len(layers) - 1} layers of width {network.width}",
        "use a narrower network",
    )


def _dense(
    layer: Layer, random: np.random.Generator, scales: np.random.Generator | None, dtype: np.dtype
) -> dict[str, Any]:
    """One layer's parameters. With `scales`, its weights W are split into V diag(scale)."""
    weights = layer.w_init * random.standard_normal((layer.fan_in, layer.fan_out))
    bias = layer.b_init * random.standard_normal(layer.fan_out)
    arrays: dict[str, Any] = {"bias": np.asarray(bias, dtype)}
    if scales is not None:
        scale = scales.lognormal(1, 0.1, layer.fan_out)
        weights, arrays["scale"] = weights / scale, np.asarray(scale, dtype)
    return arrays | {"linear": {"kernel": np.asarray(weights, dtype)}}
