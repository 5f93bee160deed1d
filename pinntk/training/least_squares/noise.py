"""The weight decay that keeps Gauss–Newton from fitting the noise in data.

Minimising ‖r‖² + λ ‖θ‖² finds the likeliest parameters θ under Gaussian noise and a Gaussian prior.
The λ that makes the data themselves likeliest is λ = γ σ² / ‖θ‖², where γ is the number of
parameters that the data determine, and σ² = ‖r_data‖² / (rows − γ) is the variance of their noise
(MacKay, "Bayesian interpolation", Neural Computation 4:415). For exact data, σ and λ fall to zero.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from pinntk.problem.terms import blocks
from pinntk.training.least_squares.linear_problems import Solver
from pinntk.training.least_squares.residuals import WeightedResiduals

_PROBES = 4


class Decay(NamedTuple):
    """The `strength` λ of the weight decay, and the `variance` of one weighted datum's noise."""

    strength: float = 0.0
    variance: float = 0.0


def weight_decay(residuals: WeightedResiduals, solve: Solver, data: Mapping[str, float]) -> Decay:
    """The decay for the terms of `data`, each with the standard deviation that the study states."""
    random = np.random.default_rng(0)
    penalty, variances = 0.0, []
    for name, rows in blocks(residuals.objective.terms).items():
        misfits, roots = residuals.present[rows], residuals.roots[rows]
        if name not in data or not roots.any():
            continue
        # γ is the trace of the hat matrix, which maps data to their fit. Random signs estimate it.
        determined = 0.0
        for _ in range(_PROBES):
            probe = np.zeros_like(residuals.present)
            probe[rows] = random.choice([-1, 1], len(misfits))
            determined -= float(probe @ solve(probe)[1]) / _PROBES
        determined = min(max(determined, 0), len(misfits))
        estimated = float(misfits @ misfits) / max(len(misfits) - determined, 1)
        variances.append(max(estimated, float(np.mean(roots**2)) * data[name] ** 2))
        penalty += determined * variances[-1]
    parameters = residuals.position[: residuals.objective.kernel.model.size]
    return Decay(penalty / (float(parameters @ parameters) or 1), min(variances, default=0.0))
