"""Whole rows of a finite network's Jacobian J, and the matrix J P Jᵀ, which needs them."""

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float

from pinntk.kernels.finite import FiniteKernel, row_gradient
from pinntk.kernels.tiles import equal_places, places
from pinntk.linalg import matrices
from pinntk.linalg.device import Matrix, algebra, kept
from pinntk.networks.model import Model
from pinntk.operators.functionals import Atoms, Functionals, concatenate
from pinntk.util.devices import on_cpu
from pinntk.util.memory import device_budget
from pinntk.util.programs.choice import cheaply

_TILE = 256
_MOST_HELD = 2**30  # bytes, on a CPU

Tile = tuple[list[Atoms], Array]  # each row's one or two atoms, and its slopes in the unknowns


def row_blocks(
    kernel: FiniteKernel, rows: Functionals, factors: Float[np.ndarray, " rows"]
) -> Iterator[Float[Matrix, "block columns"]]:
    """The rows of diag(factors) J in blocks. The columns are the parameters and then the unknowns.

    Blocks have one size for any number of rows, so that they compile once. The last is cut back.
    """
    numbers = places(len(rows), min(len(rows), _largest_tile(kernel.model.size)))
    tiles = jax.device_get(_tiles(rows, numbers))
    for number, own in enumerate(numbers):
        (atoms, *partners), slopes = jax.tree.map(operator.itemgetter(number), tiles)
        block = _scaled_gradients(kernel, atoms, slopes, factors[own])
        if partners and partners[0].coefficients.any():  # few tiles have a periodic pair
            block += _scaled_gradients(kernel, partners[0], 0 * slopes, factors[own])
        block = kept(block)
        left = len(rows) - number * len(own)
        yield block if len(own) <= left else matrices.part(block, slice(left), slice(None))


def preconditioned(
    model: Model, rows: Functionals, outputs: Functionals, precondition: Callable[[Array], Array]
) -> tuple[Float[Matrix, "rows rows"], Float[Matrix, "outputs rows"]]:
    """The kernel J P Jᵀ on `rows`, and from `outputs` to them, for the pytree `precondition` P.

    P J is held for as many tiles as fit in memory, and J is computed again for each such group.
    The two kinds of rows share their tiles, which then compile once.
    """
    count = len(rows)
    columns = model.size + rows.sensitivities.shape[1]
    both = concatenate([rows, outputs])
    own = equal_places(count, _largest_tile(columns))
    size = own.shape[1]
    others = np.minimum(count + np.arange(len(outputs) + -len(outputs) % size), len(both) - 1)
    tiles = jax.device_get(cheaply(_tiles, both, np.vstack([own, others.reshape(-1, size)])))
    number = len(tiles[1])
    room = min(device_budget() // 4, _MOST_HELD) if on_cpu() else device_budget() // 4
    held = max(room // (size * columns * rows.sensitivities.dtype.itemsize), 1)
    blocks: list[list[Matrix]] = [[] for _ in range(number)]
    for first in range(0, len(own), held):
        group = []
        for i in range(first, number):
            tile = jax.tree.map(operator.itemgetter(i), tiles)
            left = cheaply(_gradients, model, tile, calls=number)
            if i < min(first + held, len(own)):
                group.append(cheaply(_applied, precondition, left, calls=len(own)))
            blocks[i] += [kept(cheaply(_product, left, right, calls=number)) for right in group]
    return _joined(blocks[: len(own)], blocks[len(own) :], sizes=(count, len(outputs)))


@algebra
def _joined(xp: Any, lower: list[list[Any]], below: list[list[Any]], sizes: tuple[int, int]) -> Any:
    zero = xp.zeros_like(lower[0][0])
    whole = xp.block([row + [zero] * (len(lower) - len(row)) for row in lower])
    whole = whole[: sizes[0], : sizes[0]]
    return xp.tril(whole) + xp.tril(whole, -1).T, xp.block(below)[: sizes[1], : sizes[0]]


def _largest_tile(columns: int) -> int:
    return max(min(_TILE if on_cpu() else 8 * _TILE, device_budget() // (128 * columns)), 1)


@jax.jit
def _tiles(rows: Functionals, numbers: Array) -> Tile:
    atoms = rows.atoms
    sides = [atoms.take(numbers)]
    if len(rows.owners):
        second = (
            jnp.arange(len(rows)).at[rows.owners].set(jnp.arange(len(rows), len(atoms)))[numbers]
        )
        partners = atoms.take(second)
        paired = (second >= len(rows))[..., None, None]
        sides.append(Atoms(partners.points, paired * partners.coefficients, atoms.indices))
    return sides, rows.sensitivities[numbers]


@jax.jit
def _scaled_gradients(
    kernel: FiniteKernel, atoms: Atoms, sensitivities: Array, factors: Array
) -> Array:
    # The factors go into the coefficients, which saves a pass over the far larger gradients.
    scaled = Atoms(atoms.points, factors[:, None, None] * atoms.coefficients, atoms.indices)
    return jnp.concatenate([kernel.gradients(scaled), factors[:, None] * sensitivities], axis=1)


@jax.jit
def _gradients(model: Model, tile: Tile) -> Float[Array, "rows columns"]:
    sides, sensitivities = tile
    gradients = jax.vmap(functools.partial(row_gradient, model))(*sides)
    flat = jax.vmap(lambda gradient: ravel_pytree(gradient)[0])(gradients)
    return jnp.concatenate([flat, sensitivities], axis=1)


_applied = jax.jit(lambda precondition, block: jax.vmap(precondition)(block))
_product = jax.jit(lambda left, right: left @ right.T)
