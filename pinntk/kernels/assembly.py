"""Kernel matrices from tiles: bounded memory, half the work when symmetric, all local devices."""

import concurrent.futures
import dataclasses
import functools
import math
import os
from collections.abc import Callable
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array

from pinntk.operators.functionals import Atoms, Functionals
from pinntk.operators.indices import Indices
from pinntk.progress import track
from pinntk.records import static
from pinntk.resources import float_type, full_precision_products, is_traced, memory_budget, on_cpu


class Tiled(Protocol):
    @property
    def uses_one_core(self) -> bool: ...
    def tile_size(self, a: Atoms, b: Atoms) -> int: ...
    def prepare(self, atoms: Atoms, partner: Indices) -> Any: ...
    def tile(self, left: Any, right: Any) -> Array: ...
    def worth_compiling(self, a: Atoms, b: Atoms) -> bool: ...


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class _Unprepared:
    """Tiles of rows that are too large to keep once prepared, and so are prepared at each use."""

    atoms: Atoms
    partner: Indices = static()


def matrix(kernel: Tiled, a: Functionals, b: Functionals | None) -> Array:
    symmetric = b is None
    b = a if b is None else b
    largest = kernel.tile_size(a.atoms, b.atoms)
    (size_a, count_a), (size_b, count_b) = (_tiling(len(x.atoms), largest) for x in (a, b))
    grid = np.triu_indices(count_a) if symmetric else np.indices((count_a, count_b))
    pairs = np.stack([axis.ravel() for axis in grid], axis=1)
    eager = not (kernel.worth_compiling(a.atoms, b.atoms) or is_traced((kernel, a, b)))
    with full_precision_products():
        with jax.disable_jit(eager):
            left = _prepare(kernel, a.atoms, size_a, b.atoms.indices)
            right = left if symmetric else _prepare(kernel, b.atoms, size_b, a.atoms.indices)
            tiles = _all_tiles(kernel, left, right, pairs, size_a * size_b, eager)
        return _stitch(tiles, a, b, symmetric)


def columns(kernel: Tiled, a: Functionals) -> Callable[[np.ndarray], Array]:
    atoms, largest = a.atoms, kernel.tile_size(a.atoms, a.atoms)
    size, count = _tiling(len(atoms), largest)
    eager = not kernel.worth_compiling(atoms, atoms)
    with full_precision_products(), jax.disable_jit(eager):
        left = _prepare_if_it_fits(kernel, atoms, size, atoms.indices)
    on_host = jax.tree.map(np.asarray, a)
    second = np.full(len(a), -1)
    second[on_host.owners] = np.arange(len(a), len(atoms))

    def of_atoms(which: np.ndarray) -> Array:
        width = math.ceil(len(which) / math.ceil(len(which) / largest))
        pairs = np.indices((count, math.ceil(len(which) / width))).reshape(2, -1).T
        with jax.disable_jit(eager):
            right = _prepare(kernel, on_host.atoms.take(which), width, atoms.indices)
            tiles = _all_tiles(kernel, left, right, pairs, size * width, eager, quiet=True)
        return _joined(tiles, len(atoms), len(which), False)

    def block(which: np.ndarray) -> Array:
        which = np.asarray(which)
        paired = second[which] >= 0
        with full_precision_products():
            first = of_atoms(which)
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
    eager = not (kernel.worth_compiling(a.atoms, a.atoms) or is_traced((kernel, a)))
    size = min(kernel.tile_size(a.atoms, a.atoms) * (1 if eager else 4), len(a.atoms))
    with full_precision_products(), jax.disable_jit(eager):
        return _diagonal(kernel, a, size)


def _tiling(rows: int, largest: int) -> tuple[int, int]:
    """The size and the number of equal tiles that cover `rows`."""
    count = math.ceil(rows / largest)
    # An odd multiple of 4. Tiles whose bytes are a multiple of 4,096 all compete for the same few
    # lines of a processor's cache, which costs half as much time again.
    return min(largest, 8 * math.ceil((rows / count - 4) / 8) + 4), count


def _in_tiles(atoms: Atoms, size: int) -> Atoms:
    """With a new first axis over tiles. The last row fills the last tile, as a harmless point."""
    rows = np.minimum(np.arange(math.ceil(len(atoms) / size) * size), len(atoms) - 1)
    return atoms.take(rows.reshape(-1, size))


@functools.partial(jax.jit, static_argnums=(2, 3))
def _prepare(kernel: Tiled, atoms: Atoms, size: int, partner: Indices) -> Any:
    return lax.map(lambda tile: kernel.prepare(tile, partner), _in_tiles(atoms, size))


def _prepare_if_it_fits(kernel: Tiled, atoms: Atoms, size: int, partner: Indices) -> Any:
    shapes = jax.tree.leaves(_prepare.eval_shape(kernel, atoms, size, partner))
    if sum(x.size * x.dtype.itemsize for x in shapes) > memory_budget() // 4:
        return _Unprepared(_in_tiles(atoms, size), partner)
    return _prepare(kernel, atoms, size, partner)


def _all_tiles(
    kernel: Tiled,
    left: Any,
    right: Any,
    pairs: np.ndarray,
    entries: int,
    eager: bool,
    quiet: bool = False,
) -> list[Array]:
    """The tiles at `pairs`, in batches short enough for a progress bar and for Ctrl-C."""
    if eager or len(pairs) == 1 or is_traced((kernel, left, right)):
        return [_tiles(kernel, left, right, pairs)]
    devices = jax.local_devices()[: len(pairs)]
    calls = math.ceil(len(pairs) * entries / (2**18 if on_cpu() else 2**25) / len(devices))
    threaded = on_cpu() and kernel.uses_one_core and len(devices) == 1
    if threaded:
        calls = max(calls, min(len(pairs), 32))
    length = math.ceil(len(pairs) / calls / len(devices)) * len(devices)
    batches = np.resize(pairs, (math.ceil(len(pairs) / length), length, 2))
    shown: Any = iter if quiet else functools.partial(track, description="Kernel tiles")
    if threaded:
        return _on_all_cores(functools.partial(_tiles, kernel, left, right), list(batches), shown)
    compute: Any = _tiles
    if len(devices) > 1:
        mesh = Mesh(np.array(devices), "tiles")
        everywhere = NamedSharding(mesh, PartitionSpec())
        kernel, left, right = jax.device_put((kernel, left, right), everywhere)
        compute = _sharded_tiles(mesh)
    results: list[Array] = []
    for batch in shown(list(batches)):
        results.append(compute(kernel, left, right, batch))
        # Waiting for the batch before keeps the device busy and the bar truthful.
        jax.block_until_ready(results[-2:-1])
    return jax.device_put(results, devices[0]) if len(devices) > 1 else results


def _on_all_cores(
    compute: Callable[[np.ndarray], Array],
    batches: list[np.ndarray],
    shown: Callable[[list[Any]], Any],
) -> list[Array]:
    """JAX runs one thread's calls in order, so it takes several threads to fill several cores."""
    double = float_type() == np.float64

    def work(batch: np.ndarray) -> Array:
        with jax.enable_x64(double), full_precision_products():  # these hold for one thread only
            return compute(batch).block_until_ready()

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    pool = concurrent.futures.ThreadPoolExecutor(cores)
    try:
        first = compute(batches[0])  # compiles once, on this thread
        if is_traced(first):
            return [first, *map(compute, batches[1:])]
        pending = [pool.submit(work, batch) for batch in batches[1:]]
        return [first, *(future.result() for future in shown(pending))]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@jax.jit
def _tiles(kernel: Tiled, left: Any, right: Any, pairs: Array) -> Array:
    def pick(prepared: Any, number: Array) -> Any:
        one = jax.tree.map(lambda x: lax.dynamic_index_in_dim(x, number, keepdims=False), prepared)
        return kernel.prepare(one.atoms, one.partner) if isinstance(one, _Unprepared) else one

    pairs = pairs.astype(jnp.uint32)  # spares every slice its test for a negative index
    return lax.map(lambda pair: kernel.tile(pick(left, pair[0]), pick(right, pair[1])), pairs)


@functools.cache
def _sharded_tiles(mesh: Mesh) -> Any:
    whole, split = PartitionSpec(), PartitionSpec("tiles")
    specs = (whole, whole, whole, split)
    return jax.jit(
        jax.shard_map(_tiles, mesh=mesh, in_specs=specs, out_specs=split, check_vma=False)
    )


@functools.partial(jax.jit, static_argnums=(1, 2, 3))
def _joined(batches: list[Array], rows: int, columns: int, symmetric: bool) -> Array:
    tiles = jnp.concatenate(batches)
    counts = math.ceil(rows / tiles.shape[1]), math.ceil(columns / tiles.shape[2])
    place = np.arange(math.prod(counts)).reshape(counts)
    if symmetric:
        place = np.zeros_like(place)
        place[np.triu_indices(counts[0])] = np.arange(counts[0] * (counts[0] + 1) // 2)
    whole = tiles[place].swapaxes(1, 2).reshape(counts[0] * tiles.shape[1], -1)[:rows, :columns]
    return _mirrored(whole) if symmetric else whole


@functools.partial(jax.jit, static_argnums=3)
def _stitch(batches: list[Array], a: Functionals, b: Functionals, symmetric: bool) -> Array:
    whole = _joined(batches, len(a.atoms), len(b.atoms), symmetric)
    if len(a.owners) or len(b.owners) or (a.sensitivities.size and b.sensitivities.size):
        whole = b.fold(a.fold(whole).T).T
        if a.sensitivities.size and b.sensitivities.size:
            whole += a.sensitivities @ b.sensitivities.T
        whole = _mirrored(whole) if symmetric else whole
    return whole


def _mirrored(upper: Array) -> Array:
    return jnp.where(jnp.tri(len(upper), dtype=bool), upper.T, upper)


@functools.partial(jax.jit, static_argnums=2)
def _diagonal(kernel: Tiled, a: Functionals, size: int) -> Array:
    def entry(*atoms: Atoms) -> Array:
        alone = (jax.tree.map(lambda x: x[None], atom) for atom in atoms)
        prepared = [kernel.prepare(atom, a.atoms.indices) for atom in alone]
        return kernel.tile(prepared[0], prepared[-1])[0, 0]

    def entries(*batches: Atoms) -> Array:
        tiled = [_in_tiles(batch, _tiling(len(batch), size)[0]) for batch in batches]
        return lax.map(lambda tiles: jax.vmap(entry)(*tiles), tiled).ravel()[: len(batches[0])]

    total = a.fold(entries(a.atoms))
    if len(a.owners):
        extra = a.atoms.take(np.arange(len(a), len(a.atoms)))
        total = total.at[a.owners].add(2 * entries(a.atoms.take(a.owners), extra))
    return total + (a.sensitivities**2).sum(axis=1)
