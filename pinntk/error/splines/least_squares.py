"""Sparse least squares with a banded normal matrix, and a few dense columns beside it.

The sparse columns are solved by the Cholesky factor of the normal matrix, with iterative
refinement. The dense ones are then fitted with what lies outside the others' span (Björck,
Numerical Methods for Least Squares Problems, 1996).
"""

import numpy as np
import scipy.linalg
import scipy.sparse

_RIDGES = 1e-14, 1e-12, 1e-10, 1e-8  # of the diagonal; the first that can be factored is used
# Up to so many columns, and entries in a row, a QR factorisation is used. It keeps twice the
# digits, which the strongly graded cells of a line need.
_DENSE, _THIN = 600, 20


class LeastSquares:
    """A factored matrix A = [sparse, dense] that minimises ‖A x − b‖. Unused columns get 0."""

    def __init__(self, sparse: scipy.sparse.csr_array, dense: np.ndarray) -> None:
        self._sparse, self._dense = sparse, dense
        count = sparse.shape[1]
        if count <= _DENSE and sparse.nnz <= _THIN * sparse.shape[0]:
            tall = np.vstack([sparse.toarray(), 1e-12 * np.eye(count)])
            self._q, self._upper = scipy.linalg.qr(tall, mode="economic", check_finite=False)
        else:
            self._q, self._upper = None, _banded_factor(sparse)
        self._projections = self._by_sparse(dense)
        apart = dense - sparse @ self._projections
        # A column in the others' span, up to round-off, is left at 0.
        norms = np.linalg.norm(dense, axis=0)
        self._units = np.where(norms > 0, norms, 1)
        self._damped = np.vstack([apart / self._units, 1e-9 * np.eye(len(norms))])

    def _by_sparse(self, sides: np.ndarray) -> np.ndarray:
        if self._q is not None:
            return scipy.linalg.solve_triangular(self._upper, self._q[: len(sides)].T @ sides)
        found = np.zeros((self._sparse.shape[1], sides.shape[1]))
        if not sides.size:
            return found
        for _ in range(3):  # which wins back digits that the normal matrix lost
            left = self._sparse.T @ (sides - self._sparse @ found)
            found += scipy.linalg.cho_solve_banded((self._upper, False), left, check_finite=False)
        return found

    def solve(self, sides: np.ndarray) -> np.ndarray:
        """The minimiser x for each column b of `sides`."""
        first = self._by_sparse(sides)
        left = np.pad(sides - self._sparse @ first, ((0, len(self._units)), (0, 0)))
        last = np.linalg.lstsq(self._damped, left)[0] / self._units[:, None]
        return np.vstack([first - self._projections @ last, last])

    def times(self, x: np.ndarray) -> np.ndarray:
        """The product A x."""
        count = self._sparse.shape[1]
        return self._sparse @ x[:count] + self._dense @ x[count:]


def _banded_factor(sparse: scipy.sparse.csr_array) -> np.ndarray:
    normal = (sparse.T.tocsr() @ sparse).tocoo()
    upper = normal.row <= normal.col
    rows, columns, values = normal.row[upper], normal.col[upper], normal.data[upper]
    width = int((columns - rows).max())
    diagonal = normal.diagonal()
    typical = np.median(diagonal[diagonal > 0])
    for ridge in _RIDGES:
        band = np.zeros((width + 1, len(diagonal)), order="F")
        band[width + rows - columns, columns] = values
        band[-1] += ridge * (diagonal + typical)
        try:
            return scipy.linalg.cholesky_banded(band, overwrite_ab=True, check_finite=False)
        except np.linalg.LinAlgError:
            continue
    raise np.linalg.LinAlgError("the normal matrix is not positive definite")
