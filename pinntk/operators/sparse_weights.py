"""The sparse weights by which a row sums functionals at other points than its own."""

import dataclasses
import math
from typing import Any

import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int

from pinntk.util.precision import float_type
from pinntk.util.pytrees import pytree

_PRODUCTS_AT_ONCE = 2**22


@pytree
@dataclasses.dataclass(frozen=True)
class SparseWeights:
    """A sparse matrix W, which has these `values` at these `rows` and `columns`."""

    rows: Int[ArrayLike, " entries"]
    columns: Int[ArrayLike, " entries"]
    values: Float[ArrayLike, " entries"]

    @classmethod
    def none(cls) -> "SparseWeights":
        return cls(np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0, float_type()))

    @classmethod
    def of(cls, matrix: scipy.sparse.sparray) -> "SparseWeights":
        """The weights that are the entries of one of SciPy's sparse matrices."""
        entries = matrix.tocoo()
        return cls(entries.row.astype(np.int32), entries.col.astype(np.int32), entries.data)

    def __len__(self) -> int:
        return np.shape(self.values)[0]

    def on_host(self, shape: tuple[int, int]) -> scipy.sparse.csr_array:
        """W as a matrix of SciPy, without its zeros."""
        places = np.asarray(self.rows), np.asarray(self.columns)
        matrix = scipy.sparse.csr_array((np.asarray(self.values), places), shape=shape)
        matrix.eliminate_zeros()
        return matrix

    @property
    def transposed(self) -> "SparseWeights":
        return SparseWeights(self.columns, self.rows, self.values)

    def added(self, total: Array, table: Array) -> Array:
        """The sum `total` + W `table`, in bounded memory. It works under `jit`."""
        batches = math.ceil(len(self) * math.prod(table.shape[1:]) / _PRODUCTS_AT_ONCE)

        def add(total: Array, some: Any) -> tuple[Array, None]:
            rows, columns, values = some
            products = jnp.expand_dims(values, range(1, table.ndim)) * table[columns]
            return total.at[rows].add(products.astype(total.dtype)), None

        entries = self.rows, self.columns, self.values
        padded = (jnp.pad(part, (0, -len(self) % batches)) for part in entries)
        return lax.scan(add, total, [part.reshape(batches, -1) for part in padded])[0]
