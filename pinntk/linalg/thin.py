"""A factorisation K = F Fᵀ that is exact to round-off, where F has few columns.

The kernel of a smooth problem has few eigenvalues above round-off, however many rows it has. A CPU
finds them several times faster from F than from K.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
from jaxtyping import Float

_FEWEST_ROWS = 400
_MOST_RANK = 0.6  # of the rows


class Thin(NamedTuple):
    """A pivoted Cholesky factor F of K = F Fᵀ. `factor[pivots]` is lower triangular."""

    factor: Float[np.ndarray, "rows rank"]
    pivots: np.ndarray


def thin_factor(matrix: Any) -> Thin | None:
    """Factor K by LAPACK's pivoted Cholesky, or give None if K is indefinite or it won't pay."""
    count = len(matrix)
    unit = np.finfo(matrix.dtype).eps / 2
    if count < _FEWEST_ROWS or not isinstance(matrix, np.ndarray):
        return None
    trace = float(np.trace(matrix))
    if not 0 < trace < np.inf:
        return None
    pivoted = scipy.linalg.get_lapack_funcs("pstrf", [matrix])
    lower, order, rank, _ = pivoted(matrix.T, tol=unit * trace / 16, lower=True)
    if not 0 < rank <= _MOST_RANK * count:
        return None
    factor = np.empty((count, rank), matrix.dtype)
    factor[order - 1] = np.tril(lower[:, :rank])
    # Pivoting stops at a small diagonal, which bounds the rest only if that is not indefinite.
    # So power iteration estimates the norms of K − F Fᵀ, in `left`, and of F Fᵀ, in `top`.
    left = top = np.random.default_rng(0).standard_normal(count).astype(matrix.dtype)
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        for _ in range(4):
            left, top = left / (_norm(left) or 1), top / _norm(top)
            left, top = matrix @ left - factor @ (left @ factor), factor @ (top @ factor)
    sound = _norm(left) <= _FEWEST_ROWS * unit * _norm(top)  # within the bound on round-off
    return Thin(factor, order[:rank] - 1) if sound else None


def _norm(vector: np.ndarray) -> float:
    return scipy.linalg.norm(vector, check_finite=False)


def eigenvalues(factor: np.ndarray) -> Float[np.ndarray, " rows"]:
    """The eigenvalues of F Fᵀ, largest first."""
    return _filled(scipy.linalg.eigvalsh(factor.T @ factor, driver="evd"), len(factor))


def eigenpairs(factor: np.ndarray) -> tuple[np.ndarray, Float[np.ndarray, "rows rows"]]:
    """The eigenvalues of F Fᵀ, largest first, and a whole orthonormal basis of eigenvectors."""
    count, rank = factor.shape
    factored, reflected = scipy.linalg.get_lapack_funcs(["geqrt", "gemqrt"], [factor])
    reflectors, blocks, _ = factored(min(rank, 96), factor)
    upper = np.triu(reflectors[:rank])
    basis = np.eye(count, dtype=factor.dtype, order="F")
    values, vectors = scipy.linalg.eigh(upper @ upper.T, driver="evd")
    basis[:rank, :rank] = vectors[:, ::-1]
    basis = reflected(reflectors, blocks, basis, overwrite_c=True)[0]
    return _filled(values, len(factor)), basis


def _filled(rising: np.ndarray, count: int) -> np.ndarray:
    return np.pad(np.maximum(rising[::-1], 0), (0, count - len(rising)))
