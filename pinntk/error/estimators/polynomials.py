"""Estimates the error by least squares over polynomials, which suits a smooth solution."""

import dataclasses

import numpy as np

from pinntk.error.estimate import ErrorEstimate
from pinntk.error.estimators.base import Estimator, from_held_out_points
from pinntk.error.formulation import Formulation
from pinntk.error.legendre import PolynomialFit, polynomial_fits
from pinntk.error.norm import ErrorNorm
from pinntk.error.residuals import LinearisedSystem
from pinntk.error.thresholds import THRESHOLDS

_ROUND_OFF = 1e-6  # the least margin, as a share of the error


class Polynomials(Estimator):
    """Solves the linearised problem with ever more polynomials, until almost no residual is left.

    Beyond three coordinates, where there are no splines, two degrees that agree confirm it too.
    """

    reported_unconfirmed = False  # a fit that has not converged can oscillate wildly

    def __call__(self, formulation: Formulation) -> ErrorEstimate | None:
        found = _best_fit(formulation.dimensionless, formulation.norm)
        if found is None:
            return None
        # A small solution under a large error is still told from zero, to the fit's own accuracy.
        resolution = max(THRESHOLDS.polynomial_resolution * found.relative_residual, 1e-10)
        return from_held_out_points(dataclasses.replace(found, resolution=resolution), formulation)


def _best_fit(system: LinearisedSystem, norm: ErrorNorm) -> ErrorEstimate | None:
    """The estimate at the lowest degree that solves the problem, or else the best one tried."""
    dimension, fits = len(system.bounds), []
    for fit in polynomial_fits(system, (32, 64) if dimension == 1 else (280, 560, 1000)):
        fit = fit._replace(as_error=norm.of(fit.as_error), as_solution=norm.of(fit.as_solution))
        fits.append(fit)
        if fit.best.relative_residual < THRESHOLDS.polynomial_residual:
            margin = THRESHOLDS.polynomial_margin * fit.best.relative_residual
            return fit.best.confirmed_within(max(margin, _ROUND_OFF), system.fields)
    if dimension > 3 and len(fits) > 1:
        agreed = _by_two_degrees(fits[0], fits[-1], system.fields)
        if agreed:
            return agreed
    return min((fit.best for fit in fits), key=lambda one: one.relative_residual, default=None)


def _by_two_degrees(
    coarse: PolynomialFit, fine: PolynomialFit, fields: int
) -> ErrorEstimate | None:
    """The finer fit, with a margin from its distance to the coarser, if it is clearly better.

    The error of a fit is taken to fall as its residual does, with a factor of 3 to spare.
    """
    found = []
    for before, after in ((coarse.as_error, fine.as_error), (coarse.as_solution, fine.as_solution)):
        fall = after.relative_residual / before.relative_residual
        small = after.relative_residual < THRESHOLDS.two_degrees_residual
        meets_terms = after is fine.as_solution and fine.share < THRESHOLDS.two_degrees_unmet
        if fall < THRESHOLDS.two_degrees_fall and (small or meets_terms):
            gaps = np.linalg.norm((after.total - before.total).reshape(fields, -1), axis=1)
            found.append(dataclasses.replace(after, margins=gaps * 3 * fall))
    return min(found, key=lambda one: np.sum(np.asarray(one.margins)), default=None)
