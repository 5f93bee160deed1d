"""The assembly of a kernel's matrix, columns and diagonal from square tiles.

Tiles are computed between atoms, which are functionals of one point. `fold` then sums them into
rows, as W K Wᵀ, and the rows' derivatives G in any unknowns add G Gᵀ. Where the atoms are far more
than the rows, as under a quadrature, their own K is never held as a whole.
"""

import functools
import math
from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax import lax
from jaxtyping import Array

from pinntk.kernels import tiles
from pinntk.kernels.tiles import Tiled
from pinntk.operators.functionals import Atoms, Functionals, single_point
from pinntk.util.devices import is_repeated, is_traced, is_tracing, on_cpu, placed
from pinntk.util.fusion import stored
from pinntk.util.precision import full_precision_products
from pinntk.util.programs.choice import cheaply
from pinntk.util.progress import track

_TINY_BLOCK, _SMALL_BLOCK = 2**15, 2**18  # entries
_MOST_BORROWED = 64  # tiles, for a block that borrows the code of another
_SHORTEST_BLOCK, _LONGEST_BLOCK = 512, 3072  # atoms on a side


def matrix(kernel: Tiled, a: Functionals, b: Functionals | None) -> Array:
    """The kernel between the rows of `a` and those of `b`, or of `a` again if `b` is None."""
    other = a if b is None else b
    is_large = len(a.atoms) * len(other.atoms) > _SHORTEST_BLOCK**2
    has_many = _has_many_extra_atoms(a) or _has_many_extra_atoms(other)
    if is_large and has_many and not (is_traced((kernel, a, b)) or is_tracing()):
        whole = kernel.of_sums(a, b)
        whole = _by_blocks(kernel, a, b) if whole is None else whole
        if a.sensitivities.size and other.sensitivities.size:
            whole += np.asarray(a.sensitivities) @ np.asarray(other.sensitivities).T
        return placed(whole)
    if is_repeated() and kernel.prepares_much and len(a) * len(b or a) <= _TINY_BLOCK:
        with full_precision_products():
            return cheaply(_at_once, kernel, a, b)
    return _by_tiles(kernel, a, b)


def _has_many_extra_atoms(rows: Functionals) -> bool:
    return rows.extra > len(rows)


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
        if a.extra or b.extra or (a.sensitivities.size and b.sensitivities.size):
            return _folded(whole, a, b, symmetric)
    return whole


_at_once = jax.jit(_by_tiles)


@functools.partial(jax.jit, static_argnums=3)
def _folded(whole: Array, a: Functionals, b: Functionals, symmetric: bool) -> Array:
    whole = b.fold(a.fold(whole), axis=1)
    if a.sensitivities.size and b.sensitivities.size:
        # It is stored, or else the two triangles would each be computed, with other round-off.
        whole = stored(whole + sum(map(jnp.outer, a.sensitivities.T, b.sensitivities.T)))
    return tiles.mirrored(whole) if symmetric else whole


def _by_blocks(kernel: Tiled, a: Functionals, b: Functionals | None) -> np.ndarray:
    """W K W′ᵀ without the unknowns' part, from one square block of K at a time."""

    def blocks(rows: Functionals) -> list[tuple[Functionals, scipy.sparse.csr_array]]:
        weights, atoms = rows.all_weights().tocsc(), jax.device_get(rows.atoms)
        used = np.flatnonzero(np.diff(weights.indptr) * atoms.coefficients.any(axis=(1, 2)))
        used = used if len(used) else np.arange(1)
        size = min(_LONGEST_BLOCK, math.isqrt(tiles.room(atoms)))
        found = []
        for some in np.array_split(used, math.ceil(len(used) / size)):
            padded = np.resize(some, min(size, len(used)))  # so that all blocks share a program
            own = weights[:, padded] * (np.arange(len(padded)) < len(some))
            found.append((single_point(atoms.take(padded)), own.tocsr()))
        return found

    left = blocks(a)
    right = left if b is None else blocks(b)
    total = np.zeros((len(a), len(a if b is None else b)), a.atoms.coefficients.dtype)
    pairs = [(i, j) for i in range(len(left)) for j in range(i if b is None else 0, len(right))]
    for i, j in track(pairs, "Kernel blocks"):
        (first, by_first), (second, by_second) = left[i], right[j]
        is_own = b is None and i == j
        block = np.asarray(_by_tiles(kernel, first, None if is_own else second))
        total += (by_first @ block) @ by_second.T / (2 if is_own else 1)
    return total + total.T if b is None else total


def columns(kernel: Tiled, a: Functionals) -> Callable[[np.ndarray], Array]:
    """A function from row numbers to those columns of the kernel matrix on `a`."""
    if _has_many_extra_atoms(a):
        return lambda which: matrix(kernel, a, a.take(which))
    atoms = a.atoms
    largest = kernel.tile_size(atoms, atoms)
    eager = not kernel.worth_compiling(atoms, atoms)
    host = not eager and tiles.on_host(kernel, a)
    size = tiles.equal_size(len(atoms), largest)
    with full_precision_products(), jax.disable_jit(eager):
        left = tiles.side(kernel, atoms, size, atoms.indices, host)
    known, weights = jax.device_get(atoms), a.extra_weights()

    def of_atoms(which: np.ndarray) -> Array:
        size = math.ceil(len(which) / math.ceil(len(which) / largest))
        with jax.disable_jit(eager):
            right = tiles.side(kernel, known.take(which), size, atoms.indices, host)
            return tiles.block(kernel, left, right, host, None)

    def block(which: np.ndarray) -> Array:
        which = np.asarray(which)
        with full_precision_products():
            whole = of_atoms(which)
            for extra, shares in extra_tiles(weights[which], len(which)):
                whole = _with_extra(whole, of_atoms(len(a) + extra), shares)
            return _folded_columns(a, which, whole) if a.extra or a.sensitivities.size else whole

    return block


def extra_tiles(
    weights: scipy.sparse.csr_array, size: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The extra atoms that some rows use, `size` at a time, each time with their dense weights."""
    used = np.unique(weights.indices)
    for start in range(0, len(used), size):
        some = used[start : start + size]
        shares = weights[:, some].toarray()
        yield np.resize(some, size), np.pad(shares, ((0, 0), (0, size - len(some))))


@jax.jit
def _with_extra(whole: Array, of_extra: Array, shares: Array) -> Array:
    return whole + of_extra @ shares.T


@jax.jit
def _folded_columns(a: Functionals, which: Array, whole: Array) -> Array:
    whole = a.fold(whole)
    return whole + a.sensitivities @ a.sensitivities[which].T if a.sensitivities.size else whole


def diagonal(kernel: Tiled, a: Functionals) -> Array:
    """The diagonal of the kernel matrix on `a`."""
    if not a.extra:
        own = _of_atoms(kernel, a.atoms)
        return _with_unknowns(own, a.sensitivities) if a.sensitivities.size else own
    if is_traced((kernel, a)):
        return jnp.diagonal(matrix(kernel, a, None))
    # A row with extra atoms needs all their pairs, which a small block of such rows holds.
    weights = a.extra_weights()
    found = np.array(_of_atoms(kernel, jax.device_get(a.atoms).take(np.arange(len(a)))))
    found += np.sum(np.square(a.sensitivities), axis=1)
    summed = np.flatnonzero(np.diff(weights.indptr))
    size = math.ceil(_SHORTEST_BLOCK * len(summed) / (len(summed) + a.extra))
    for start in range(0, len(summed), size):
        some = summed[start : start + size]
        found[some] = np.diagonal(matrix(kernel, a.take(some), None))
    return placed(found)


def _of_atoms(kernel: Tiled, atoms: Atoms) -> Array:
    """The kernel between each atom and itself."""
    eager = not (kernel.worth_compiling(atoms, atoms) or is_traced((kernel, atoms)))
    largest, rows = 2 * kernel.tile_size(atoms, atoms), len(atoms)
    places = tiles.places(rows, tiles.equal_size(rows, min(largest, rows)))
    with full_precision_products(), jax.disable_jit(eager):
        if eager or not tiles.on_host(kernel, atoms):
            return _entries(kernel, places, atoms).ravel()[:rows]
        known = jax.device_get(atoms)

        def work(which: np.ndarray) -> Array:
            return cheaply(_tile_entries, kernel, known.take(which), calls=len(places))

        parts = tiles.on_cores(work, list(places), kernel.uses_one_core, "Kernel diagonal")
    return jax.device_put(np.concatenate(parts)[:rows])


@jax.jit
def _tile_entries(kernel: Tiled, atoms: Atoms) -> Array:
    return kernel.entries(atoms)


@jax.jit
def _entries(kernel: Tiled, places: Array, atoms: Atoms) -> Array:
    return lax.map(kernel.entries, atoms.take(places))


@jax.jit
def _with_unknowns(own: Array, sensitivities: Array) -> Array:
    return own + (sensitivities**2).sum(axis=1)
