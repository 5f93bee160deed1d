"""The kernel of several independent networks, each of which gives its own fields."""

import dataclasses
import functools
import operator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from pinntk.kernels.base import Kernel, Smoothness
from pinntk.networks.wide import Role, roles_on
from pinntk.operators import indices as multi
from pinntk.operators.functionals import Atoms
from pinntk.operators.indices import Indices
from pinntk.util.devices import all_placed
from pinntk.util.pytrees import pytree, static


@pytree
@dataclasses.dataclass(frozen=True)
class BlockKernel(Kernel):
    """The sum of the kernels of `networks`, each on the share of a row that its role concerns.

    `pieces` maps points to the part that gives each field there, if some networks have parts.
    """

    networks: tuple[Kernel, ...]
    roles: tuple[Role, ...] = static()
    pieces: Any = None

    @property
    def engine(self) -> str:
        return self.networks[0].engine

    def smoothness(self, atoms: Atoms) -> Smoothness:
        each = [network.smoothness(atoms) for network in self.networks]
        return min(each, key=lambda smoothness: smoothness.order)

    @property
    def uses_one_core(self) -> bool:
        return all(network.uses_one_core for network in self.networks)

    def tile_size(self, a: Atoms, b: Atoms) -> int:
        return min(
            network.tile_size(
                *(jax.eval_shape(functools.partial(_share, role, None), x) for x in (a, b))
            )
            for network, role in zip(self.networks, self.roles, strict=True)
        )

    def worth_compiling(self, a: Atoms, b: Atoms) -> bool:
        return all(network.worth_compiling(a, b) for network in self.networks)

    def prepare(self, atoms: Atoms, partner: Indices) -> tuple[Any, ...]:
        parts = None if self.pieces is None else self.pieces(jnp.asarray(atoms.points))
        return tuple(
            network.prepare(_share(role, parts, atoms), multi.along(partner, role.axes)[0])
            for network, role in zip(self.networks, self.roles, strict=True)
        )

    def tile(self, left: tuple[Any, ...], right: tuple[Any, ...]) -> Array:
        parts = zip(self.networks, left, right, strict=True)
        return functools.reduce(operator.add, (network.tile(*sides) for network, *sides in parts))


def on_each_piece(kernel: Kernel, pieces: Any, dimension: int) -> BlockKernel:
    """Independent copies of one `kernel`, on each of the `pieces` that has a network."""
    roles = roles_on(pieces, dimension)
    return BlockKernel((kernel,) * len(roles), roles, all_placed(pieces))


def _share(role: Role, parts: Array | None, atoms: Atoms) -> Atoms:
    """What `atoms` ask of one network, in its own coordinates and of its own fields."""
    indices, places = multi.along(atoms.indices, role.axes)
    selection = (places[:, None] == np.arange(len(indices))).astype(atoms.coefficients.dtype)
    coefficients = jnp.asarray(atoms.coefficients)[:, np.array(role.fields)] @ selection
    if parts is not None and role.part is not None:
        coefficients *= parts[:, np.array(role.fields), None] == role.part
    return Atoms(jnp.asarray(atoms.points)[:, np.array(role.axes)], coefficients, indices)
