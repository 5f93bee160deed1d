"""Several networks as one model, in which each gives its own fields from its own coordinates."""

import dataclasses
import functools
import operator
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from pinntk.errors import InputError, NoKernelError
from pinntk.networks.description import Network
from pinntk.networks.embedding import Bounds, named_bounds
from pinntk.networks.initial_arrays import own_seed
from pinntk.networks.module import BuiltInModule, Frozen, Traits
from pinntk.networks.streams import Streams, Sum
from pinntk.networks.wide import Blocks, Role
from pinntk.operators import indices as multi
from pinntk.operators.indices import Indices


@dataclasses.dataclass(frozen=True)
class SeveralNetworks:
    """The description of several networks, by their `places` in a study, with their `roles`.

    It has the `module` and the `wide` limit of an `Architecture`. A network's initial weights
    depend on the seed and on its place alone, so they stay when another network changes.
    `pieces` maps points to the part that gives each field there, if some networks have parts.
    """

    places: tuple[str, ...]
    networks: tuple[Network, ...]
    roles: tuple[Role, ...]
    pieces: Any = None

    def module(self, domain: Bounds | int, fields: int, seed: int) -> "SeveralModules":
        return SeveralModules(self._each("module", domain, seed), self.roles, self.pieces)

    def wide(self, domain: Bounds | int, fields: int, seed: int, kind: str) -> Blocks:
        return Blocks(tuple(self._each("wide", domain, seed, kind)), self.roles, self.pieces)

    def _each(self, method: str, domain: Bounds | int, seed: int, *rest: str) -> list:
        """The results of one method of every architecture. A fault names its network."""
        bounds, found = list(named_bounds(domain).items()), []
        for place, network, role in zip(self.places, self.networks, self.roles, strict=True):
            own_domain = dict(bounds[axis] for axis in role.axes)
            own = seed if place == "network" else own_seed(seed, place)
            try:
                build = getattr(network.design, method)
                found.append(build(own_domain, len(role.fields), own, *rest))
            except NoKernelError as error:
                raise NoKernelError(f"{place}: {error}") from None
            except InputError as error:
                raise InputError(place + str(error).removeprefix("network")) from None
        return found


class SeveralModules(BuiltInModule):
    """The module of several networks. `roles` say which fields each gives, and what it sees."""

    def __init__(
        self, networks: Sequence[BuiltInModule], roles: tuple[Role, ...], pieces: Any = None
    ) -> None:
        self.networks = nnx.List(networks)
        self.roles = nnx.static(roles)
        self.pieces = nnx.data(None if pieces is None else Frozen(pieces))

    @property
    def traits(self) -> Traits:
        each = [network.traits for network in self.networks]
        dimension = len({axis for role in self.roles for axis in role.axes})
        # A network that sees fewer coordinates has a far smaller grid.
        are_cheap = all(
            traits.is_separable or len(role.axes) < dimension
            for traits, role in zip(each, self.roles, strict=True)
        )
        is_separable = (
            self.pieces is None and are_cheap and any(traits.is_separable for traits in each)
        )
        return Traits(all(traits.is_linear for traits in each), is_separable)

    @property
    def _order(self) -> np.ndarray:
        """The place of each field among the networks' outputs, taken in turn."""
        return np.argsort([field for role in self.roles for field in role.fields])

    def __call__(self, x: Array) -> Array:
        pairs = zip(self.networks, self.roles, strict=True)
        outputs = [(role, net(x[np.array(role.axes)])) for net, role in pairs]
        if self.pieces is None:
            return jnp.concatenate([own for _, own in outputs])[self._order]
        parts = self._parts_at(x)
        return sum(self._among_all_fields(role, parts, own) for role, own in outputs)  # type: ignore[return-value]

    def streams(self, x: Array, sums: Sequence[Sum], axes: Sequence[int]) -> Streams:
        parts, found = self._parts_at(x), []
        for network, role in zip(self.networks, self.roles, strict=True):
            own = network.streams(x[np.array(role.axes)], sums, [axes[k] for k in role.axes])
            found.append(own.mapped(functools.partial(self._among_all_fields, role, parts)))
        return functools.reduce(operator.add, found)

    def _parts_at(self, x: Array) -> Array | None:
        """The part that gives each field at x, as [fields, *points]."""
        return None if self.pieces is None else self.pieces.get_value()(x.T).T

    def _among_all_fields(self, role: Role, parts: Array | None, outputs: Array) -> Array:
        """One network's outputs in the places of its fields, with zero wherever it gives none."""
        own = dict(zip(role.fields, outputs, strict=True))
        zero = jnp.zeros_like(outputs[0])
        count = 1 + max(field for one in self.roles for field in one.fields)
        every = jnp.stack([own.get(field, zero) for field in range(count)])
        return every if role.part is None else jnp.where(parts == role.part, every, 0)

    def on_grid(self, lines: Sequence[Array], indices: Indices) -> Array:
        shape, tables = [len(line) for line in lines], []
        for network, role in zip(self.networks, self.roles, strict=True):
            own, places = multi.along(indices, role.axes)
            table = network.on_grid([lines[axis] for axis in role.axes], own)
            table = jnp.concatenate([table, jnp.zeros_like(table[:, :1])], axis=1)[:, places]
            unseen = [2 + axis for axis in range(len(lines)) if axis not in role.axes]
            table = jnp.expand_dims(table, unseen)
            tables.append(jnp.broadcast_to(table, (*table.shape[:2], *shape)))
        return jnp.concatenate(tables)[self._order]
