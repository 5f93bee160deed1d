"""Estimates a small error as the network's distance from a copy in its own tangent space."""

import numpy as np

from pinntk.error.copies.linearised import RefinedCopy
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
                if bounded := _bounded_from_above(copy, formulation):
                    return bounded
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


def _bounded_from_above(copy: RefinedCopy, formulation: Formulation) -> ErrorEstimate | None:
    """A tiny error with a wide margin, if even that is far under the target.

    The copy of so precise a network is held back by the round-off of data, or by its own size.
    """
    found, fields = distance(*copy, formulation), len(formulation.fields)
    solution = formulation.fields / formulation.units.fields[:, None]
    sizes = np.linalg.norm(
        formulation.norm.project(solution.ravel()).reshape(solution.shape), axis=1
    )
    margin = THRESHOLDS.refined_wide_margin * copy.left
    is_tiny = found.size < THRESHOLDS.refined_tiny * np.linalg.norm(sizes)
    is_far_under = (
        1 + margin
    ) * found.size < THRESHOLDS.refined_of_target * formulation.target * sizes.min()
    if not (is_tiny and is_far_under):
        return None
    return from_held_out_points(found.confirmed_within(margin, fields), formulation)
