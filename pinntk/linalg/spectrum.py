"""Eigenvalues of a kernel matrix, and where round-off begins among them."""

import dataclasses
from typing import Any

import numpy as np
from jaxtyping import ArrayLike, Float

from pinntk.linalg import thin
from pinntk.linalg.device import Matrix, algebra, kept, solvers


@dataclasses.dataclass(frozen=True)
class Spectrum:
    """A symmetric matrix's eigenvalues, largest first, and how far round-off u affects them."""

    eigenvalues: Float[np.ndarray, " rows"]

    @property
    def unit(self) -> float:
        """The unit round-off u of the eigenvalues' type, times the largest of them in size."""
        return (
            float(np.finfo(self.eigenvalues.dtype).eps) / 2 * float(np.abs(self.eigenvalues).max())
        )

    @property
    def round_off_bound(self) -> float:
        """How negative round-off can make an eigenvalue: rows · u · λmax.

        A few rows count as 32, since the entries carry rounding errors of their own.
        """
        return max(len(self.eigenvalues), 32) * self.unit

    @property
    def noise_floor(self) -> float:
        """The size below which an eigenvalue is noise.

        `round_off_bound` would hide real eigenvalues of a large float32 matrix. Noise spreads to
        both sides of zero, so the most negative eigenvalue measures it.
        """
        return min(max(8 * self.unit, -2 * float(self.eigenvalues[-1])), self.round_off_bound)

    @property
    def rank(self) -> int:
        return int((self.eigenvalues > self.noise_floor).sum())

    @property
    def verdict(self) -> str:
        """Whether the matrix is "positive", singular within "round-off", or "indefinite"."""
        if self.rank == len(self.eigenvalues):
            return "positive"
        return "round-off" if self.eigenvalues[-1] >= -self.round_off_bound else "indefinite"


def spectrum(matrix: Float[ArrayLike, "rows rows"]) -> Spectrum:
    """All the eigenvalues of a symmetric matrix, with their round-off of either sign."""
    return Spectrum(np.asarray(_eigenvalues(kept(matrix)))[::-1])


def eigenvalues(matrix: Matrix) -> Float[np.ndarray, " rows"]:
    """A symmetric matrix's eigenvalues, quickly: those within round-off of 0 may be given as 0."""
    matrix = kept(matrix)
    found = thin.thin_factor(matrix)
    return spectrum(matrix).eigenvalues if found is None else thin.eigenvalues(found)


def largest_eigenvalue(matrix: Matrix) -> float:
    return float(eigenvalues(matrix)[0])


def eigenpairs(matrix: Matrix) -> tuple[Float[np.ndarray, " rows"], Matrix]:
    """The `eigenvalues` of a symmetric matrix, and its eigenvectors as columns in that order."""
    matrix = kept(matrix)
    found = thin.thin_factor(matrix)
    values, vectors = _eigenpairs(matrix) if found is None else thin.eigenpairs(found)
    return np.asarray(values), vectors


@algebra
def _eigenvalues(xp: Any, matrix: Any) -> Any:
    return _eigh(xp, matrix, eigvals_only=True)


@algebra
def _eigenpairs(xp: Any, matrix: Any) -> Any:
    values, vectors = _eigh(xp, matrix)
    return values[::-1], xp.asarray(vectors[:, ::-1], order="K", copy=True)


def _eigh(xp: Any, matrix: Any, eigvals_only: bool = False) -> Any:
    """Call `eigh` in the matrix's own precision. NumPy's would take float32 in double."""
    if xp is not np:
        # A GPU's solver loses the eigenvectors of a float32 matrix whose entries are all tiny.
        unit = xp.ldexp(xp.ones((), matrix.dtype), xp.frexp(xp.abs(matrix).max())[1] - 1)
        found = solvers(xp).eigh(matrix / unit, eigvals_only=eigvals_only)
        return found * unit if eigvals_only else (found[0] * unit, found[1])
    if np.isfinite(matrix).all():
        return solvers(xp).eigh(
            matrix.T, eigvals_only=eigvals_only, driver="evd", check_finite=False
        )
    unknown = np.full_like(matrix, np.nan)
    return unknown[0] if eigvals_only else (unknown[0], unknown)
