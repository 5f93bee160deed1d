"""Basic operations on a `Matrix`. Those that return NumPy arrays are for small results."""

from typing import Any

import numpy as np
from jaxtyping import ArrayLike

from pinntk.linalg.device import Matrix, algebra


def times(left: Any, right: Any) -> np.ndarray:
    """The product `left @ right`, brought to the host."""
    return np.asarray(product(left, right))


def diagonal(matrix: Matrix) -> np.ndarray:
    return np.asarray(_diagonal(matrix))


def columns(matrix: Matrix, count: int) -> np.ndarray:
    """A copy, on the host, of the first `count` columns of `matrix`."""
    return np.array(part(matrix, slice(None), slice(count)))


def part(matrix: Matrix, rows: Any, columns: Any = None) -> Matrix:
    """The submatrix with these `rows` and `columns`, which by default are the same as the rows."""
    columns = rows if columns is None else columns
    if isinstance(matrix, np.ndarray):
        return matrix[rows][:, columns]
    return _part(
        matrix, *(np.arange(n)[at] for n, at in zip(matrix.shape, (rows, columns), strict=True))
    )


def relative_distance(matrix: ArrayLike, reference: ArrayLike) -> float:
    """The distance ‖matrix − reference‖ / ‖reference‖ (Frobenius), or NaN for a zero reference."""
    hosted = isinstance(matrix, np.ndarray) and isinstance(reference, np.ndarray)
    gap, size = _norms(np, matrix, reference) if hosted else _kept_norms(matrix, reference)
    return float(gap) / (float(size) or np.nan)


@algebra
def product(xp: Any, left: Any, right: Any) -> Any:
    return left @ right


@algebra
def scaled(xp: Any, matrix: Any, left: Any, right: Any = None) -> Any:
    """diag(left) · matrix · diag(right) in the matrix's precision. By default `right` is `left`."""
    product = left[:, None] * matrix
    product *= left if right is None else right
    return product.astype(matrix.dtype, copy=False)


@algebra
def transposed(xp: Any, matrix: Any) -> Any:
    return matrix.T


@algebra
def side_by_side(xp: Any, parts: list[Any]) -> Any:
    """The matrix that has the columns of all `parts`."""
    return xp.hstack(parts)


@algebra
def row_squares(xp: Any, matrix: Any) -> Any:
    """The sum of the squares in each row."""
    return xp.einsum("ij,ij->i", matrix, matrix)


@algebra
def _diagonal(xp: Any, matrix: Any) -> Any:
    return xp.diagonal(matrix)


@algebra
def _part(xp: Any, matrix: Any, rows: Any, columns: Any) -> Any:
    return matrix[rows][:, columns]


def _norms(xp: Any, matrix: Any, reference: Any) -> Any:
    a, b = xp.asarray(matrix, np.float64), xp.asarray(reference, np.float64)
    return xp.linalg.norm(a - b), xp.linalg.norm(b)


_kept_norms = algebra(_norms)
