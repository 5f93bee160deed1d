"""The evaluation of a kernel tile by tile: on a processor's cores, on devices, or in a trace."""

import concurrent.futures
import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array

from pinntk.operators.functionals import Atoms, Functionals
from pinntk.operators.indices import Indices
from pinntk.util.deadline import check_deadline
from pinntk.util.devices import is_traced, is_tracing, on_cpu
from pinntk.util.memory import device_budget
from pinntk.util.programs.choice import InNumpy, cheapest, cheaply
from pinntk.util.programs.rough import roughly
from pinntk.util.progress import track
from pinntk.util.pytrees import pytree, static
from pinntk.util.threads import as_here, cores

FEW = 8  # the most tiles on a side that are written out with no loop
WIDE = 200  # the fewest rows of a tile for which that pays
_FEW_ROWS = 4096  # whose preparation is over sooner than it could be optimised


class Tiled(Protocol):
    """What this module needs of a `Kernel`, whose methods of these names explain them."""

    @property
    def uses_one_core(self) -> bool: ...
    @property
    def prepares_much(self) -> bool: ...
    def tile_size(self, a: Atoms, b: Atoms) -> int: ...
    def prepare(self, atoms: Atoms, partner: Indices) -> Any: ...
    def tile(self, left: Any, right: Any) -> Array: ...
    def entries(self, atoms: Atoms) -> Array: ...
    def of_sums(self, a: Functionals, b: Functionals | None) -> np.ndarray | None: ...
    def worth_compiling(self, a: Atoms, b: Atoms) -> bool: ...


@pytree
@dataclasses.dataclass(frozen=True)
class Side:
    """One side of a block of a kernel: `rows` rows, cut into tiles of `size`.

    The tiles are stacked on a first axis, or in a list where each gets a call of its own. If there
    is a `partner`, they are still to be prepared for rows with those multi-indices.
    """

    tiles: Any
    rows: int = static()
    size: int = static()
    partner: Indices | None = static(default=None)

    @property
    def count(self) -> int:
        return math.ceil(self.rows / self.size)


def room(atoms: Atoms) -> int:
    """How many numbers the work on one tile may hold. Each core may be at a tile of its own."""
    return device_budget() // 4 // (cores() if on_cpu() else 1) // atoms.points.dtype.itemsize


def equal_size(rows: int, largest: int) -> int:
    """The size of the fewest equal tiles that cover `rows`.

    Beyond a few tiles it is the same for any number of rows, which then share their compilation.
    """
    rows = largest if rows > 2 * largest else rows
    # An odd multiple of 4. Tiles whose bytes are a multiple of 4,096 all compete for the same few
    # lines of a processor's cache, which costs half as much time again.
    return min(largest, 8 * math.ceil((rows / math.ceil(rows / largest) - 4) / 8) + 4)


def places(rows: int, size: int) -> np.ndarray:
    """Row numbers as [tiles, size]. The last row fills the last tile, as a harmless point."""
    return np.minimum(np.arange(math.ceil(rows / size) * size), rows - 1).reshape(-1, size)


def equal_places(rows: int, largest: int) -> np.ndarray:
    """Row numbers as `places` gives them, in the fewest equal tiles of at most `largest` rows."""
    count = math.ceil(rows / largest)
    return places(rows, math.ceil(rows / count))


def on_host(*trees: Any) -> bool:
    """Whether work on `trees` is compiled but not traced, and a processor is the only device."""
    alone = on_cpu() and jax.local_device_count() == 1
    return alone and not (jax.config.values["jax_disable_jit"] or is_traced(trees) or is_tracing())


def side(
    kernel: Tiled, atoms: Atoms, size: int, partner: Indices, host: bool, few: bool = False
) -> Side:
    """Cut `atoms` into tiles, prepared now if the result fits the budget, or else at each use.

    Tiles that are `few` get a call each, whose compilation does not depend on their number.
    """
    where = places(len(atoms), size)
    as_side = functools.partial(Side, rows=len(atoms), size=size)
    tile = jax.tree.map(lambda x: jax.ShapeDtypeStruct((size, *x.shape[1:]), x.dtype), atoms)
    with jax.disable_jit(False):
        shapes = jax.tree.leaves(_prepare.eval_shape(kernel, tile, partner=partner))
    fits = len(where) * sum(x.size * x.dtype.itemsize for x in shapes) <= device_budget() // 4
    if not (host and (few or kernel.prepares_much)):
        if fits:
            is_few = host and len(atoms) <= _FEW_ROWS
            prepare = roughly(_prepare_all, ("size", "partner")) if is_few else _prepare_all
            if is_few:  # in whole tiles, so that nearby numbers of rows share the program
                atoms = jax.device_get(atoms).take(where.ravel())
            return as_side(cheaply(prepare, kernel, atoms, size=size, partner=partner))
        return as_side(atoms.take(where), partner=partner)
    pieces = list(map(jax.tree.map(np.asarray, atoms).take, where))
    if fits:
        prepare = _prepare if kernel.prepares_much else roughly(_prepare, ("partner",))
        run = cheapest(prepare, kernel, pieces[0], calls=len(pieces), partner=partner)
        return as_side(on_cores(functools.partial(run, kernel), pieces, _shares(kernel, run), None))
    return as_side(pieces, partner=partner)


@functools.partial(jax.jit, static_argnums=2)
def _prepare(kernel: Tiled, tile: Atoms, partner: Indices) -> Any:
    return kernel.prepare(tile, partner)


@functools.partial(jax.jit, static_argnums=(2, 3))
def _prepare_all(kernel: Tiled, atoms: Atoms, size: int, partner: Indices) -> Any:
    tiles = atoms.take(places(len(atoms), size))
    return lax.map(lambda tile: _prepare(kernel, tile, partner=partner), tiles)


def block(kernel: Tiled, left: Side, right: Side | None, host: bool, label: str | None) -> Array:
    """The block between two sides, or between `left` and itself. A `label` shows its progress."""
    symmetric = right is None
    right = right or left
    grid = np.triu_indices(left.count) if symmetric else np.indices((left.count, right.count))
    pairs = np.stack([axis.ravel() for axis in grid], axis=1)
    if host:
        return _on_host(kernel, left, right, pairs, symmetric, label)
    if (
        symmetric
        and left.partner is None
        and kernel.prepares_much
        and left.count <= FEW
        and left.size >= WIDE
        and on_cpu()
    ):
        return _written_out(kernel, left)
    if is_traced((kernel, left, right)) or is_tracing() or jax.config.values["jax_disable_jit"]:
        batches = [_tiles(kernel, left, right, pairs)]
    else:
        batches = _on_devices(kernel, left, right, pairs, label)
    return _joined(batches, left.rows, right.rows, symmetric)


@jax.jit
def _written_out(kernel: Tiled, side: Side) -> Array:
    """A symmetric block with no loop, which would copy two prepared tiles for each pair."""
    numbers = range(side.count)
    tiles = [jax.tree.map(lambda x, i=i: x[i], side.tiles) for i in numbers]
    upper = {(i, j): kernel.tile(tiles[i], tiles[j]) for i in numbers for j in numbers[i:]}
    upper |= {(i, i): mirrored(upper[i, i]) for i in numbers}
    rows = [[upper[i, j] if i <= j else upper[j, i].T for j in numbers] for i in numbers]
    return jnp.block(rows)[: side.rows, : side.rows]


def _compute(kernel: Tiled, left: Side, right: Side, pairs: Array) -> Array:
    def pick(side: Side, number: Array) -> Any:
        tile = jax.tree.map(lambda x: lax.dynamic_index_in_dim(x, number, 0, False), side.tiles)
        return tile if side.partner is None else kernel.prepare(tile, side.partner)

    pairs = pairs.astype(jnp.uint32)  # spares every slice its test for a negative index
    return lax.map(lambda pair: kernel.tile(pick(left, pair[0]), pick(right, pair[1])), pairs)


_tiles = jax.jit(_compute)
# Lets a scan update its state in place, which XLA's CPU backend otherwise copies at every step.
# Only an outermost `jit` can take options.
_tiles_in_place = jax.jit(
    _compute, compiler_options={"xla_cpu_copy_insertion_use_region_analysis": True}
)


@jax.jit
def _tile(kernel: Tiled, left: Any, right: Any) -> Array:
    return kernel.tile(left, right)[None]


def _batches(pairs: np.ndarray, length: int) -> list[np.ndarray]:
    """Cut pairs of tiles into batches of `length`. The first pairs fill the last batch."""
    return list(np.resize(pairs, (math.ceil(len(pairs) / length), length, 2)))


def _on_host(
    kernel: Tiled, left: Side, right: Side, pairs: np.ndarray, symmetric: bool, label: str | None
) -> Array:
    """Compute a block on the processor, writing each tile in place, with no second copy."""
    listed = isinstance(left.tiles, list)
    length = 1 if listed else min(2**15 // (left.size * right.size), len(pairs) // 64)
    batches = _batches(pairs, max(1, length))

    def pick(side: Side, number: int) -> Any:
        tile = side.tiles[number]
        return tile if side.partner is None else _prepare(kernel, tile, partner=side.partner)

    def given(batch: np.ndarray) -> tuple[Any, ...]:
        if listed:
            return kernel, pick(left, batch[0, 0]), pick(right, batch[0, 1])
        return kernel, left, right, batch

    like = given(batches[0])
    run = cheapest(_tile if listed else _tiles_in_place, *like, calls=len(batches))
    first = run(*like)
    whole = _aligned((left.rows, right.rows), first.dtype)

    def work(number: int) -> None:
        tiles = np.asarray(run(*given(batches[number])) if number else first)
        for (i, j), tile in zip(pairs[number * len(tiles) :], tiles, strict=False):
            down, across = (slice(n * s.size, (n + 1) * s.size) for n, s in ((i, left), (j, right)))
            tile = tile[: left.rows - down.start, : right.rows - across.start]
            if symmetric and i == j:
                tile = np.where(np.tri(len(tile), dtype=bool), tile.T, tile)
            elif symmetric:
                whole[across, down] = tile.T
            whole[down, across] = tile

    on_cores(work, range(len(batches)), _shares(kernel, run), label)
    return jax.device_put(whole, may_alias=True)


def _aligned(shape: tuple[int, int], dtype: np.dtype) -> np.ndarray:
    """An empty array at a multiple of 64 bytes, which JAX can take over without a copy."""
    size = math.prod(shape) * dtype.itemsize
    memory = np.empty(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def _shares(kernel: Tiled, run: Callable[..., Any]) -> bool:
    """Whether the calls of one of the kernel's programs gain from a thread for each core."""
    return kernel.uses_one_core and not isinstance(run, InNumpy)


def on_cores(
    work: Callable[[Any], Any], items: Sequence[Any], is_shared: bool, label: str | None
) -> list[Any]:
    """Map `work` over `items`, with a thread for each core if it `is_shared`.

    JAX runs the calls of one thread in turn.
    """
    if not is_shared or len(items) == 1:
        return [work(item) for item in _shown(items, label)]
    task = as_here(lambda item: jax.block_until_ready(work(item)))
    pool = concurrent.futures.ThreadPoolExecutor(cores())
    try:
        first = work(items[0])  # compiles once, on this thread
        pending = [pool.submit(task, item) for item in items[1:]]
        return [first, *(future.result() for future in _shown(pending, label))]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _shown(items: Sequence[Any], label: str | None) -> Iterable[Any]:
    if not label or len(items) <= 1:
        yield from items
        return
    for item in track(items, label):
        check_deadline()
        yield item


def _on_devices(
    kernel: Tiled, left: Side, right: Side, pairs: np.ndarray, label: str | None
) -> list[Array]:
    """Compute the tiles on all local devices, sending each batch while the last one runs."""
    devices = jax.local_devices()[: len(pairs)]
    entries = len(pairs) * left.size * right.size
    calls = math.ceil(entries / (2**18 if on_cpu() else 2**25) / len(devices))
    length = math.ceil(len(pairs) / calls / len(devices)) * len(devices)
    compute: Any = _tiles
    if len(devices) > 1:
        mesh = Mesh(np.array(devices), "tiles")
        everywhere = NamedSharding(mesh, PartitionSpec())
        kernel, left, right = jax.device_put((kernel, left, right), everywhere)
        compute = _sharded_tiles(mesh)
    results: list[Array] = []
    for batch in _shown(_batches(pairs, length), label):
        results.append(compute(kernel, left, right, batch))
        jax.block_until_ready(results[-2:-1])
    return jax.device_put(results, devices[0]) if len(devices) > 1 else results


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
    return mirrored(whole) if symmetric else whole


def mirrored(upper: Array) -> Array:
    """The symmetric matrix that has this upper triangle.

    A `where` between the matrix and its transpose crashes XLA on a CPU at some sizes, such as 912.
    """
    return jnp.triu(upper) + jnp.triu(upper, 1).T
