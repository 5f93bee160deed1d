"""Estimates the error by a Gaussian process, where no second solver has converged."""

from collections.abc import Sequence

import numpy as np

from pinntk.error.estimate import ErrorEstimate
from pinntk.error.estimators.base import Estimator, from_held_out_points
from pinntk.error.formulation import Formulation
from pinntk.error.fourier_gp import posterior_error
from pinntk.error.thresholds import THRESHOLDS


class ProcessPosterior(Estimator):
    """Takes the posterior mean of the error, given the held-out residuals.

    It is confirmed if it predicts each residual from the others, or if it agrees with an earlier
    estimate that nearly solved the problem.
    """

    def __call__(self, formulation: Formulation, earlier: Sequence[ErrorEstimate]) -> ErrorEstimate:
        found = formulation.norm.of(posterior_error(formulation.dimensionless))
        confirmed = found.relative_residual < THRESHOLDS.process_residual
        close = [one for one in earlier if one.relative_residual < THRESHOLDS.nearly_solved]
        if close and not confirmed:
            # A process errs low: it calls noise what an improbable error would explain.
            smaller, found = sorted((found, close[0]), key=lambda one: one.size)
            gap = float(np.linalg.norm(found.total - smaller.total))
            confirmed = gap < THRESHOLDS.estimates_agree * found.size
        if confirmed:
            found = found.confirmed_within(THRESHOLDS.process_margin, len(formulation.fields))
        return from_held_out_points(found, formulation)
