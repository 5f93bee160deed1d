"""More jitter for rows that a prior cannot meet, chosen by cross-validation.

A smooth kernel forced through a kink oscillates, and its error spreads to every other row. Letting
the terms at fault be slightly wrong keeps the error near the kink. Marginal likelihood cannot make
this choice: under a homogeneous equation it prefers u = 0 and calls the boundary data noise.

Such a prior excludes the true solution, so its uncertainty is far too small. The same
cross-validation measures by how much: with A the rows' covariance and y their deviations from the
prior mean, row i, when left out, is missed by z_i = (A⁻¹ y)_i / √(A⁻¹)_ii predicted standard
deviations (Rasmussen and Williams, "Gaussian Processes for Machine Learning", section 5.4.2).
"""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np
import scipy.linalg
from jaxtyping import Array, Float

from pinntk.gp.gaussian_process import GaussianProcess
from pinntk.gp.means import apply_mean
from pinntk.linalg.jitter import cholesky
from pinntk.operators.functionals import Functionals
from pinntk.util.progress import track
from pinntk.util.pytrees import pytree

_SWEEPS = 2
_TIE = 1.05  # of losses within this ratio, the least jitter wins
_FEWEST_ROWS = 16  # for a group's rows to stand in for one that is left out
_ANCHOR = 1e4  # the extra weight of a smaller group, whose miss would shift the whole solution


@pytree
@dataclasses.dataclass(frozen=True, kw_only=True)
class RelaxedProcess(GaussianProcess):
    """A posterior whose standard deviations are multiplied by `widening`. Its mean is unchanged."""

    widening: float

    def marginals(self, rows: Functionals) -> tuple[Float[Array, " rows"], Float[Array, " rows"]]:
        mean, variance = GaussianProcess.marginals(self, rows)
        return mean, self.widening**2 * variance

    def covariance(self, rows: Functionals) -> Float[Array, "rows rows"]:
        return self.widening**2 * GaussianProcess.covariance(self, rows)


def relax(
    posterior: GaussianProcess, groups: Sequence[slice], weights: np.ndarray
) -> RelaxedProcess:
    """Condition `posterior` again, with the jitter of each group that minimises Σ weights · r².

    r is a row's residual when that row is left out; in a small group, such as the two ends of an
    interval, it is the plain residual, weighted up. The candidates are the powers of ten between
    the present jitter and 1.
    """
    data, factor = posterior.data, posterior.factor
    assert data is not None and factor is not None
    scales = np.asarray(factor.scales)
    matrix = np.asarray(posterior.kernel.matrix(data.rows)) / scales / scales[:, None]
    noise = (np.asarray(data.noise) / scales) ** 2
    np.fill_diagonal(matrix, 1)  # with the noise, by the choice of the scales
    deviations = np.asarray(data.values - apply_mean(posterior.prior_mean, data.rows)) / scales
    groups = sorted(groups, key=lambda group: group.start - group.stop)
    left_out = np.zeros(len(matrix), bool)
    for group in groups:
        left_out[group] = group.stop - group.start >= _FEWEST_ROWS
    weights = np.where(left_out, weights, _ANCHOR * weights)

    def loss(jitter: np.ndarray) -> float:
        lower = cholesky(matrix, jitter)
        if lower is None:
            return math.inf
        solved = scipy.linalg.cho_solve((lower, True), deviations)
        residuals = solved * np.where(left_out, 1 / _inverse_diagonal(lower), noise + jitter)
        return float(weights @ (scales * residuals) ** 2)

    least = float(np.max(factor.jitter))
    candidates = [least, *10.0 ** np.arange(math.ceil(math.log10(least)), 0)]
    jitter = np.full(len(matrix), least)
    for group in track(groups * _SWEEPS, "Choosing the jitter"):
        losses = []
        for candidate in candidates:
            jitter[group] = candidate
            losses.append(loss(jitter))
        jitter[group] = candidates[np.argmax(np.array(losses) <= _TIE * min(losses))]
    prior = GaussianProcess(posterior.kernel, posterior.prior_mean)
    relaxed = prior.condition(data.rows, data.values, data.noise, jitter=jitter)
    assert relaxed.factor is not None
    widening = _widening(np.asarray(relaxed.factor.lower, np.float64), deviations, groups)
    return RelaxedProcess(prior.kernel, prior.prior_mean, data, relaxed.factor, widening=widening)


def _widening(lower: np.ndarray, deviations: np.ndarray, groups: Sequence[slice]) -> float:
    """The root mean square of z in the worst group, or 1 if that is less, for A = lower · lowerᵀ.

    A mean over all rows would let a large group that is met hide a small one that is missed.
    """
    squares = scipy.linalg.cho_solve((lower, True), deviations) ** 2 / _inverse_diagonal(lower)
    return math.sqrt(max(1, *(squares[group].mean() for group in groups)))


def _inverse_diagonal(lower: np.ndarray) -> np.ndarray:
    """The diagonal of (lower · lowerᵀ)⁻¹."""
    inverse = scipy.linalg.get_lapack_funcs("trtri", [lower])(lower, lower=True)[0]
    return (inverse**2).sum(axis=0)
