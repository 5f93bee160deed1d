"""A low-rank approximation K ≈ Fᵀ F of a positive semi-definite K that is too large to form.

Each step subtracts a Nyström approximation from what remains, so the remainder E = K − Fᵀ F is
positive semi-definite too. Its diagonal is known, and no eigenvalue is short by more than tr E.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.linalg
from jaxtyping import ArrayLike, Float, Int

from pinntk.linalg import matrices
from pinntk.linalg.device import Matrix, algebra, kept
from pinntk.util.deadline import check_deadline
from pinntk.util.progress import track

Factor = Float[np.ndarray, "rank rows"]
Vector = Float[np.ndarray, " rows"]

BATCH = 32
_SLAB = 256  # rows of F that go to a GPU together


@dataclasses.dataclass(frozen=True)
class FactorState:
    """A factor F that is being built, as a `Step` sees it.

    `importance` is 1 / λmax of each row's block, and `unmet` is the diagonal of E times that, or 0
    where it is round-off.
    """

    factor: Factor
    unmet: Vector
    importance: Vector
    epsilon: float


Step = Callable[[FactorState], Factor]
"""A function that gives at most `BATCH` further rows of F."""


@dataclasses.dataclass(frozen=True)
class LowRank:
    """The approximation Fᵀ F of K, with the `diagonal` of K and that of the `remainder` E.

    `epsilon` is the machine epsilon of K's entries.
    """

    factor: Factor
    diagonal: Vector
    remainder: Vector
    epsilon: float
    converged: bool = True

    def __len__(self) -> int:
        return len(self.diagonal)

    @property
    def error_bound(self) -> float:
        return float(np.abs(self.remainder).sum())

    @property
    def indefinite(self) -> bool:
        """Whether E has a diagonal entry too negative for round-off, which voids the bound."""
        slack = (
            100 * np.sqrt(self.epsilon) * self.diagonal + 64 * self.epsilon * self.diagonal.max()
        )
        return bool((self.remainder < -slack).any())

    def block(self, rows: slice) -> "LowRank":
        parts = self.factor[:, rows], self.diagonal[rows], self.remainder[rows]
        return LowRank(*parts, self.epsilon, self.converged)

    def eigenvalues(self) -> Float[np.ndarray, " rank"]:
        """The eigenvalues of Fᵀ F that can be above zero, largest first."""
        return np.linalg.eigvalsh(np.asarray(_products_of_rows(self.factor)))[::-1][: len(self)]

    def eigenpairs(self, scale: Vector) -> tuple[np.ndarray, Float[Matrix, "rows rank"]]:
        """The eigenpairs of diag(scale) Fᵀ F diag(scale) that are above round-off."""
        scaled = kept(self.factor * scale)
        values, vectors = np.linalg.eigh(np.asarray(_products_of_rows(scaled)))
        count = max(int((values > 16 * np.finfo(float).eps * values[-1]).sum()), 1)
        values, vectors = values[::-1][:count], vectors[:, ::-1][:, :count]
        return values, _combined(scaled, vectors / np.sqrt(np.where(values > 0, values, 1)))


@algebra
def _products_of_rows(xp: Any, factor: Any) -> Any:
    return factor @ factor.T


@algebra
def _combined(xp: Any, factor: Any, shares: Any) -> Any:
    return factor.T @ shares


def approximate(
    step: Step,
    diagonal: Vector,
    blocks: Sequence[slice],
    tolerance: float,
    most: int,
    sizes: Vector | None = None,
) -> LowRank:
    """Grow F, to at most `most` rows, until tr E ≤ `tolerance` · λmax.

    That is asked of every block on its own, so it holds however the blocks are weighted. `sizes`
    are the diagonal before any cancellation within a row, which its round-off is relative to.
    """
    epsilon = float(np.finfo(diagonal.dtype).eps)
    diagonal = diagonal.astype(np.float64)
    factor = np.zeros((most, len(diagonal)))  # pages that stay zero cost no memory
    rank = 0
    remainder = diagonal.copy()
    importance = np.zeros(len(diagonal))
    noise = 64 * epsilon * (diagonal if sizes is None else sizes)
    # Lower bounds on each block's λmax.
    largest = np.array([np.where(diagonal > noise, diagonal, 0)[at].max() for at in blocks])
    alive = largest > epsilon**2 * largest.max()

    def unmet() -> Vector:
        for at, top, counts in zip(blocks, largest, alive, strict=True):
            importance[at] = 1 / top if counts else 0
        return np.where(remainder > noise, remainder * importance, 0)

    stuck = False  # once all that remains is round-off
    for goal in track(np.geomspace(1, tolerance / 2, 12).tolist(), "Low-rank factor"):
        check_deadline()
        while not stuck and rank < most:
            needed = unmet()
            if not needed.sum() > goal:
                break
            added = step(FactorState(factor[:rank], needed, importance, epsilon))[: most - rank]
            factor[rank : rank + len(added)] = added
            rank += len(added)
            stuck = not len(added)
            remainder -= np.einsum("kn,kn->n", added, added)
            tops = [
                np.linalg.eigvalsh(added[:, at] @ added[:, at].T).max(initial=0) for at in blocks
            ]
            largest = np.maximum(largest, tops)
    converged = bool(unmet().sum() <= max(tolerance / 2, 1e3 * epsilon))
    return LowRank(factor[: max(rank, 1)], diagonal, remainder, epsilon, converged)


class Pivoting:
    """The `Step` of randomly pivoted Cholesky, for `columns(which)` = K[:, which].

    The largest diagonal entries would be neighbours that say the same, so a batch is drawn in
    proportion to them (Chen, Epperly, Tropp and Webber, "Randomly pivoted Cholesky"). F[:, pivots]
    is upper triangular.
    """

    def __init__(self, columns: Callable[[Int[np.ndarray, " batch"]], ArrayLike]) -> None:
        self._columns = columns
        self._random = np.random.default_rng(0)
        self._slabs: list[Matrix] = []
        self.pivots: list[int] = []

    def _explained(self, factor: Factor, drawn: np.ndarray) -> np.ndarray:
        """The `drawn` rows of Fᵀ F. Slabs of F have one shape, so a GPU compiles only once."""
        for first in range(_SLAB * len(self._slabs), len(factor) - _SLAB + 1, _SLAB):
            self._slabs.append(kept(factor[first : first + _SLAB]))
        rest = factor[_SLAB * len(self._slabs) :]
        total = rest[:, drawn].T @ rest
        for number, slab in enumerate(self._slabs):
            total += matrices.times(factor[_SLAB * number : _SLAB * (number + 1), drawn].T, slab)
        return total

    def __call__(self, state: FactorState) -> Factor:
        waits = self._random.exponential(size=len(state.unmet))
        size = min(BATCH, len(waits))
        drawn = np.argpartition(-state.unmet / waits, size - 1)[:size]
        left = np.asarray(self._columns(drawn), np.float64).T
        left = left - self._explained(state.factor, drawn)
        # A pivot far below what remains in other rows would magnify its round-off there.
        least = 1e-5 * state.unmet.max()
        weights = state.importance[drawn] * (state.unmet[drawn] > 0)
        corner = left[:, drawn]
        order, lower = [], []
        while True:
            sizes = np.diagonal(corner) * weights
            if not sizes.max() > least:
                break
            best = int(sizes.argmax())
            order.append(best)
            lower.append(corner[best] / np.sqrt(corner[best, best]))
            corner = corner - np.outer(lower[-1], lower[-1])
            weights[best] = 0
        if not order:
            return left[:0]
        self.pivots += drawn[order].tolist()
        return scipy.linalg.solve_triangular(
            np.array(lower)[:, order].T, left[order], lower=True, check_finite=False
        )
