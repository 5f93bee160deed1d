"""The assembly of a kernel's matrix, columns and diagonal from square tiles.

Tiles are computed between atoms, which are functionals of one point. `fold` then sums them into
rows, and the rows' derivatives G in any unknowns add G Gᵀ.
"""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from pinntk.kernels import tiles
from pinntk.kernels.tiles import Tiled
from pinntk.operators.functionals import Atoms, Functionals
from pinntk.util.devices import is_repeated, is_traced, on_cpu
from pinntk.util.fusion import stored
from pinntk.util.precision import full_precision_products
from pinntk.util.programs.choice import cheaply

_TINY_BLOCK, _SMALL_BLOCK = 2**15, 2**18  # entries
_MOST_BORROWED = 64  # tiles, for a block that borrows the code of another


def matrix(kernel: Tiled, a: Functionals, b: Functionals | None) -> Array:
    """The kernel between the rows of `a` and those of `b`, or of `a` again if `b` is None."""
    if is_repeated() and kernel.prepares_much and len(a) * len(b or a) <= _TINY_BLOCK:
        with full_precision_products():
            return cheaply(_at_once, kernel, a, b)
    return _by_tiles(kernel, a, b)


def _by_tiles(kernel: Tiled, a: Functionals, b: Functionals | None) -> Array:
    symmetric = b is None
    b = a if b is None else b
    eager = not (kernel.worth_compiling(a.atoms, b.atoms) or is_traced((kernel, a, b)))
    host = not eager and tiles.on_host(kernel, a, b)
    first, second = a.atoms, b.atoms
    # A small block to the rows of a K borrows the code that was compiled for K.
    small = len(first) * len(second) <= _SMALL_BLOCK * (8 if kernel.prepares_much else 1)
    borrows = host and small and set(first.indices) <= set(second.indices)
    borrows &= len(first) <= _MOST_BORROWED * len(second)
    if borrows:
        first = jax.device_get(first).over(second.indices)
    largest = kernel.tile_size(first, second)
    if symmetric and not host and kernel.prepares_much and largest >= tiles.WIDE and on_cpu():
        # Up to twice the size, if that leaves few enough tiles to write them out with no loop.
        largest = min(max(largest, 8 * math.ceil(len(first) / tiles.FEW / 8) + 4), 2 * largest)

    def side(atoms: Atoms, partner: Atoms) -> tiles.Side:
        size = tiles.equal_size(len(second if borrows else atoms), largest)
        return tiles.side(kernel, atoms, size, partner.indices, host, few=small)

    with full_precision_products():
        with jax.disable_jit(eager):
            left = side(first, second)
            right = None if symmetric else side(second, first)
            whole = tiles.block(kernel, left, right, host, "Kernel tiles")
        if len(a.owners) or len(b.owners) or (a.sensitivities.size and b.sensitivities.size):
            return _folded(whole, a, b, symmetric)
    return whole


_at_once = jax.jit(_by_tiles)


@functools.partial(jax.jit, static_argnums=3)
def _folded(whole: Array, a: Functionals, b: Functionals, symmetric: bool) -> Array:
    whole = b.fold(a.fold(whole), axis=1)
    if a.sensitivities.size and b.sensitivities.size:
        # As a product of matrices beside the mirror, this takes XLA minutes to compile for a CPU.
        # It is stored, or else the two triangles would each be computed, with other round-off.
        whole = stored(whole + sum(map(jnp.outer, a.sensitivities.T, b.sensitivities.T)))
    return tiles.mirrored(whole) if symmetric else whole


def columns(kernel: Tiled, a: Functionals) -> Callable[[np.ndarray], Array]:
    """A function from row numbers to those columns of the kernel matrix on `a`."""
    atoms = a.atoms
    largest = kernel.tile_size(atoms, atoms)
    eager = not kernel.worth_compiling(atoms, atoms)
    host = not eager and tiles.on_host(kernel, a)
    size = tiles.equal_size(len(atoms), largest)
    with full_precision_products(), jax.disable_jit(eager):
        left = tiles.side(kernel, atoms, size, atoms.indices, host)
    known = jax.tree.map(np.asarray, a)
    second = np.full(len(a), -1)  # the number of each row's second atom, if it has one
    second[known.owners] = np.arange(len(a), len(atoms))

    def of_atoms(which: np.ndarray) -> Array:
        size = math.ceil(len(which) / math.ceil(len(which) / largest))
        with jax.disable_jit(eager):
            right = tiles.side(kernel, known.atoms.take(which), size, atoms.indices, host)
            return tiles.block(kernel, left, right, host, None)

    def block(which: np.ndarray) -> Array:
        which = np.asarray(which)
        paired = second[which] >= 0
        with full_precision_products():
            first = of_atoms(which)
            if not (len(a.owners) or a.sensitivities.size):
                return first
            other = of_atoms(second[which]) if paired.any() else first
            return _folded_columns(a, which, first, other, paired)

    return block


@jax.jit
def _folded_columns(
    a: Functionals, which: Array, first: Array, other: Array, paired: Array
) -> Array:
    whole = a.fold(first + jnp.where(paired, other, 0))
    return whole + a.sensitivities @ a.sensitivities[which].T if a.sensitivities.size else whole


def diagonal(kernel: Tiled, a: Functionals) -> Array:
    """The diagonal of the kernel matrix on `a`."""
    eager = not (kernel.worth_compiling(a.atoms, a.atoms) or is_traced((kernel, a)))
    host = not eager and tiles.on_host(kernel, a)
    largest = 2 * kernel.tile_size(a.atoms, a.atoms)
    atoms, owners = jax.tree.map(np.asarray, (a.atoms, a.owners)) if host else (a.atoms, a.owners)

    def entries(*sides: Atoms) -> Array:
        rows = len(sides[0])
        places = tiles.places(rows, tiles.equal_size(rows, min(largest, rows)))
        if not host:
            return _entries(kernel, places, *sides).ravel()[:rows]

        def work(which: np.ndarray) -> Array:
            return cheaply(
                _tile_entries, kernel, *(side.take(which) for side in sides), calls=len(places)
            )

        parts = tiles.on_cores(work, list(places), kernel.uses_one_core, "Kernel diagonal")
        return jax.device_put(np.concatenate(parts)[:rows])

    with full_precision_products():
        with jax.disable_jit(eager):
            own = entries(atoms)
            cross = None
            if len(owners):
                cross = entries(atoms.take(owners), atoms.take(np.arange(len(a), len(atoms))))
        return _folded_diagonal(a, own, cross) if len(owners) or a.sensitivities.size else own


@jax.jit
def _tile_entries(kernel: Tiled, *sides: Atoms) -> Array:
    return kernel.entries(*sides)


@jax.jit
def _entries(kernel: Tiled, places: Array, *sides: Atoms) -> Array:
    return lax.map(lambda tile: kernel.entries(*tile), [side.take(places) for side in sides])


@jax.jit
def _folded_diagonal(a: Functionals, own: Array, cross: Array | None) -> Array:
    total = a.fold(own) + (a.sensitivities**2).sum(axis=1)
    return total if cross is None else total.at[a.owners].add(2 * cross)
