"""Eigenvalues of a kernel matrix, and where round-off begins among them."""

import dataclasses

import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike, Float


@dataclasses.dataclass(frozen=True)
class Spectrum:
    """Signed eigenvalues, largest first, computed with the unit round-off u of their type."""

    eigenvalues: Float[np.ndarray, " rows"]

    @property
    def unit(self) -> float:
        """u · λmax."""
        return (
            float(np.finfo(self.eigenvalues.dtype).eps) / 2 * float(np.abs(self.eigenvalues).max())
        )

    @property
    def round_off_bound(self) -> float:
        """rows · u · λmax: how negative round-off can make an eigenvalue.

        A few rows count as 32, since the entries carry rounding errors of their own.
        """
        return max(len(self.eigenvalues), 32) * self.unit

    @property
    def noise_floor(self) -> float:
        """The size below which an eigenvalue is noise.

        The bound would hide real eigenvalues of a large float32 matrix. Noise spreads to both
        sides of zero, so the most negative eigenvalue measures it.
        """
        return min(max(8 * self.unit, -2 * float(self.eigenvalues[-1])), self.round_off_bound)

    @property
    def rank(self) -> int:
        return int((self.eigenvalues > self.noise_floor).sum())

    @property
    def verdict(self) -> str:
        if self.rank == len(self.eigenvalues):
            return "positive"
        return "round-off" if self.eigenvalues[-1] >= -self.round_off_bound else "indefinite"


def spectrum(matrix: Float[ArrayLike, "rows rows"]) -> Spectrum:
    # JAX's solver works in the matrix's own precision; NumPy's would solve float32 in double.
    return Spectrum(np.asarray(jnp.linalg.eigvalsh(jnp.asarray(matrix)))[::-1])


def eigenpairs(
    matrix: Float[ArrayLike, "rows rows"],
) -> tuple[Spectrum, Float[np.ndarray, "rows rows"]]:
    """The spectrum, and the eigenvectors as columns in the same order."""
    values, vectors = map(np.asarray, jnp.linalg.eigh(jnp.asarray(matrix)))
    return Spectrum(values[::-1]), vectors[:, ::-1]


def relative_distance(matrix: ArrayLike, reference: ArrayLike) -> float:
    """‖matrix − reference‖ / ‖reference‖ in the Frobenius norm; NaN if the reference is zero."""
    a, b = np.asarray(matrix, np.float64), np.asarray(reference, np.float64)
    return float(np.linalg.norm(a - b) / (np.linalg.norm(b) or np.nan))
