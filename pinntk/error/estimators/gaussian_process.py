"""Estimates the error by a Gaussian process, where no second solver has converged."""

from pinntk.error.estimate import ErrorEstimate
from pinntk.error.estimators.base import Estimator, from_held_out_points
from pinntk.error.formulation import Formulation
from pinntk.error.fourier_gp import posterior_error
from pinntk.error.thresholds import THRESHOLDS


class ProcessPosterior(Estimator):
    """Takes the posterior mean of the error, given the held-out residuals.

    It is confirmed if it predicts each residual from the others.
    """

    def __call__(self, formulation: Formulation) -> ErrorEstimate:
        found = formulation.norm.of(posterior_error(formulation.dimensionless))
        if found.relative_residual < THRESHOLDS.process_residual:
            found = found.confirmed_within(THRESHOLDS.process_margin, len(formulation.fields))
        return from_held_out_points(found, formulation)
