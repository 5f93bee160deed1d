"""Estimates the error by one Gauss–Newton step of the network on its held-out residuals.

With the network's own kernel k, the estimate is e = k Lᵀ (L k Lᵀ + λ I)⁻¹ r. A network that has
formed a shock or a corner can also move it, which no fixed basis of a modest size can. The step
shares the network's bias against anything else, so it confirms nothing.
"""

import dataclasses
import math
from typing import Any

import numpy as np

from pinntk.error.estimate import ErrorEstimate
from pinntk.error.estimators.base import Estimator
from pinntk.error.estimators.refinement import distance
from pinntk.error.formulation import Formulation
from pinntk.error.residuals import LinearisedSystem
from pinntk.error.units import rescaled
from pinntk.kernels.finite import FiniteKernel, JacobianKernel
from pinntk.kernels.products import product
from pinntk.linalg.device import algebra, kept, solvers
from pinntk.linalg.matrices import diagonal
from pinntk.spectra.routes import dense_rows
from pinntk.util.deadline import until

_MOST_ROWS = 3200
_MOST_WORK = 10**12  # rows² · parameters, where whole Jacobians are contracted
_RIDGE = 1e-12  # against a trace of 1 for each term


class GaussNewtonStep(Estimator):
    """Takes the part of the error that the network could remove by a small change of weights."""

    def __call__(self, formulation: Formulation) -> ErrorEstimate:
        with until(math.inf):  # this is the last resort, so no deadline may stop it
            return self._estimate(formulation)

    def _estimate(self, formulation: Formulation) -> ErrorEstimate:
        # The kernel that couples windows is slow to compile, and a copy takes the same step.
        if len(formulation.network.kernels_by_window) > 1 and (copy := formulation.refiner.plain):
            return distance(copy, formulation)
        system, units = formulation.dimensionless, formulation.units
        # The network's kernel is in the study's units, so only the equations stay scaled.
        rows = rescaled(system.rows, np.ones(len(system.rows)), 1 / units.network)
        system = dataclasses.replace(system, rows=rows, outputs=formulation.system.outputs)
        found = tangent_error(system, formulation.network.coupled_kernel)
        return formulation.norm.of(found.in_units(1 / units.fields))


def tangent_error(system: LinearisedSystem, kernel: FiniteKernel) -> ErrorEstimate:
    """The error in the tangent space of the model whose `kernel` this is."""
    room = min(_MOST_ROWS, dense_rows())
    if isinstance(kernel, JacobianKernel):
        room = min(room, math.isqrt(_MOST_WORK // kernel.model.size))
    system = system.limited_to(room)
    matrix = kept(kernel.matrix(system.rows))
    ridge = max(_RIDGE, 10 * float(np.finfo(matrix.dtype).eps))
    scale = _scales(system, diagonal(matrix))
    sides = scale[:, None] * system.by_term()
    solved, inverses = _solved(matrix, scale, ridge, sides, data=system.data_spans)
    solved = _without_noise(system, sides, solved, inverses)
    steps = (scale * solved.T).astype(matrix.dtype)
    errors = np.array(
        [product(kernel.model, system.outputs, system.rows, step) for step in steps], np.float64
    )
    left = ridge * np.linalg.norm(solved.sum(axis=1)) / (np.linalg.norm(sides) or 1)
    by_term = dict(zip(system.blocks, errors, strict=True))
    return ErrorEstimate(errors.sum(axis=0), by_term, float(left))


@algebra
def _solved(
    xp: Any, matrix: Any, scale: Any, ridge: float, sides: Any, data: tuple[tuple[int, int], ...]
) -> tuple[Any, list[Any]]:
    """(K + λ I)⁻¹ applied to each term's residuals, and its diagonal on each span of `data`."""
    system = scale[:, None] * matrix * scale + ridge * xp.eye(len(matrix))
    factors = solvers(xp).lu_factor(system, overwrite_a=True)
    solve = solvers(xp).lu_solve
    units = [xp.eye(len(sides), stop - start, -start) for start, stop in data]
    return solve(factors, sides), [(solve(factors, unit) * unit).sum(axis=0) for unit in units]


def _without_noise(
    system: LinearisedSystem, sides: np.ndarray, solved: Any, inverses: Any
) -> np.ndarray:
    """`solved`, with no step for a data term that the other rows predict worse than zero does.

    Its residuals are noise, and a step that interpolates them swings far between the points.
    """
    solved, inverses = np.array(solved), iter(inverses)
    total = solved.sum(axis=1)
    for column, (name, at) in enumerate(system.blocks.items()):
        if name in system.data_terms:
            left_out = total[at] / np.asarray(next(inverses))
            if np.linalg.norm(left_out) > np.linalg.norm(sides[at]):
                solved[:, column] = 0
    return solved


def _scales(system: LinearisedSystem, sizes: np.ndarray) -> np.ndarray:
    """Row factors that give each term's block of K the trace 1, or 0 if the model meets it."""
    scale = np.zeros(len(sizes))
    for name, at in system.blocks.items():
        trace = float(sizes[at].sum())
        if name not in system.met_terms and trace > 0:
            scale[at] = trace**-0.5
    return scale
