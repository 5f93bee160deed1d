"""Kernels given by their values alone, which nested `jax.jvp` turns into blocks."""

import abc
import dataclasses
import math

import jax.numpy as jnp
from jaxtyping import Array, Float

from pinntk.kernels.base import Kernel, square_tile
from pinntk.operators.derivatives import derivatives
from pinntk.operators.functionals import Atoms
from pinntk.util.devices import on_cpu


@dataclasses.dataclass(frozen=True)
class DifferentiatedKernel(Kernel):
    """A kernel that is known by its `values`, and is differentiated by nested `jax.jvp`."""

    @abc.abstractmethod
    def values(self, x: Float[Array, "a dim"], y: Float[Array, "b dim"]) -> Float[Array, "a b"]:
        """The base kernel k₀ between each point of `x` and each of `y`."""

    def tile_size(self, a: Atoms, b: Atoms) -> int:
        copies = len(a.indices) * len(b.indices) * 2 ** (a.order + b.order)
        most_entries = (2**21 if on_cpu() else 2**26) // copies
        return square_tile(max(4, min(2048, math.isqrt(most_entries))), 4 * copies, a)

    def tile(self, left: Atoms, right: Atoms) -> Array:
        table = self.table(left, right)
        return jnp.einsum("ifa,abij,jfb->ij", left.coefficients, table, right.coefficients)

    def table(self, left: Atoms, right: Atoms) -> Float[Array, "indices other_indices a b"]:
        """The derivatives of k₀ that the two sides name, between their points."""
        # Entry (i, j) depends on points i and j alone, so one shift of a whole side differentiates
        # every entry at once.
        origin = jnp.zeros_like(left.points[0])

        def by_right(shift: Array) -> Array:
            def shifted(other: Array) -> Array:
                return self.values(left.points + shift, right.points + other)

            return derivatives(shifted, origin, right.indices, one_trace=True)

        return derivatives(by_right, origin, left.indices, one_trace=True)
