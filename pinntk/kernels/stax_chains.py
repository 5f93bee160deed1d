"""The chain of layers of a built-in network, as layers of neural-tangents' `stax`."""

import functools
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array

from pinntk.errors import NoKernelError
from pinntk.kernels import stax_layers, stax_loader
from pinntk.kernels.stax_layers import StaxLayer
from pinntk.networks.activations import Activation, mixture
from pinntk.networks.wide import Gate, Layer, Units


@functools.cache
def kernel_function(
    layers: tuple[Layer, ...], activation: Activation, gate: Gate | None
) -> Callable[[Array, Array, str], Array]:
    """The `stax` kernel of these layers, on their embedded inputs."""
    stax = stax_loader.load()
    (_, first), *rest = _blocks(layers, activation)
    if gate:
        return functools.partial(_gated, first, rest, activation, gate)
    stack = [first]
    for layer, parts in zip(layers[1:], rest, strict=True):
        block = stax.serial(*parts)
        if layer.skip:
            block = stax.serial(
                stax.FanOut(2), stax.parallel(stax.Identity(), block), stax.FanInSum()
            )
        stack.append(block)
    kernel_fn = stax.serial(*stack)[2]

    def quiet(x: Array, y: Array, kind: str) -> Array:
        with warnings.catch_warnings():
            # A block ends in a fresh dense layer, so it is uncorrelated with the skip around it.
            warnings.filterwarnings("ignore", "`FanIn` layers assume")
            return kernel_fn(x, y, kind)

    return quiet


def _blocks(layers: Sequence[Layer], activation: Activation) -> list[tuple[StaxLayer, StaxLayer]]:
    """For each layer, the activation before it and its dense part."""
    stax = stax_loader.load()
    blocks, gain = [], 1.0
    for layer in layers:
        # A standard stax layer has no gain, so the activation after it has to apply that.
        before = stax.Sin(b=gain) if gain != 1 else stax_layers.activation(activation)
        w_std = layer.w_init * math.sqrt(layer.fan_in)
        gain = layer.w_gain
        if layer.w_init == layer.b_init == 1:
            dense = stax.Dense(layer.fan_out, w_std * gain, layer.b_gain)
            gain = 1
        elif gain == layer.b_gain and (gain == 1 or activation == "sin"):
            dense = stax.Dense(layer.fan_out, w_std, layer.b_init, parameterization="standard")
        else:
            raise NoKernelError("stax has no layer with these gains; use the taylor engine")
        blocks.append((before, dense if layer.trained else _untrained(dense)))
    return blocks


def _untrained(dense: StaxLayer) -> StaxLayer:
    """A first or later layer of a network whose parameters, up to this layer, are not trained."""
    init_fn, apply_fn, kernel_fn = dense

    @functools.wraps(kernel_fn)
    def without_ntk(*given: Any, **options: Any) -> Any:
        kernel = kernel_fn(*given, **options)
        return kernel if kernel.ntk is None else kernel.replace(ntk=jnp.zeros_like(kernel.ntk))

    return init_fn, apply_fn, without_ntk


def _gated(
    first: StaxLayer,
    blocks: Sequence[tuple[StaxLayer, StaxLayer]],
    activation: Any,
    gate: Gate,
    x: Array,
    y: Array,
    kind: str,
) -> Array:
    """The kernel of layers that a `gate` joins. stax's own product of branches would be wrong."""

    def mean(variance: Array) -> Array:
        return 0 * variance if activation == "sin" else mixture(activation, x.dtype).mean(variance)

    kernel, firsts = first[2](x, y), None
    for before, dense in blocks:
        left, right = mean(kernel.cov1), mean(kernel.cov2)
        kernel = before[2](kernel)
        units = [
            Units(left[:, None], right, kernel.nngp, kernel.ntk),
            Units(left, left, kernel.cov1, kernel.cov1),
            Units(right, right, kernel.cov2, kernel.cov2),
        ]
        firsts = firsts or units
        (nngp, ntk), (cov1, _), (cov2, _) = map(gate, units, firsts)
        kernel = dense[2](kernel.replace(nngp=nngp, ntk=ntk, cov1=cov1, cov2=cov2))
    return getattr(kernel, kind)
