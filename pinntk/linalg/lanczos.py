"""A low-rank factor from products K v alone, by restarted Lanczos on what remains of K."""

from collections.abc import Callable

import jax
import numpy as np
from jaxtyping import Array
from matfree import decomp

from pinntk.linalg.low_rank import BATCH, Factor, FactorState

Product = Callable[[Array], Array]  # a pytree, such as a `jax.tree_util.Partial`


class Krylov:
    """A `Step` that extends the factor by the rows (QᵀEQ)^-½ QᵀE.

    E is the remainder K − Fᵀ F, and Q the basis of a Krylov space of E with a random start.
    """

    def __init__(self, product: Product, dtype: np.dtype) -> None:
        self._product = product
        self._dtype = dtype
        self._random = np.random.default_rng(0)

    def __call__(self, state: FactorState) -> Factor:
        root = np.sqrt(state.importance)
        # Padded to a power of two, so that a growing factor seldom compiles again.
        height = 2 ** max(8, len(state.factor).bit_length())
        known = np.zeros((height, len(root)), self._dtype)
        known[: len(state.factor)] = state.factor
        start = np.sqrt(state.unmet) * self._random.standard_normal(len(root))
        found = _tridiagonal(self._product, known, *np.array([root, start], self._dtype))
        basis, small, beyond = (np.nan_to_num(np.asarray(part, np.float64)) for part in found)
        applied = small @ basis  # QᵀE, by the Lanczos relation
        applied[-1] += beyond
        count = _orthonormal_rows(basis, 1000 * state.epsilon)
        small, applied = small[:count, :count], applied[:count]
        values, vectors = np.linalg.eigh(small)
        # With each block scaled to a λmax near 1, a product is wrong by a few times epsilon.
        kept = values > max(64 * state.epsilon, 1e-8 * values[-1])
        added = (vectors[:, kept] / np.sqrt(values[kept])).T[::-1] @ applied
        return added / np.where(root > 0, root, np.inf)


def _orthonormal_rows(basis: np.ndarray, slack: float) -> int:
    """How many of the first rows are orthonormal. Once E is exhausted, the rest are round-off."""
    with np.errstate(over="ignore", invalid="ignore"):
        misses = np.abs(np.tril(basis @ basis.T) - np.eye(len(basis))).max(axis=1)
    return max(int(np.append(misses <= slack, False).argmin()), 1)


@jax.jit
def _tridiagonal(product: Product, known: Array, root: Array, start: Array) -> tuple[Array, ...]:
    def remainder(v: Array) -> Array:
        return root * (product(root * v) - (known @ (root * v)) @ known)

    lanczos = decomp.tridiag_sym(min(BATCH, len(start)), custom_vjp=False)
    basis, small, beyond, _ = lanczos(remainder, start)
    return basis, small, beyond
