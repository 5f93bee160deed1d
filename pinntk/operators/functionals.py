"""Batches of linear functionals, such as u ↦ Δu(x), which are the rows of a kernel matrix."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from pinntk.errors import InputError
from pinntk.operators import indices as multi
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

    Row i is atom i. A row that involves a second point, such as a periodic pair, also has one of
    the atoms that follow the last row, and `owners` says whose each of those is. `sensitivities`
    holds the rows' derivatives G in any trainable unknowns, which add G Gᵀ to the matrix.
    """

    atoms: Atoms
    owners: Int[Array, " extra"]
    sensitivities: Float[Array, "rows unknowns"]

    def __len__(self) -> int:
        return len(self.sensitivities)

    @property
    def order(self) -> int:
        """The highest order of derivative in any row."""
        return self.atoms.order

    def fold(self, values: Array, axis: int = 0) -> Array:
        """Sum values of atoms into values of rows, along `axis`."""
        if not len(self.owners):
            return values
        # By a gather, since XLA can take most of a minute to compile a scatter among transposes.
        second = (
            jnp.full(len(self), len(self.atoms))
            .at[self.owners]
            .set(np.arange(len(self), len(self.atoms)))
        )
        own = lax.slice_in_dim(values, 0, len(self), axis=axis)
        return own + jnp.take(values, second, axis, fill_value=0)

    def with_unknowns(self, count: int) -> "Functionals":
        """Give the rows zero derivatives in `count` unknowns, unless they have derivatives."""
        if self.sensitivities.size:
            return self
        zeros = np.zeros((len(self), count), self.sensitivities.dtype)
        return Functionals(self.atoms, self.owners, placed(zeros))

    def take(self, rows: np.ndarray) -> "Functionals":
        """Select `rows` by number, each at most once. It cannot be used under `jit`."""
        place = np.full(len(self), -1)
        place[rows] = np.arange(len(rows))
        owners = place[np.asarray(self.owners)]
        extra = np.flatnonzero(owners >= 0)
        on_host = jax.device_get(self)  # where indexing compiles nothing
        atoms = on_host.atoms.take(np.concatenate([rows, len(self) + extra]))
        return jax.device_put(Functionals(atoms, owners[extra], on_host.sensitivities[rows]))


def single_point(atoms: Atoms, unknowns: int = 0) -> Functionals:
    """Functionals with one row for each atom, and zero derivatives in a number of `unknowns`."""
    return Functionals(
        atoms, jnp.zeros(0, int), jnp.zeros((len(atoms), unknowns), atoms.points.dtype)
    )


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
    starts = np.cumsum([0, *map(len, batches)])

    def join(*arrays: Array) -> Array:
        pairs = list(zip(arrays, map(len, batches), strict=True))
        return jnp.concatenate([a[:n] for a, n in pairs] + [a[n:] for a, n in pairs])

    return Functionals(
        jax.tree.map(join, *(batch.atoms.over(indices) for batch in batches)),
        jnp.concatenate([b.owners + int(at) for b, at in zip(batches, starts, strict=False)]),
        jnp.concatenate([batch.sensitivities for batch in batches]),
    )
