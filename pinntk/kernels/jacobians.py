"""Whole rows of the Jacobian J, a tile at a time, and the matrices that need them."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float

from pinntk.kernels.finite import apply_rows
from pinntk.linalg.device import Matrix, algebra, kept
from pinntk.networks.model import Model
from pinntk.operators.functionals import Atoms, Functionals, concatenate
from pinntk.util.devices import on_cpu
from pinntk.util.memory import device_budget

_TILE = 256
_MOST_HELD = 2**30  # bytes, on a CPU

Tile = tuple[list[Atoms], Array]  # each row's one or two atoms, and its slopes in the unknowns


def normal_matrix(
    model: Model, rows: Functionals, weights: Float[Array, " rows"]
) -> Float[Array, "columns columns"]:
    """Jᵀ diag(weights) J, under `jit`. Its columns are the parameters, then the unknowns."""
    columns = model.size + rows.sensitivities.shape[1]
    places = _places(len(rows), columns)
    roots = jnp.pad(jnp.sqrt(weights), (0, places.size - len(rows))).reshape(places.shape)

    def add(total: Array, part: tuple[Tile, Array]) -> tuple[Array, None]:
        # Transposed beforehand, since XLA's quick products on a CPU take no transposed left side.
        block = lax.optimization_barrier((part[1][:, None] * _gradients(model, part[0])).T)
        return total + block @ block.T, None

    return lax.scan(add, jnp.zeros((columns, columns)), (_tiles(rows, places), roots))[0]


def preconditioned(
    model: Model, rows: Functionals, outputs: Functionals, precondition: Callable[[Array], Array]
) -> tuple[Float[Matrix, "rows rows"], Float[Matrix, "outputs rows"]]:
    """J P Jᵀ on `rows`, and from `outputs` to them. `precondition` is a pytree that applies P.

    P J is held for as many tiles as fit in memory, and J is computed again for each such group.
    The two kinds of rows share their tiles, which then compile once.
    """
    columns, count = model.size + rows.sensitivities.shape[1], len(rows)
    both, dtype = concatenate([rows, outputs]), rows.sensitivities.dtype
    own = _places(count, columns)
    size = own.shape[1]
    others = np.minimum(count + np.arange(len(outputs) + -len(outputs) % size), len(both) - 1)
    tiles = jax.device_get(_tiles(both, np.vstack([own, others.reshape(-1, size)])))
    number = len(tiles[1])
    room = min(device_budget() // 4, _MOST_HELD) if on_cpu() else device_budget() // 4
    held = max(room // (size * columns * dtype.itemsize), 1)
    blocks: list[list[Matrix]] = [[] for _ in range(number)]
    for first in range(0, len(own), held):
        group = []
        for i in range(first, number):
            left = _gradients(model, jax.tree.map(lambda x, i=i: x[i], tiles))
            if i < min(first + held, len(own)):
                group.append(_applied(precondition, left))
            blocks[i] += [kept(_product(left, right)) for right in group]
    return _joined(blocks[: len(own)], blocks[len(own) :], sizes=(count, len(outputs)))


@algebra
def _joined(xp: Any, lower: list[list[Any]], below: list[list[Any]], sizes: tuple[int, int]) -> Any:
    zero = xp.zeros_like(lower[0][0])
    whole = xp.block([row + [zero] * (len(lower) - len(row)) for row in lower])
    whole = whole[: sizes[0], : sizes[0]]
    return xp.tril(whole) + xp.tril(whole, -1).T, xp.block(below)[: sizes[1], : sizes[0]]


def _places(count: int, columns: int) -> np.ndarray:
    """Equal tiles of row numbers, filled up with the last."""
    most = max(min(_TILE if on_cpu() else 8 * _TILE, device_budget() // (128 * columns)), 1)
    tiles = math.ceil(count / most)
    return np.minimum(np.arange(tiles * math.ceil(count / tiles)), count - 1).reshape(tiles, -1)


@jax.jit
def _tiles(rows: Functionals, places: Array) -> Tile:
    atoms, sides = rows.atoms, [rows.atoms.take(places)]
    if len(rows.owners):
        second = (
            jnp.arange(len(rows)).at[rows.owners].set(jnp.arange(len(rows), len(atoms)))[places]
        )
        partners, paired = atoms.take(second), (second >= len(rows))[..., None, None]
        sides.append(Atoms(partners.points, paired * partners.coefficients, atoms.indices))
    return sides, rows.sensitivities[places]


@jax.jit
def _gradients(model: Model, tile: Tile) -> Float[Array, "rows columns"]:
    def gradient(sides: list[Atoms]) -> Any:
        atoms = jax.tree.map(lambda *parts: jnp.stack(parts), *sides)
        slope = jax.grad(lambda p: apply_rows(model.with_params(p), atoms).sum())(model.params)
        return ravel_pytree(slope)[0]

    return jnp.concatenate([jax.vmap(gradient)(tile[0]), tile[1]], axis=1)


_applied = jax.jit(lambda precondition, block: jax.vmap(precondition)(block))
_product = jax.jit(lambda left, right: left @ right.T)
