"""The weight decay that keeps Gauss–Newton from fitting the noise in data.

Minimising ‖r‖² + λ ‖θ‖² finds the likeliest parameters θ under Gaussian noise and a Gaussian prior.
The λ that makes the data themselves likeliest is λ = γ σ² / ‖θ‖², where γ is the number of
parameters that the data determine, and σ² = ‖r_data‖² / (rows − γ) is the variance of their noise
(MacKay, "Bayesian interpolation", Neural Computation 4:415). For exact data, σ and λ fall to zero.

A signal that is not yet fitted would pass for noise too, and the decay would then keep it unfitted.
So a misfit counts only while it is white, which shows in its correlation between nearest points.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from pinntk.problem.terms import LossTerm, blocks
from pinntk.training.least_squares.linear_problems import Solver
from pinntk.training.least_squares.residuals import WeightedResiduals

_PROBES = 4
_FEWEST_POINTS = 16  # that can show whether a misfit is white
_WHITE = 0.2  # a correlation; noise that exceeds it by chance falls below once a little is fitted


class Decay(NamedTuple):
    """The `strength` λ of the weight decay, and the `variance` of one weighted datum's noise."""

    strength: float = 0.0
    variance: float = 0.0


def weight_decay(residuals: WeightedResiduals, solve: Solver, data: Mapping[str, float]) -> Decay:
    """The decay for the terms of `data`, each with the standard deviation that the study states."""
    random = np.random.default_rng(0)
    penalty, variances = 0.0, []
    terms = residuals.objective.terms
    for term, rows in zip(terms, blocks(terms).values(), strict=True):
        misfits, roots = residuals.present[rows], residuals.roots[rows]
        if term.name not in data or not roots.any():
            continue
        determined = determined_by(rows, residuals, solve, random)
        estimated = 0.0
        if neighbour_correlation(term, misfits) < _WHITE:
            estimated = float(misfits @ misfits) / max(len(misfits) - determined, 1)
        variances.append(max(estimated, float(np.mean(roots**2)) * data[term.name] ** 2))
        penalty += determined * variances[-1]
    parameters = residuals.position[: residuals.objective.kernel.model.size]
    return Decay(penalty / (float(parameters @ parameters) or 1), min(variances, default=0.0))


def determined_by(
    rows: slice, residuals: WeightedResiduals, solve: Solver, random: np.random.Generator
) -> float:
    """The number γ of parameters that these `rows` determine.

    It is the trace of the hat matrix, which maps data to their fit. Random signs estimate it.
    """
    count, determined = rows.stop - rows.start, 0.0
    for _ in range(_PROBES):
        probe = np.zeros_like(residuals.present)
        probe[rows] = random.choice([-1, 1], count)
        determined -= float(probe @ solve(probe)[1]) / _PROBES
    return min(max(determined, 0), count)


def neighbour_correlation(term: LossTerm, misfits: np.ndarray) -> float:
    """How like their nearest neighbours' the misfits at a term's points are, or 1 if unknown."""
    if term.count < _FEWEST_POINTS or not misfits.any():
        return 1.0
    points = np.asarray(term.points)
    points = points / np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1)
    return correlation_with_nearest(points, misfits.reshape(-1, term.count).T)


def correlation_with_nearest(points: np.ndarray, values: np.ndarray) -> float:
    """The correlation of the `values` at each point, a row, with those at the nearest other one."""
    first, second = KDTree(points).query(points, k=2)[1].T
    nearest = np.where(first == np.arange(len(points)), second, first)  # points may be repeated
    return float(np.sum(values * values[nearest]) / np.sum(values**2))
