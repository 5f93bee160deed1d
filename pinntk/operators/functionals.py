"""Batches of linear functionals, such as u ↦ Δu(x), which are the rows of a kernel matrix."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jaxtyping import Array, Float

from pinntk.errors import InputError
from pinntk.operators import indices as multi
from pinntk.operators.sparse_weights import SparseWeights
from pinntk.util.devices import placed
from pinntk.util.programs.choice import cheaply
from pinntk.util.pytrees import pytree, static

MIXED_PRECISION = (
    "so a float64 kernel of them would have only float32's accuracy; make them after enabling "
    "float64 (jax.enable_x64)"
)


@pytree
@dataclasses.dataclass(frozen=True)
class Atoms:
    """Linear functionals of one point each: u ↦ Σ coefficients[field, α] · D^α u_field(point)."""

    points: Float[Array, "atoms dim"]
    coefficients: Float[Array, "atoms fields indices"]
    indices: multi.Indices = static()

    def __len__(self) -> int:
        return len(self.points)

    @property
    def order(self) -> int:
        return multi.order(self.indices)

    def take(self, which: np.ndarray | Array) -> "Atoms":
        return Atoms(self.points[which], self.coefficients[which], self.indices)

    def over(self, indices: multi.Indices) -> "Atoms":
        """Rewrite these functionals over a larger set of multi-indices, padding with zeros."""
        if indices == self.indices:
            return self
        own = {index: k for k, index in enumerate(self.indices)}
        place = np.array([own.get(index, len(own)) for index in indices])
        xp: Any = np if isinstance(self.coefficients, np.ndarray) else jnp
        padded = xp.pad(self.coefficients, ((0, 0), (0, 0), (0, 1)))
        return Atoms(self.points, padded[:, :, place], indices)


@pytree
@dataclasses.dataclass(frozen=True)
class Functionals:
    """A batch of linear functionals of the fields, which are the rows of a kernel matrix.

    Row i is atom i, plus a weighted sum of the *extra* atoms that follow the last row. So the rows
    are W applied to the atoms, with W = [I | `weights`], and their kernel is W K Wᵀ. That covers
    periodic pairs, jumps, integrals and weak forms. `sensitivities` holds the rows' derivatives G
    in any trainable unknowns, which add G Gᵀ to the matrix.
    """

    atoms: Atoms
    weights: SparseWeights
    sensitivities: Float[Array, "rows unknowns"]

    def __len__(self) -> int:
        return len(self.sensitivities)

    @property
    def order(self) -> int:
        """The highest order of derivative in any row."""
        return self.atoms.order

    @property
    def extra(self) -> int:
        """The number of extra atoms."""
        return len(self.atoms) - len(self)

    def fold(self, values: Array, axis: int = 0) -> Array:
        """Sum values of atoms into values of rows along `axis`, which is a product with W."""
        if not self.extra:
            return values
        own, extra = jnp.split(jnp.moveaxis(values, axis, 0), [len(self)])
        return jnp.moveaxis(self.weights.added(own, extra), 0, axis)

    def spread(self, values: Float[Array, " rows"]) -> Float[Array, " atoms"]:
        """Spread values of rows over their atoms, which is a product with Wᵀ."""
        if not self.extra:
            return values
        zeros = jnp.zeros(self.extra, values.dtype)
        return jnp.concatenate([values, self.weights.transposed.added(zeros, values)])

    def extra_weights(self) -> scipy.sparse.csr_array:
        """The weight of each extra atom in each row, on the host."""
        return self.weights.on_host((len(self), self.extra))

    def all_weights(self) -> scipy.sparse.csr_array:
        """The whole of W, on the host."""
        extra = self.extra_weights()
        own = scipy.sparse.eye_array(len(self), dtype=extra.dtype)
        return scipy.sparse.hstack([own, extra], format="csr")

    def sizes(self) -> Float[np.ndarray, "rows fields indices"]:
        """The size of each derivative's coefficient in each row, at its own point or elsewhere."""
        sizes = np.abs(np.asarray(self.atoms.coefficients, np.float64))
        own, extra = np.split(sizes, [len(self)])
        if not self.extra:
            return own
        elsewhere = abs(self.extra_weights()) @ extra.reshape(self.extra, -1)
        return np.maximum(own, elsewhere.reshape(own.shape))

    def with_extra(self, atoms: Atoms, weights: SparseWeights) -> "Functionals":
        """These rows plus `weights` times further `atoms`, which take no other derivatives."""
        shifted = SparseWeights(weights.rows, weights.columns + self.extra, weights.values)
        more = atoms.over(self.atoms.indices), shifted
        joined = jax.tree.map(
            lambda *parts: jnp.concatenate(parts), (self.atoms, self.weights), more
        )
        return Functionals(joined[0], joined[1], self.sensitivities)

    def with_unknowns(self, count: int) -> "Functionals":
        """Give the rows zero derivatives in `count` unknowns, unless they have derivatives."""
        if self.sensitivities.size:
            return self
        zeros = np.zeros((len(self), count), self.sensitivities.dtype)
        return Functionals(self.atoms, self.weights, placed(zeros))

    def take(self, rows: np.ndarray) -> "Functionals":
        """Select `rows` by number, with the atoms that they use. It cannot be used under `jit`."""
        known = jax.device_get(self)  # where indexing compiles nothing
        weights = known.extra_weights()[rows]
        used = np.unique(weights.indices)
        atoms = known.atoms.take(np.concatenate([rows, len(self) + used]))
        kept = SparseWeights.of(weights[:, used])
        return jax.device_put(Functionals(atoms, kept, known.sensitivities[rows]))


def single_point(atoms: Atoms, unknowns: int = 0) -> Functionals:
    """Functionals with one row for each atom, and zero derivatives in a number of `unknowns`."""
    zeros = placed(np.zeros((len(atoms), unknowns), atoms.points.dtype))
    return Functionals(atoms, SparseWeights.none(), zeros)


def differences(atoms: Atoms, others: Float[np.ndarray, "atoms dim"]) -> Functionals:
    """The rows that are each of the `atoms`, less the same functional at one of the `others`."""
    both = np.concatenate([atoms.points, others]), np.concatenate([atoms.coefficients] * 2)
    weights = SparseWeights.of(-scipy.sparse.eye_array(len(atoms)))
    rows = Functionals(Atoms(*both, atoms.indices), weights, np.zeros((len(atoms), 0)))  # type: ignore[arg-type]
    return jax.device_put(rows)


def concatenate(batches: Sequence[Functionals]) -> Functionals:
    """Join batches of functionals into one, which has all their rows in order.

    Args:
        batches: Results of `functionals`, with the same dimension, fields and precision.

    >>> interior = pinntk.functionals(pinntk.diffusion(), [0.25, 0.5, 0.75])
    >>> boundary = pinntk.functionals(lambda u, x: u(x), [0.0, 1.0])
    >>> len(pinntk.concatenate([interior, boundary]))
    5
    """
    if len({(b.atoms.points.shape[1], b.atoms.coefficients.shape[1]) for b in batches}) != 1:
        raise InputError("the batches must agree in their dimension and their number of fields")
    if len({batch.atoms.coefficients.dtype for batch in batches}) != 1:
        raise InputError(f"some of these rows were made in float32, {MIXED_PRECISION}")
    return cheaply(_concatenate, list(batches))


@jax.jit
def _concatenate(batches: list[Functionals]) -> Functionals:
    indices = multi.ordered(index for batch in batches for index in batch.atoms.indices)
    starts = np.cumsum([(0, 0), *((len(b), b.extra) for b in batches)], axis=0).tolist()
    weights = [
        SparseWeights(b.weights.rows + row, b.weights.columns + column, b.weights.values)
        for b, (row, column) in zip(batches, starts, strict=False)
    ]

    def join(*arrays: Array) -> Array:
        pairs = list(zip(arrays, map(len, batches), strict=True))
        return jnp.concatenate([a[:n] for a, n in pairs] + [a[n:] for a, n in pairs])

    return Functionals(
        jax.tree.map(join, *(batch.atoms.over(indices) for batch in batches)),
        jax.tree.map(lambda *parts: jnp.concatenate(parts), *weights),
        jnp.concatenate([batch.sensitivities for batch in batches]),
    )
