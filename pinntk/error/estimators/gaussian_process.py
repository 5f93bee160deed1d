"""Guesses the error by a Gaussian process, where no other estimator applies at all."""

from collections.abc import Sequence

from pinntk.error.estimate import ErrorEstimate
from pinntk.error.estimators.base import Estimator, Turn
from pinntk.error.formulation import Formulation
from pinntk.error.fourier_gp import posterior_error


class ProcessPosterior(Estimator):
    """Takes the posterior mean of the error, given the held-out residuals. It confirms nothing."""

    def turn(self, formulation: Formulation) -> Turn:
        return Turn.LATE

    def is_worth_trying(self, formulation: Formulation, so_far: Sequence[ErrorEstimate]) -> bool:
        return not so_far

    def __call__(self, formulation: Formulation) -> ErrorEstimate:
        found = formulation.norm.of(posterior_error(formulation.dimensionless))
        return found.unconfirmed(len(formulation.fields))
