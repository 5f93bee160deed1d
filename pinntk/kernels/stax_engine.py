"""The neural-tangents engine, which differentiates a `stax` kernel and is the reference."""

import dataclasses
import functools
import math
import warnings
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from pinntk.errors import NoKernelError
from pinntk.kernels import stax_guards, stax_layers, stax_loader
from pinntk.kernels.base import Smoothness, network_smoothness
from pinntk.kernels.differentiated import DifferentiatedKernel
from pinntk.kernels.probe import probe
from pinntk.networks.description import Network
from pinntk.networks.embedding import Embedding
from pinntk.operators.functionals import Atoms
from pinntk.util.devices import is_traced
from pinntk.util.pytrees import pytree, static


@pytree
@dataclasses.dataclass(frozen=True)
class StaxKernel(DifferentiatedKernel):
    """The infinite-width kernel that a neural-tangents `kernel_fn` computes.

    `activation` is None for a user's own `kernel_fn`, whose smoothness has to be probed.
    """

    embedding: Embedding | None
    kernel_fn: Callable[..., Array] = static()
    kind: str = static()
    activation: str | None = static()

    @property
    def engine(self) -> str:
        return "neural-tangents"

    def values(self, x: Array, y: Array) -> Array:
        if self.embedding is not None:
            x, y = jax.vmap(self.embedding)(x), jax.vmap(self.embedding)(y)
        # Always with both arguments: with x2=None, a derivative in one would move both.
        return self.kernel_fn(x, y, self.kind)

    def smoothness(self, atoms: Atoms) -> Smoothness:
        if self.activation:
            return network_smoothness(self.activation, self.kind)
        if is_traced(atoms.points):
            points = np.zeros(atoms.points.shape, atoms.points.dtype)
        else:
            points = np.asarray(atoms.points)
        # Without jit, since a cached trace of the user's function would not reach its layers.
        with stax_guards.hazards() as found, jax.ensure_compile_time_eval(), jax.disable_jit():
            nearest_origin = jnp.asarray(points[None, np.abs(points).sum(axis=1).argmin()])
            self.values(nearest_origin, nearest_origin)
        for hazard in found:
            if atoms.order >= hazard.from_order:
                raise NoKernelError(f"this stax kernel cannot be used: {hazard.reason}")
        return probe(self.values, atoms, f"the {self.kind.upper()} of this stax model")

    def tile_size(self, a: Atoms, b: Atoms) -> int:
        mixed = self.activation not in ("erf", "sin", "gelu", "relu")
        return max(4, super().tile_size(a, b) // (4 if mixed else 1))

    def worth_compiling(self, a: Atoms, b: Atoms) -> bool:
        # The graph triples with each order. A few tiles are done sooner than it compiles, and
        # beyond order 2 on both sides it takes too long to compile at all.
        return a.order + b.order <= 4 and len(a) * len(b) > 4 * self.tile_size(a, b) ** 2


@functools.cache
def kernel_function(network: Network, inputs: int, fields: int) -> Any:
    """The `stax` kernel of `network`, on its embedded inputs."""
    layers = network.design.limit(inputs, fields)
    stax = stax_loader.load()
    stack: list[Any] = []
    gain = 1.0
    for layer in layers:
        # A standard stax layer has no gain, so the activation after it has to apply that.
        activation = stax.Sin(b=gain) if gain != 1 else stax_layers.activation(network.nonlinearity)
        w_std = layer.w_init * math.sqrt(layer.fan_in)
        gain = layer.w_gain
        if layer.w_init == layer.b_init == 1:
            dense = stax.Dense(layer.fan_out, w_std * gain, layer.b_gain)
            gain = 1
        elif gain == layer.b_gain and (gain == 1 or network.nonlinearity == "sin"):
            dense = stax.Dense(layer.fan_out, w_std, layer.b_init, parameterization="standard")
        else:
            raise NoKernelError("stax has no layer with these gains; use the taylor engine")
        if not stack:
            stack.append(dense)
            continue
        block = stax.serial(activation, dense)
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
