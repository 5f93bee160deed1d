"""How far the true solution may lie from a copy, since the data are few or noisy.

Let J be the Jacobian of the copy's weighted residuals and μ their damping. If the true parameters
were θ + p and the data had the noise ξ, a fit would miss them by p − (JᵀJ + μ I)⁻¹ Jᵀ (J p + ξ).
The part in ξ has the covariance (JᵀJ)⁻¹ of rows that are scaled by their noise. The part in p is
whatever the terms leave free of a change that is half as large as the solution.
"""

import dataclasses
from typing import NamedTuple

import numpy as np
import scipy.special
from jaxtyping import Float

from pinntk.error.copies.agreement import Sizes, in_order, judged_values
from pinntk.error.copies.descent import Descent
from pinntk.error.exact import root_mean_square
from pinntk.error.formulation import Formulation
from pinntk.error.thresholds import THRESHOLDS
from pinntk.problem.terms import blocks
from pinntk.training.least_squares.residuals import Move
from pinntk.util.precision import float_type

_DRAWS = 48
_PLAUSIBLE = 0.5  # the typical change of a field, as a share of its size
_LEAST_SIZE = 0.1  # of a field's unit
_FELT = 0.1  # the terms feel a change of an unknown that causes this balanced residual


class Spread(NamedTuple):
    """What the data leave open of a solution.

    Attributes:
        sizes: the root mean square of its change, over all draws.
        quantile: the multiple of those that covers nearly all draws.
        changes: the change of the dimensionless fields in each draw.
        free: the share of a change of each field that no term notices, from 0 to 1.
        noise: the standard deviation of the noise in each noisy term.
    """

    sizes: Sizes
    quantile: float
    changes: Float[np.ndarray, "draws fields points"]
    free: Float[np.ndarray, "fields points"]
    noise: dict[str, float]


def spread_of(descent: Descent, formulation: Formulation) -> Spread:
    """The spread about the last copy of a `descent`."""
    fit = _Fit(descent, formulation)
    random = np.random.default_rng(0)
    changes = fit.plausible_changes(random)
    unnoticed = np.array([fit.unnoticed(change) for change in changes])
    deviations, noise, degrees = fit.noise()
    by_noise = [fit.solve(deviations * random.standard_normal(len(deviations)))[0] for _ in changes]
    misses = unnoticed + by_noise

    def in_fields(moves: np.ndarray) -> np.ndarray:
        return np.array([fit.fields_moved(move) for move in moves])

    of_fields = in_fields(misses)
    sizes = np.hstack([np.linalg.norm(of_fields, axis=2), misses[:, fit.parameters :]])
    whole = np.maximum(deviation(in_fields(changes)), 1e-300)
    return Spread(
        sizes=deviation(sizes),
        quantile=scipy.special.stdtrit(degrees, (1 + THRESHOLDS.noise_coverage) / 2),
        changes=of_fields,
        free=np.minimum(deviation(in_fields(unnoticed)) / whole, 1),
        noise=noise,
    )


def deviation(draws: np.ndarray) -> np.ndarray:
    """The root mean square over the first axis."""
    return np.sqrt(np.mean(draws**2, axis=0))


@dataclasses.dataclass
class _Fit:
    """The least-squares problem of a descent's last step, linearised about its last copy."""

    descent: Descent
    formulation: Formulation

    def __post_init__(self) -> None:
        self.residuals, self.problem, self.solve = self.descent.linearised()
        self.parameters = self.descent.last.model.size
        self._fields = judged_values(self.formulation, self.descent.last.model)

    def plausible_changes(self, random: np.random.Generator) -> Float[np.ndarray, "draws moves"]:
        """Random moves that change every field and every unknown by a good part of its size."""
        moves = random.standard_normal((_DRAWS, len(self.residuals.position)))
        norm = self.formulation.norm
        changes = deviation(np.array([norm.sizes(self.fields_moved(move)) for move in moves[:8]]))
        shares = changes / np.maximum(norm.sizes(norm.project(self._fields.ravel())), _LEAST_SIZE)
        moves *= _PLAUSIBLE / shares[shares > 0].min(initial=np.inf)
        shape = moves[:, self.parameters :].shape
        moves[:, self.parameters :] = self._sizes_of_unknowns() * random.standard_normal(shape)
        return moves.astype(float_type())

    def _sizes_of_unknowns(self) -> np.ndarray:
        """Each unknown's own size, or that at which the terms would feel it, if that is larger."""
        values = in_order(self.descent.last.unknowns)
        units = np.eye(len(values), len(self.residuals.position), self.parameters, float_type())
        slopes = np.array([np.linalg.norm(self.problem.jacobian.times(unit)) for unit in units])
        return np.maximum(np.abs(values), _FELT / np.maximum(slopes, 1e-30))

    def unnoticed(self, change: Move) -> Move:
        """The part of a `change` that a fit would not undo."""
        return change + self.solve(self.problem.jacobian.times(change))[0]

    def noise(self) -> tuple[np.ndarray, dict[str, float], float]:
        """The noise of each weighted row, that of each noisy term, and its degrees of freedom.

        Each datum's misfit stands for its own noise, enlarged by what the fit has absorbed.
        """
        deviations, by_term = np.zeros_like(self.residuals.present), {}
        degrees = float(_DRAWS)
        for name, rows in blocks(self.residuals.objective.terms).items():
            if name not in self.descent.last.noisy:
                continue
            count, stated = rows.stop - rows.start, self.descent.terms.measured[name]
            spare = self.descent.data.spare_of(name, rows)
            misfits = np.abs(self.residuals.stated[rows]) * np.sqrt(count / spare)
            estimated = root_mean_square(misfits)
            by_term[name] = max(estimated, stated)
            if estimated > stated:
                degrees = min(degrees, spare)
            deviations[rows] = self.residuals.roots[rows] * (
                misfits if estimated > stated else stated
            )
        return deviations, by_term, degrees

    def fields_moved(self, move: Move) -> Float[np.ndarray, "fields points"]:
        """The change of the dimensionless fields under a `move`, to first order."""
        step = np.finfo(float_type()).eps ** 0.4 / (np.abs(move[: self.parameters]).max() or 1)
        model = self.descent.last.model.with_params(self.residuals.moved(step * move)[0])
        change = (judged_values(self.formulation, model) - self._fields) / step
        return self.formulation.norm.project_error(change.ravel()).reshape(change.shape)
