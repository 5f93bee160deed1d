"""The kernel matrix behind one interface, whether it is formed or held as a low-rank factor."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from jaxtyping import Float
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from pinntk.errors import InputError
from pinntk.kernels.base import Kernel
from pinntk.kernels.finite import FiniteKernel, JacobianKernel
from pinntk.kernels.products import product
from pinntk.linalg import matrices
from pinntk.linalg.device import Matrix, kept
from pinntk.linalg.lanczos import Krylov
from pinntk.linalg.low_rank import BATCH, LowRank, Pivoting, approximate
from pinntk.linalg.thin import thin_factor
from pinntk.operators.functionals import Functionals, single_point
from pinntk.spectra.dynamics import Dynamics, modes_of
from pinntk.util.memory import memory_budget, require_memory
from pinntk.util.precision import float_type

DENSE_ROWS = 4096  # up to here K is formed if it fits
DENSE_COPIES = 14  # of K alive at once: both kernels, their modes, and the eigensolver's workspace
_FACTOR_COPIES = 5  # of a low-rank factor alive at once
_LEAST_RANK = 128
_MOST_RANK = 3072
_LARGE_BLOCK = 2**21  # entries


@dataclasses.dataclass(frozen=True)
class Gram:
    """The matrix K of `kernel` on `rows`, either whole or as a low-rank factor.

    `route` is "dense", "pivoted-cholesky", which also gives the `pivots`, or "lanczos".
    """

    kernel: Kernel
    rows: Functionals
    matrix: Matrix | LowRank
    route: str = "dense"
    pivots: np.ndarray | None = None

    def dynamics(self, row_weights: np.ndarray) -> Dynamics:
        """The modes of training for the loss Σ row_weights · r²."""
        if not isinstance(self.matrix, LowRank):
            return modes_of(self.matrix, row_weights)
        return Dynamics(*self.matrix.eigenpairs(np.sqrt(2 * row_weights)), np.sqrt(row_weights))

    def rate_error(self, modes: Dynamics) -> float:
        """The most by which the low-rank approximation can move any rate of `modes`."""
        if not isinstance(self.matrix, LowRank):
            return 0.0
        return 2 * float(modes.root_weights**2 @ np.abs(self.matrix.remainder))

    def part(self, rows: np.ndarray) -> Matrix:
        """The submatrix of K on the given rows, with no low-rank approximation."""
        if isinstance(self.matrix, LowRank):
            return kept(self.kernel.matrix(self.rows.take(rows)))
        return self.matrix if len(rows) == len(self.matrix) else matrices.part(self.matrix, rows)

    def cross(self, others: Functionals) -> Float[Matrix, "others rows"] | LinearOperator:
        """The kernel from the functionals `others` to the rows, as a matrix or an operator."""
        if not isinstance(self.matrix, LowRank):
            if len(others) * len(self.rows) > _LARGE_BLOCK:
                roots = np.sqrt(np.maximum(matrices.diagonal(self.matrix), 0))
                thin = thin_factor(matrices.scaled(self.matrix, 1 / roots)) if roots.all() else None
                if thin:
                    factor = matrices.columns(thin.factor, len(thin.pivots))
                    return self._nystrom(factor.T * roots, thin.pivots, others)
            return kept(self.kernel.matrix(others, self.rows))
        if self.pivots is not None:
            return self._nystrom(self.matrix.factor, self.pivots, others)
        assert isinstance(self.kernel, FiniteKernel)
        model = self.kernel.model
        dtype = float_type()
        return LinearOperator(
            (len(others), len(self.rows)),
            lambda v: np.asarray(product(model, others, self.rows, jnp.asarray(v.ravel(), dtype))),
            dtype=dtype,
        )

    def _nystrom(self, factor: np.ndarray, pivots: np.ndarray, others: Functionals) -> Any:
        """The Nyström extension of `factor` to `others`, from the kernel at the `pivots` alone."""
        at_pivots = np.asarray(self.kernel.matrix(others, self.rows.take(pivots))).T
        extended = scipy.linalg.solve_triangular(
            factor[:, pivots], at_pivots, trans="T", check_finite=False
        )
        return aslinearoperator(extended.T) @ aslinearoperator(factor)

    def distance_from(self, reference: "Gram") -> float:
        """The relative distance ‖K − K_reference‖ / ‖K_reference‖, in the Frobenius norm."""
        a, b = self.matrix, reference.matrix
        if isinstance(a, LowRank) and isinstance(b, LowRank):
            aa, ab, bb = (np.sum((x.factor @ y.factor.T) ** 2) for x, y in ((a, a), (a, b), (b, b)))
            return math.sqrt(max(aa - 2 * ab + bb, 0) / bb) if bb else math.nan
        whole = (m.factor.T @ m.factor if isinstance(m, LowRank) else m for m in (a, b))
        return matrices.relative_distance(*whole)


def dense_rows(copies: int = DENSE_COPIES) -> int:
    """The most rows for which `copies` of K fit in the memory budget."""
    return math.isqrt(memory_budget() // (copies * float_type().itemsize))


def require_room(rows: int, copies: int = DENSE_COPIES) -> None:
    """Refuse `rows` for which neither K nor a factor of a useful rank would fit."""
    dense = dense_rows(copies)
    if rows > dense:
        per_row = 8 * _FACTOR_COPIES * _LEAST_RANK
        needed = min(per_row * rows, copies * float_type().itemsize * rows**2)
        fitting = f"use at most {max(dense, memory_budget() // per_row):,} rows"
        require_memory(needed, f"terms: work on {rows:,} rows", fitting)


def gram(
    kernel: Kernel,
    rows: Functionals,
    blocks: Sequence[slice],
    tolerance: float,
    dense_up_to: int = DENSE_ROWS,
) -> Gram:
    """Form K if it is small, and otherwise a factor that is right to `tolerance` · λmax."""
    found = low_rank(kernel, rows, blocks, tolerance, dense_up_to)
    return found or Gram(kernel, rows, kept(kernel.matrix(rows)))


def low_rank(
    kernel: Kernel,
    rows: Functionals,
    blocks: Sequence[slice],
    tolerance: float,
    dense_up_to: int = DENSE_ROWS,
    copies: int = DENSE_COPIES,
) -> Gram | None:
    """Compute a low-rank factor of K, or give None if K is better formed whole.

    That is so if `copies` of it fit in memory, and it is small or its rank is not low.
    """
    require_room(len(rows), copies)
    fits = len(rows) <= dense_rows(copies)
    if fits and len(rows) <= dense_up_to:
        return None
    most = memory_budget() // (8 * _FACTOR_COPIES * len(rows))
    most = max(min(most, _MOST_RANK, len(rows) // 4 if fits else len(rows)), 1)
    diagonal = sizes = np.asarray(kernel.diagonal(rows))
    if rows.extra:  # whose parts may cancel, as a periodic network's do in a periodic row
        of_atoms = np.asarray(kernel.diagonal(single_point(rows.atoms)))
        sizes = np.maximum(sizes, rows.all_weights().power(2) @ of_atoms)
    # Lanczos costs far more for each column, but holds no row of the Jacobian.
    if isinstance(kernel, JacobianKernel) and kernel.tile_size(rows.atoms, rows.atoms) < BATCH:
        krylov = Krylov(jax.tree_util.Partial(product, kernel.model, rows, rows), diagonal.dtype)
        factor = approximate(krylov, diagonal, blocks, tolerance, most, sizes)
        found = Gram(kernel, rows, factor, "lanczos")
    else:
        pivoting = Pivoting(kernel.columns(rows))
        factor = approximate(pivoting, diagonal, blocks, tolerance, most, sizes)
        pivots = np.array(pivoting.pivots[: len(factor.factor)])
        found = Gram(kernel, rows, factor, "pivoted-cholesky", pivots)
    sound = factor.factor.any() and not factor.indefinite
    if fits and not (sound and factor.converged):
        return None
    if not sound:
        raise InputError(
            f"terms: K is zero or not positive semi-definite, which the route for {len(rows):,} "
            f"rows cannot handle; with at most {dense_rows(copies):,}, `spectrum` shows why"
        )
    return found
