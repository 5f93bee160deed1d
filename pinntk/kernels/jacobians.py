"""Whole rows of a finite network's Jacobian J, and the matrix J P Jᵀ, which needs them."""

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from pinntk.kernels.assembly import extra_tiles
from pinntk.kernels.tiles import equal_places, places
from pinntk.linalg import matrices
from pinntk.linalg.device import Matrix, algebra, kept
from pinntk.networks.model import Model
from pinntk.operators.functionals import Atoms, Functionals, concatenate
from pinntk.util.devices import on_cpu
from pinntk.util.memory import device_budget
from pinntk.util.precision import full_precision_products
from pinntk.util.programs.choice import cheaply

_TILE = 256
_MOST_HELD = 2**30  # bytes, on a CPU


class Differentiable(Protocol):
    """What this module needs of a `FiniteKernel`."""

    @property
    def model(self) -> Model: ...
    def gradients(self, atoms: Atoms) -> Float[Array, "atoms parameters"]: ...


class _Jacobian:
    """The Jacobian of some `rows`, a block at a time. `run` calls a jitted program."""

    def __init__(self, kernel: Differentiable, rows: Functionals, run: Callable[..., Any]) -> None:
        self._kernel, self._run = kernel, run
        self._rows = jax.device_get(rows)
        self._weights = self._rows.extra_weights()

    def block(self, numbers: np.ndarray, factors: np.ndarray) -> Float[Array, "block columns"]:
        """The rows of J with these `numbers`, each times its factor."""
        rows, slopes = self._rows, self._rows.sensitivities[numbers]
        gradients = functools.partial(self._run, _scaled_gradients, self._kernel)
        block = gradients(rows.atoms.take(numbers), slopes, factors)
        for extra, shares in extra_tiles(self._weights[numbers], len(numbers)):
            of_extra = gradients(rows.atoms.take(len(rows) + extra), 0 * slopes, 0 * factors + 1)
            with full_precision_products():
                block = self._run(_with_extra, block, factors[:, None] * shares, of_extra)
        return block


def row_blocks(
    kernel: Differentiable, rows: Functionals, factors: Float[np.ndarray, " rows"]
) -> Iterator[Float[Matrix, "block columns"]]:
    """The rows of diag(factors) J in blocks. The columns are the parameters and then the unknowns.

    Blocks have one size for any number of rows, so that they compile once. The last is cut back.
    """
    numbers = places(len(rows), min(len(rows), _largest_tile(kernel.model.size)))
    jacobian = _Jacobian(kernel, rows, operator.call)
    for number, own in enumerate(numbers):
        block = kept(jacobian.block(own, factors[own]))
        left = len(rows) - number * len(own)
        yield block if len(own) <= left else matrices.part(block, slice(left), slice(None))


def preconditioned(
    kernel: Differentiable,
    rows: Functionals,
    outputs: Functionals,
    precondition: Callable[[Array], Array],
) -> tuple[Float[Matrix, "rows rows"], Float[Matrix, "outputs rows"]]:
    """The kernel J P Jᵀ on `rows`, and from `outputs` to them, for the pytree `precondition` P.

    P J is held for as many tiles as fit in memory, and J is computed again for each such group.
    The two kinds of rows share their tiles, which then compile once.
    """
    count = len(rows)
    columns = kernel.model.size + rows.sensitivities.shape[1]
    both = concatenate([rows, outputs])
    own = equal_places(count, _largest_tile(columns))
    size = own.shape[1]
    others = np.minimum(count + np.arange(len(outputs) + -len(outputs) % size), len(both) - 1)
    tiles = np.vstack([own, others.reshape(-1, size)])
    number, ones = len(tiles), np.ones(size, rows.sensitivities.dtype)
    jacobian = _Jacobian(kernel, both, functools.partial(cheaply, calls=number))
    room = min(device_budget() // 4, _MOST_HELD) if on_cpu() else device_budget() // 4
    held = max(room // (size * columns * rows.sensitivities.dtype.itemsize), 1)
    blocks: list[list[Matrix]] = [[] for _ in range(number)]
    for first in range(0, len(own), held):
        group = []
        for i in range(first, number):
            left = jacobian.block(tiles[i], ones)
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
def _scaled_gradients(
    kernel: Differentiable, atoms: Atoms, sensitivities: Array, factors: Array
) -> Array:
    # The factors go into the coefficients, which saves a pass over the far larger gradients.
    scaled = Atoms(atoms.points, factors[:, None, None] * atoms.coefficients, atoms.indices)
    return jnp.concatenate([kernel.gradients(scaled), factors[:, None] * sensitivities], axis=1)


_with_extra = jax.jit(lambda block, shares, of_extra: block + shares @ of_extra)
_applied = jax.jit(lambda precondition, block: jax.vmap(precondition)(block))
_product = jax.jit(lambda left, right: left @ right.T)
