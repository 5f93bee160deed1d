"""A factorisation K = F Fᵀ that is exact to round-off, where F has few columns.

The kernel of a smooth problem has few eigenvalues above round-off, however many rows it has. They
take several times fewer operations to find from F than from K.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
from jax import lax
from jaxtyping import Float

from pinntk.linalg import matrices
from pinntk.linalg.device import Matrix, algebra, kept, on_device

_FEWEST_ROWS = 400
_MOST_RANK = 0.6  # of the rows
_WIDTHS = 16  # that F can have on a GPU, which compiles anew for each


class Thin(NamedTuple):
    """A pivoted Cholesky factor F of K = F Fᵀ. `factor[pivots]` is lower triangular.

    On a GPU, F may end in columns of zeros, beyond one for each pivot.
    """

    factor: Float[Matrix, "rows rank"]
    pivots: np.ndarray


def thin_factor(matrix: Matrix) -> Thin | None:
    """Factor K by pivoted Cholesky, or give None if K is indefinite or it won't pay."""
    count = len(matrix)
    unit = np.finfo(matrix.dtype).eps / 2
    if count < _FEWEST_ROWS:
        return None
    trace = float(matrices.diagonal(matrix).sum())
    if not 0 < trace < np.inf:
        return None
    factoring = _by_columns if on_device(matrix) else _by_lapack
    found = factoring(kept(matrix), unit * trace / 16, int(_MOST_RANK * count))
    if found is None:
        return None
    # Pivoting stops at a small diagonal, which bounds the rest only if that is not indefinite.
    # So power iteration estimates the norms of K − F Fᵀ, in `left`, and of F Fᵀ, in `top`.
    left = top = np.random.default_rng(0).standard_normal(count).astype(matrix.dtype)
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        for _ in range(4):
            units = left / (_norm(left) or 1), top / _norm(top)
            left, top = map(np.asarray, _applied(matrix, found.factor, *units))
    sound = _norm(left) <= _FEWEST_ROWS * unit * _norm(top)  # within the bound on round-off
    return found if sound else None


def _by_lapack(matrix: Any, least: float, most: int) -> Thin | None:
    """The factor with all pivots above `least`, or None if there are more than `most`."""
    pivoted = scipy.linalg.get_lapack_funcs("pstrf", [matrix])
    lower, order, rank, _ = pivoted(matrix.T, tol=least, lower=True)
    if not 0 < rank <= most:
        return None
    factor = np.empty((len(matrix), rank), matrix.dtype)
    factor[order - 1] = np.tril(lower[:, :rank])
    return Thin(factor, order[:rank] - 1)


def _by_columns(matrix: Any, least: float, most: int) -> Thin | None:
    """What `_by_lapack` gives, column by column, since JAX has no pivoted Cholesky for a GPU."""
    factor, pivots, found = _columns(matrix, least, room=most + 1)
    rank, step = int(found), len(matrix) // _WIDTHS
    if not 0 < rank <= most:
        return None
    width = slice(step * math.ceil(rank / step))
    return Thin(matrices.part(factor, slice(None), width), np.asarray(pivots)[:rank])


@algebra
def _columns(xp: Any, matrix: Any, least: float, *, room: int) -> tuple[Any, Any, Any]:
    def is_unfinished(state: tuple[Any, ...]) -> Any:
        _, _, rank, remainder = state
        return (rank < room) & (remainder.max() > least)

    def with_one_more(state: tuple[Any, ...]) -> tuple[Any, ...]:
        columns, pivots, rank, remainder = state
        pivot = remainder.argmax()
        root = xp.sqrt(remainder[pivot])
        column = (matrix[pivot] - columns[:, pivot] @ columns) / root
        column = xp.where(remainder == -xp.inf, 0, column).at[pivot].set(root)
        remainder = (remainder - column**2).at[pivot].set(-xp.inf)  # marks the pivots so far
        return columns.at[rank].set(column), pivots.at[rank].set(pivot), rank + 1, remainder

    empty = xp.zeros((room, len(matrix)), matrix.dtype), xp.zeros(room, int), 0, xp.diagonal(matrix)
    columns, pivots, rank, _ = lax.while_loop(is_unfinished, with_one_more, empty)
    return columns.T, pivots, rank


@algebra
def _applied(xp: Any, matrix: Any, factor: Any, left: Any, top: Any) -> tuple[Any, Any]:
    return matrix @ left - factor @ (left @ factor), factor @ (top @ factor)


def _norm(vector: np.ndarray) -> float:
    return scipy.linalg.norm(vector, check_finite=False)


def eigenvalues(thin: Thin) -> Float[np.ndarray, " rows"]:
    """The eigenvalues of F Fᵀ, largest first."""
    small = np.asarray(_products_of_columns(thin.factor))
    return _filled(scipy.linalg.eigvalsh(small, driver="evd"), len(thin.factor))


def eigenpairs(thin: Thin) -> tuple[np.ndarray, Float[Matrix, "rows rows"]]:
    """The eigenvalues of F Fᵀ, largest first, and a whole orthonormal basis of eigenvectors."""
    factor, count = kept(thin.factor), len(thin.factor)
    if on_device(factor):
        basis, upper = _complete_qr(factor)
        values, vectors = _modes_of(np.asarray(upper))
        return _filled(values, count), _rotated(basis, vectors)
    rank = factor.shape[1]
    factored, reflected = scipy.linalg.get_lapack_funcs(["geqrt", "gemqrt"], [factor])
    reflectors, blocks, _ = factored(min(rank, 96), factor)
    basis = np.eye(count, dtype=factor.dtype, order="F")
    values, basis[:rank, :rank] = _modes_of(np.triu(reflectors[:rank]))
    return _filled(values, count), kept(reflected(reflectors, blocks, basis, overwrite_c=True)[0])


def _modes_of(upper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rising eigenvalues of R Rᵀ, and its eigenvectors in the opposite order."""
    values, vectors = scipy.linalg.eigh(upper @ upper.T, driver="evd")
    return values, vectors[:, ::-1]


@algebra
def _products_of_columns(xp: Any, factor: Any) -> Any:
    return factor.T @ factor


@algebra
def _complete_qr(xp: Any, factor: Any) -> tuple[Any, Any]:
    basis, upper = xp.linalg.qr(factor, mode="complete")
    return basis, upper[: factor.shape[1]]


@algebra
def _rotated(xp: Any, basis: Any, rotation: Any) -> Any:
    return xp.hstack([basis[:, : len(rotation)] @ rotation, basis[:, len(rotation) :]])


def _filled(rising: np.ndarray, count: int) -> np.ndarray:
    return np.pad(np.maximum(rising[::-1], 0), (0, count - len(rising)))
