"""Estimates a small error as the network's distance from a copy in its own tangent space."""

from pinntk.error.estimate import ErrorEstimate
from pinntk.error.estimators.base import Estimator, distance, from_held_out_points
from pinntk.error.exact import root_mean_square
from pinntk.error.formulation import Formulation
from pinntk.error.thresholds import THRESHOLDS
from pinntk.util.deadline import OutOfTime


class LinearRefinement(Estimator):
    """Refines a small network that nearly meets its terms, in any number of coordinates.

    The copy gains a factor on the network, and so resolves errors that splines are too coarse for.
    It is confirmed if almost none of the residual is left at points that it was not fitted on.
    """

    def __call__(self, formulation: Formulation) -> ErrorEstimate | None:
        if root_mean_square(formulation.dimensionless.residuals) > THRESHOLDS.nearly_met:
            return None
        try:
            copy = formulation.refiner.plain
            if copy and THRESHOLDS.refined_residual < copy.left < THRESHOLDS.refined_hopeful:
                copy = formulation.refiner.rich
        except OutOfTime:
            return None
        if copy is None:
            return None
        found = distance(*copy, formulation)
        if copy.left > THRESHOLDS.refined_residual:
            return found
        margin, fields = THRESHOLDS.refined_margin * copy.left, len(formulation.fields)
        return from_held_out_points(found.confirmed_within(margin, fields), formulation)
