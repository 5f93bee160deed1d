"""Estimates the error by least squares over polynomials, which suits a smooth solution."""

import dataclasses

import numpy as np

from pinntk.error.estimate import ErrorEstimate
from pinntk.error.estimators.base import Estimator, from_held_out_points
from pinntk.error.formulation import Formulation
from pinntk.error.legendre import FLOOR, polynomial_fits
from pinntk.error.norm import ErrorNorm
from pinntk.error.residuals import LinearisedSystem
from pinntk.error.thresholds import THRESHOLDS

_ROUND_OFF = 1e-6  # the least margin, as a share of the error


class Polynomials(Estimator):
    """Solves the linearised problem with ever more polynomials, until no residual is left."""

    def __call__(self, formulation: Formulation) -> ErrorEstimate | None:
        found = _best_fit(formulation.dimensionless, formulation.norm)
        if found is None:
            return None
        # A small solution under a large error is still told from zero, to the fit's own accuracy.
        resolution = max(THRESHOLDS.polynomial_resolution * found.relative_residual, 1e-10)
        found = from_held_out_points(dataclasses.replace(found, resolution=resolution), formulation)
        return found if found.confirmed else None  # about a wrong network, a fit can be wild


def _best_fit(system: LinearisedSystem, norm: ErrorNorm) -> ErrorEstimate | None:
    """The estimate at the lowest degree that solves the problem, if there is one."""
    dimension = len(system.bounds)
    for fit in polynomial_fits(system, (32, 64) if dimension == 1 else (280, 560, 1000)):
        left = fit.best.relative_residual
        if left < THRESHOLDS.polynomial_residual and fit.between < THRESHOLDS.polynomial_between:
            found = norm.of(fit.best)
            solution = float(np.linalg.norm(norm.project(system.values - fit.best.total)))
            size = found.size + FLOOR * solution
            # A fine ripple or a singular point makes the network's residual far larger than its
            # error. Even a poor solution then removes nearly all of that residual. So a fit to the
            # right sides is also held to the share that it leaves of those.
            own = fit.share if fit.best is fit.as_solution else 0.0
            is_sharp = own * solution <= THRESHOLDS.least_margin * size
            if own < THRESHOLDS.polynomial_residual and is_sharp:
                margin = max(THRESHOLDS.polynomial_margin * left, _ROUND_OFF) * size
                margins = np.full(system.fields, max(margin, own * solution))
                return dataclasses.replace(found, margins=margins)
        if dimension > 3 and left > THRESHOLDS.polynomial_hopeless:
            break
    return None
