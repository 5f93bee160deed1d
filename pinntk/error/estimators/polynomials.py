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
        # Where walls cross, the solution can be singular. A network's residual is then so large
        # that a fit which is far from the solution still removes nearly all of it.
        is_smooth = system.cells is None or fit.share < THRESHOLDS.polynomial_residual
        is_solved = left < THRESHOLDS.polynomial_residual and is_smooth
        if is_solved and fit.between < THRESHOLDS.polynomial_between:
            margin = max(THRESHOLDS.polynomial_margin * left, _ROUND_OFF)
            found = norm.of(fit.best)
            size = found.size + FLOOR * np.linalg.norm(norm.project(system.values - fit.best.total))
            return dataclasses.replace(found, margins=np.full(system.fields, margin * size))
        if dimension > 3 and left > THRESHOLDS.polynomial_hopeless:
            break
    return None
