"""The neural-tangents engine, which differentiates a `stax` kernel and is the reference."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from pinntk.errors import NoKernelError
from pinntk.kernels import stax_guards
from pinntk.kernels.base import Smoothness, network_smoothness
from pinntk.kernels.differentiated import DifferentiatedKernel
from pinntk.kernels.probe import probe
from pinntk.kernels.stax_chains import kernel_function
from pinntk.networks.activations import Activation, Basis
from pinntk.networks.embedding import Embedding
from pinntk.networks.wide import Chain
from pinntk.operators.functionals import Atoms
from pinntk.util.devices import is_traced
from pinntk.util.precision import float_type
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
    activation: Activation | None = static()

    @property
    def engine(self) -> str:
        return "neural-tangents"

    def values(self, x: Array, y: Array) -> Array:
        if self.embedding is not None:
            x, y = jax.vmap(self.embedding)(x), jax.vmap(self.embedding)(y)
        # Always with both arguments: with x2=None, a derivative in one would move both.
        return self.kernel_fn(x, y, self.kind)

    def derivative_tables(self, left: Atoms, right: Atoms) -> list[Array]:
        """The `table` of the NNGP kernel, and of the NTK if this is one."""
        kinds = dict.fromkeys(["nngp", self.kind])
        return [dataclasses.replace(self, kind=kind).table(left, right) for kind in kinds]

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


def stax_kernel(chain: Chain, kind: str) -> StaxKernel:
    """The kernel of a chain of layers, as neural-tangents' own layers compose it."""
    if not isinstance(chain.activation, str):
        _require_digits(chain.activation)
    function = kernel_function(chain.layers, chain.activation, chain.gate)
    return StaxKernel(chain.embedding, function, kind, chain.activation)


def _require_digits(basis: Basis) -> None:
    """Refuses a basis whose double sums, with weights of both signs, lose half of the digits."""
    weights = (own for one in basis.mixtures(float_type()) for own in one.weights.values())
    if sum(np.abs(own).sum() ** 2 for own in weights) > np.finfo(float_type()).eps ** -0.5:
        raise NoKernelError(
            f"in {float_type()} this engine loses too many digits for {basis}; use taylor"
        )
