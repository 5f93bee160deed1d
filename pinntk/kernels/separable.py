"""The infinite-width kernels of a separable network, from those of its one-dimensional factors.

A derivative of a product of functions of one coordinate each is the product of their derivatives.
So each factor gives a small table of its kernels' derivatives, and S = Π_i S_i and
Θ = Σ_i Θ_i Π_{j≠i} S_j are then formed for each pair of multi-indices.
"""

import collections
import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from pinntk.kernels.base import Kernel, Smoothness, square_tile
from pinntk.operators import indices as multi
from pinntk.operators.functionals import Atoms
from pinntk.operators.indices import Indices
from pinntk.util.pytrees import pytree, static


@pytree
@dataclasses.dataclass(frozen=True)
class _PreparedRows:
    atoms: Atoms
    groups: list[Any]  # what each factor has prepared, stacked as the factors are


@pytree
@dataclasses.dataclass(frozen=True)
class SeparableKernel(Kernel):
    """The NNGP kernel or the NTK of a separable network. Make one with `separable_kernel`.

    A factor is a kernel of one coordinate that has `derivative_tables`. Factors of one shape are
    stacked in one of the `groups`, so that they compile once. `axes` has their coordinates.
    """

    groups: tuple[Any, ...]
    axes: tuple[tuple[int, ...], ...] = static()

    @property
    def engine(self) -> str:
        return self.groups[0].engine

    def smoothness(self, atoms: Atoms) -> Smoothness:
        return self.groups[0].smoothness(atoms)

    @property
    def uses_one_core(self) -> bool:
        return self.groups[0].uses_one_core

    def tile_size(self, a: Atoms, b: Atoms) -> int:
        fastest = self.groups[0].tile_size(_like_one_line(a), _like_one_line(b))
        return square_tile(fastest, 6 * len(a.indices) * len(b.indices), a)

    def worth_compiling(self, a: Atoms, b: Atoms) -> bool:
        return self.groups[0].worth_compiling(_like_one_line(a), _like_one_line(b))

    def prepare(self, atoms: Atoms, partner: Indices) -> _PreparedRows:
        orders = _orders(atoms.indices)
        ones = jnp.ones((len(atoms), 1, len(orders)), atoms.points.dtype)

        def on_line(pair: Any) -> Any:
            factor, line = pair
            return factor.prepare(Atoms(line[:, None], ones, orders), _orders(partner))

        lines = [jnp.asarray(atoms.points).T[np.array(axes)] for axes in self.axes]
        pairs = zip(self.groups, lines, strict=True)
        return _PreparedRows(atoms, [lax.map(on_line, pair) for pair in pairs])

    def tile(self, left: _PreparedRows, right: _PreparedRows) -> Array:
        a, b = left.atoms, right.atoms

        def times_factor(so_far: tuple[Array, Array], inputs: Any) -> tuple[Any, None]:
            factor, one, other, orders, other_orders = inputs
            tables = [t[orders][:, other_orders] for t in factor.derivative_tables(one, other)]
            nngp, ntk = so_far
            return (nngp * tables[0], ntk * tables[0] + nngp * tables[-1]), None

        ones = jnp.ones((len(a.indices), len(b.indices), len(a), len(b)), a.points.dtype)
        kernels = ones, jnp.zeros_like(ones)
        for axes, *sides in zip(self.axes, self.groups, left.groups, right.groups, strict=True):
            orders = [np.array(atoms.indices).T[list(axes)] for atoms in (a, b)]
            kernels, _ = lax.scan(times_factor, kernels, (*sides, *orders))
        table = kernels[1] if self.groups[0].kind == "ntk" else kernels[0]
        return jnp.einsum("ifa,abij,jfb->ij", a.coefficients, table, b.coefficients)


def separable_kernel(factors: Sequence[Kernel]) -> SeparableKernel:
    """The kernel whose `factors` are these, one for each coordinate."""
    axes = collections.defaultdict(list)
    for axis, factor in enumerate(factors):
        leaves, structure = jax.tree.flatten(factor)
        axes[structure, *(leaf.shape for leaf in leaves)].append(axis)
    groups = [[factors[axis] for axis in own] for own in axes.values()]
    stacked = [jax.tree.map(lambda *leaves: np.stack(leaves), *group) for group in groups]
    return SeparableKernel(jax.device_put(tuple(stacked)), tuple(map(tuple, axes.values())))


def _orders(indices: Indices) -> Indices:
    """The derivatives in one coordinate, up to the highest that `indices` take in any."""
    return multi.up_to(max(map(max, indices)), 1)


def _like_one_line(atoms: Atoms) -> Atoms:
    """Rows with the shapes of those that a factor gets, from which the size of a tile follows."""
    orders, dtype = _orders(atoms.indices), atoms.points.dtype
    shapes = (len(atoms), 1), (len(atoms), 1, len(orders))
    points, coefficients = (np.broadcast_to(np.zeros((), dtype), shape) for shape in shapes)
    return Atoms(points, coefficients, orders)  # type: ignore[arg-type]
