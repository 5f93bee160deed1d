"""Estimates the error as the network's distance from a refined copy of itself."""

import dataclasses

import numpy as np

from pinntk.error.estimate import ErrorEstimate
from pinntk.error.estimators.base import Estimator, from_held_out_points
from pinntk.error.exact import root_mean_square
from pinntk.error.formulation import Formulation
from pinntk.error.quadrature import dense_points, root_mean_squares
from pinntk.error.refined_copy import RefinedCopy
from pinntk.error.thresholds import THRESHOLDS
from pinntk.util.deadline import OutOfTime


class Refinement(Estimator):
    """Refines a small network that nearly meets its terms, in any number of coordinates.

    The copy gains a factor on the network, and so resolves errors that splines are too coarse for.
    It is confirmed if almost none of the residual is left at points that it was not fitted on.
    """

    reported_unconfirmed = False

    def __call__(self, formulation: Formulation) -> ErrorEstimate | None:
        if root_mean_square(formulation.dimensionless.residuals) > THRESHOLDS.nearly_met:
            return None
        try:
            copy = formulation.refiner.plain
            if copy and THRESHOLDS.refined_residual < copy.left < THRESHOLDS.refined_hopeful:
                copy = formulation.refiner.rich
        except OutOfTime:
            return None
        if not (copy and copy.left <= THRESHOLDS.refined_residual):
            return None
        margin, fields = THRESHOLDS.refined_margin * copy.left, len(formulation.fields)
        found = distance(copy, formulation).confirmed_within(margin, fields)
        return from_held_out_points(found, formulation)


def distance(copy: RefinedCopy, formulation: Formulation) -> ErrorEstimate:
    """The network's distance from a `copy`, at the test points and between them."""
    network, units = formulation.network, formulation.units.fields[:, None]
    refined = network.values(copy.model, network.reference.test_points)
    for field in np.flatnonzero(formulation.support.on_wall).tolist():
        refined[field] = network.values(copy.model, formulation.support.points[field])[field]
    error = (formulation.fields - refined) / units
    found = formulation.norm.of(ErrorEstimate(error.ravel(), relative_residual=copy.left))

    points = dense_points(formulation.problem)
    solution = network.values(copy.model, points) / units
    error = network.values(network.model, points) / units - solution
    sizes = root_mean_squares(formulation, formulation.norm, points, 1.0, error, solution)
    return dataclasses.replace(found, on_mesh=sizes)
