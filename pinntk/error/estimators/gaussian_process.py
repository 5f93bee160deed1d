"""Estimates the error by a Gaussian process, where no second solver has converged."""

from collections.abc import Sequence

import numpy as np

from pinntk.error.estimate import ErrorEstimate
from pinntk.error.estimators.base import Estimator, Turn, from_held_out_points
from pinntk.error.formulation import Formulation
from pinntk.error.fourier_gp import posterior_error
from pinntk.error.thresholds import THRESHOLDS
from pinntk.util.deadline import seconds_left


class ProcessPosterior(Estimator):
    """Takes the posterior mean of the error, given the held-out residuals.

    It is confirmed if it predicts each residual from the others.
    """

    def turn(self, formulation: Formulation) -> Turn:
        return Turn.LATE

    def is_worth_trying(self, formulation: Formulation, so_far: Sequence[ErrorEstimate]) -> bool:
        """It is the last resort. On a simple problem it can also supply a missing lower bound."""
        is_bounded = any(np.any(one.at_least) for one in so_far)
        is_simple = len(formulation.problem.box.names) <= 3 and not formulation.has_an_unknown_field
        return not so_far or (is_simple and not is_bounded and seconds_left() > 0)

    def __call__(self, formulation: Formulation) -> ErrorEstimate:
        found = formulation.norm.of(posterior_error(formulation.dimensionless))
        if found.relative_residual < THRESHOLDS.process_residual:
            found = found.confirmed_within(THRESHOLDS.process_margin, len(formulation.fields))
            return from_held_out_points(found, formulation)
        return found.unconfirmed(len(formulation.fields))
