"""Training under a frozen kernel, in closed form.

For the loss rᵀ S r, a gradient step of size η maps the residuals as r ← (I − 2η K S) r. With
2 S^½ K S^½ = V Λ Vᵀ, the component of S^½ r along each column of V shrinks by 1 − η λ a step, or
as exp(−λ t) under gradient flow, where t = η · steps. The λ are the *rates*.
"""

import dataclasses
from typing import Any

import numpy as np
from jaxtyping import ArrayLike, Float
from scipy.sparse.linalg import LinearOperator

from pinntk.errors import InputError
from pinntk.linalg import matrices
from pinntk.linalg.device import Matrix, algebra, kept
from pinntk.linalg.spectrum import eigenpairs

Curves = Float[np.ndarray, "times rows"]


@dataclasses.dataclass(frozen=True)
class Dynamics:
    """The modes of training for a kernel matrix K and the row weights S. Made by `dynamics`.

    In each method, `times` are step counts if a `learning_rate` is given, and times of gradient
    flow if not. `initial` holds the residuals at the start. Each step is `decay` times the one
    before. If there are fewer modes than rows, the others have the rate 0.
    """

    rates: Float[np.ndarray, " modes"]
    modes: Float[Matrix, "rows modes"]
    root_weights: Float[np.ndarray, " rows"]

    @property
    def stability_limit(self) -> float:
        """The step above which gradient descent diverges."""
        return 2 / float(self.rates[0]) if self.rates[0] > 0 else np.inf

    def residuals(
        self,
        initial: ArrayLike,
        times: ArrayLike,
        learning_rate: float | None = None,
        decay: float = 1.0,
    ) -> Curves:
        """The residuals at each of `times`."""
        with np.errstate(over="ignore", invalid="ignore"):
            left = self._factors(times, learning_rate, decay)[0] * self.components(initial)
            weighted = np.asarray(_mixed(self.modes, left)) + self._outside_modes(initial)
            return weighted / self.root_weights

    def change(
        self,
        cross_kernel: Float[ArrayLike, "outputs rows"] | LinearOperator,
        initial: ArrayLike,
        times: ArrayLike,
        learning_rate: float | None = None,
        decay: float = 1.0,
    ) -> Float[np.ndarray, "times outputs"]:
        """How far other functionals move, such as the solution away from the training points.

        `cross_kernel` is the kernel between them and the training rows.
        """
        with np.errstate(over="ignore", invalid="ignore"):
            _, integrals, elapsed = self._factors(times, learning_rate, decay)
            along = integrals * self.components(initial)
            outside = elapsed * self._outside_modes(initial)
            summed = _summed(self.modes, along, outside, self.root_weights)
            if isinstance(cross_kernel, LinearOperator):
                return -2 * (cross_kernel @ np.asarray(summed)).T
            return -2 * matrices.times(kept(cross_kernel), summed).T

    def components(self, residuals: ArrayLike) -> Float[np.ndarray, " modes"]:
        """The weighted residuals along each mode. Over all modes, their squares sum to the loss."""
        return matrices.times(self.root_weights * np.asarray(residuals), self.modes)

    def _outside_modes(self, residuals: ArrayLike) -> np.ndarray | float:
        """The part of the weighted residuals that lies in none of the modes."""
        if len(self.rates) == len(self.modes):
            return 0.0
        within = matrices.times(self.modes, self.components(residuals))
        return self.root_weights * np.asarray(residuals) - within

    def _factors(
        self, times: ArrayLike, learning_rate: float | None, decay: float
    ) -> tuple[Curves, Curves, Curves]:
        """The share f of each mode that is left, its time integral (1 − f) / λ, and the time."""
        t = np.atleast_1d(np.asarray(times, np.float64))[:, None]
        # A negative rate is round-off, and must not grow.
        rates = np.maximum(self.rates, 0, dtype=np.float64)
        if learning_rate is None:
            left, gone = np.exp(-rates * t), -np.expm1(-rates * t)
        elif decay != 1:
            left, gone = _decaying(learning_rate * rates, t[:, 0], decay)
            t = learning_rate * (1 - decay**t) / (1 - decay)
        else:
            step = learning_rate * rates
            slow = step < 0.5  # where 1 − η λ would round the rate away
            logarithm = t * np.log1p(-np.where(slow, step, 0))
            left = np.where(slow, np.exp(logarithm), (1 - step) ** t)
            gone = np.where(slow, -np.expm1(logarithm), 1 - left)
            t = t * learning_rate
        return left, np.where(rates > 0, gone / np.where(rates > 0, rates, 1), t), t


@algebra
def _mixed(xp: Any, modes: Any, shares: Any) -> Any:
    return shares @ modes.T


@algebra
def _summed(xp: Any, modes: Any, along: Any, outside: Any, root_weights: Any) -> Any:
    return ((along @ modes.T + outside) * root_weights).T


def _decaying(first: np.ndarray, steps: np.ndarray, decay: float) -> tuple[Curves, Curves]:
    """The share f = Π_{k < steps} (1 − decayᵏ · first) of each mode that is left, and 1 − f."""
    left = np.ones_like(first)
    gone = np.zeros_like(first)  # summed on its own, since 1 − f would lose its small values
    curves = {}
    wanted = set(steps.astype(int).tolist())
    for k in range(max(wanted) + 1):
        if k in wanted:
            curves[k] = left, gone
        taken = left * first * decay**k
        left, gone = left - taken, gone + taken
    table = np.array([curves[int(k)] for k in steps])
    return table[:, 0], table[:, 1]


def dynamics(matrix: Float[ArrayLike, "rows rows"], row_weights: ArrayLike) -> Dynamics:
    """The modes and rates of gradient descent under a frozen kernel, which forecast training.

    Args:
        matrix: The kernel matrix K on the training rows.
        row_weights: The weights in the loss Σ row_weights · r², as one number or one for each row.
            For a loss term, that is its weight divided by its number of rows.

    >>> modes = pinntk.dynamics(np.diag([4.0, 1.0]), row_weights=0.25)
    >>> modes.residuals([1.0, 1.0], times=[1], learning_rate=0.25).round(3).tolist()
    [[0.5, 0.875]]
    """
    found = modes_of(matrix, row_weights)
    return dataclasses.replace(found, modes=np.asarray(found.modes))


def modes_of(matrix: Float[ArrayLike, "rows rows"], row_weights: ArrayLike) -> Dynamics:
    """Compute `dynamics`, but leave the modes on the device that holds the matrix."""
    matrix = kept(matrix)
    root = np.sqrt(np.broadcast_to(np.asarray(row_weights, np.float64), len(matrix)))
    if not (root > 0).all():
        raise InputError("row weights must be positive")
    rates, modes = eigenpairs(matrices.scaled(matrix, root))
    return Dynamics(2 * rates, modes, root)
