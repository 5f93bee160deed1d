"""The kernels of a partition, in which each subdomain has a network of its own under a window.

Two rows meet only in the subdomains that cover both. A row is in at most one subdomain of each
colour of the `Cover`, so a block is a sum over the colours, and not over the subdomains.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from pinntk.kernels.base import Kernel, Smoothness
from pinntk.networks.cover import Cover
from pinntk.operators import indices as multi
from pinntk.operators.functionals import Atoms
from pinntk.operators.indices import Indices
from pinntk.util.pytrees import pytree


@pytree
@dataclasses.dataclass(frozen=True)
class PatchKernel(Kernel):
    """The kernel Σ_j w_j(x) w_j(x′) k(x − c_j, x′ − c_j), where k is the `base` of every patch."""

    base: Kernel
    cover: Cover

    @property
    def engine(self) -> str:
        return self.base.engine

    def smoothness(self, atoms: Atoms) -> Smoothness:
        return self.base.smoothness(atoms)

    @property
    def uses_one_core(self) -> bool:
        return self.base.uses_one_core

    def tile_size(self, a: Atoms, b: Atoms) -> int:
        return self.base.tile_size(like_local(a), like_local(b))

    def worth_compiling(self, a: Atoms, b: Atoms) -> bool:
        return self.base.worth_compiling(a, b)

    def prepare(self, atoms: Atoms, partner: Indices) -> Any:
        def of_colour(colour: Array) -> Any:
            numbers, local = self.cover.local_rows(atoms, colour)
            return numbers, self.base.prepare(local, multi.lower_set(partner))

        return lax.map(of_colour, self.cover.colours)

    def tile(self, left: Any, right: Any) -> Array:
        return over_colours(self.base.tile, left, right)


def over_colours(tile: Callable[[Any, Any], Array], left: Any, right: Any) -> Array:
    """The sum over the colours of a `tile`, kept where the two rows have the same subdomain."""

    def of_colour(sides: Any) -> Array:
        (numbers, one), (others, other) = sides
        return jnp.where(numbers[:, None] == others, tile(one, other), 0)

    return lax.map(of_colour, (left, right)).sum(axis=0)


def like_local(atoms: Atoms) -> Atoms:
    """Rows with the shapes of `Cover.local_rows`, from which the size of a tile follows."""
    keys = multi.lower_set(atoms.indices)
    shape = *atoms.coefficients.shape[:2], len(keys)
    coefficients: Any = jax.ShapeDtypeStruct(shape, atoms.coefficients.dtype)
    return Atoms(atoms.points, coefficients, keys)
