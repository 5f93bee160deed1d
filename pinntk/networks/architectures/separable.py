"""The separable PINN (Cho et al., arXiv:2306.15969), with a perceptron g_i for each coordinate.

A field is u(x) = Σ_r Π_i g_i(x_i)_r / √rank. On a grid, each perceptron and its derivatives are
needed only along one axis, and a matrix product gives the rest.
"""

import functools
import math
import operator
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from pinntk.networks.architectures.base import Architecture
from pinntk.networks.embedding import Bounds, named_bounds, require_coordinates
from pinntk.networks.initial_arrays import own_seed
from pinntk.networks.module import BuiltInModule, Traits
from pinntk.networks.streams import Streams, Sum
from pinntk.networks.wide import Product
from pinntk.operators.derivatives import derivatives
from pinntk.operators.indices import Indices


class Separable(Architecture):
    """A sum of `rank` products. Its limit is taken as first the width and then the rank grow."""

    own_keys = ("rank",)
    width_keys = ("width", "rank")
    tolerated_keys = ()

    @property
    def limit_caveat(self) -> str:
        return (
            "The limit of a separable network needs a large rank as well as a large width. At rank "
            f"{self.network.rank} its kernel stays random, and moves in training, however wide the "
            "network is. Both effects shrink as the rank grows."
        )

    def module(self, domain: Bounds | int, fields: int, seed: int) -> "SeparableModule":
        factors = [design.module(*rest) for design, *rest in self._factors(domain, fields, seed)]
        return SeparableModule(factors, self.network.rank)

    def limit_of(self, domain: Bounds | int, fields: int, seed: int) -> Product:
        factors = self._factors(domain, fields, seed)
        return Product(tuple(design.chain(*rest) for design, *rest in factors))

    def _factors(self, domain: Bounds | int, fields: int, seed: int) -> list[tuple]:
        """For each coordinate, the architecture of its perceptron, its domain, outputs and seed."""
        require_coordinates(self.network, domain)
        outputs = fields * self.network.rank
        return [
            (self.network.plain([name]).design, {name: ends}, outputs, own_seed(seed, axis))
            for axis, (name, ends) in enumerate(named_bounds(domain).items())
        ]


class SeparableModule(BuiltInModule):
    """The module of a separable network. The outputs of its `factors` run by field, then by r."""

    def __init__(self, factors: Sequence[BuiltInModule], rank: int) -> None:
        self.factors = nnx.List(factors)
        self.rank = rank

    @property
    def traits(self) -> Traits:
        return Traits(is_separable=len(self.factors) > 1)

    def streams(self, x: Array, sums: Sequence[Sum], axes: Sequence[int]) -> Streams:
        each = [g.streams(x[i : i + 1], sums, [axes[i]]) for i, g in enumerate(self.factors)]
        return functools.reduce(operator.mul, each).mapped(self._summed)

    def _summed(self, products: Array) -> Array:
        by_field = products.reshape(-1, self.rank, *products.shape[1:])
        return by_field.sum(axis=1) / math.sqrt(self.rank)

    def on_grid(self, lines: Sequence[Array], indices: Indices) -> Array:
        orders = np.array(indices).T
        *first, last = map(self._along_line, self.factors, lines, orders)
        products = first[0] / math.sqrt(self.rank)
        for table in first[1:]:
            products = products[:, :, :, None] * table[:, :, None]
            products = products.reshape(*table.shape[:2], -1, self.rank)
        values = jnp.einsum("fkir,fkjr->fkij", products, last)
        return values.reshape(*values.shape[:2], *map(len, lines))

    def _along_line(self, factor: BuiltInModule, line: Array, orders: np.ndarray) -> Array:
        """One perceptron's derivatives of these `orders`, as [fields, orders, points, rank]."""
        every = tuple((order,) for order in range(orders.max() + 1))
        table = jax.vmap(lambda x: derivatives(factor, x, every), out_axes=1)(line[:, None])
        table = table.reshape(len(every), len(line), -1, self.rank)
        return jnp.moveaxis(table[orders], 2, 0)
