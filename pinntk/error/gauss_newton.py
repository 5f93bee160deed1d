"""A network's error by one Gauss–Newton step on held-out rows, in the network's own tangent space.

A network that has formed a shock or a corner can also move it, which no fixed basis of a modest
size can. The step shares the network's bias against anything else, so it confirms nothing.
"""

import math
from typing import Any

import numpy as np

from pinntk.error.residuals import ErrorEstimate, LinearisedSystem
from pinntk.kernels.finite import FiniteKernel, JacobianKernel
from pinntk.kernels.products import product
from pinntk.linalg.device import algebra, kept, solvers
from pinntk.linalg.matrices import diagonal
from pinntk.spectra.routes import dense_rows

_MOST_ROWS = 3200
_MOST_WORK = 10**12  # rows² · parameters, where whole Jacobians are contracted
_RIDGE = 1e-12  # against a trace of 1 for each term


def by_tangent(system: LinearisedSystem, kernel: FiniteKernel) -> ErrorEstimate:
    room = min(_MOST_ROWS, dense_rows())
    if isinstance(kernel, JacobianKernel):
        room = min(room, math.isqrt(_MOST_WORK // kernel.model.size))
    system = system.within(room)
    matrix = kept(kernel.matrix(system.rows))
    ridge = max(_RIDGE, 10 * float(np.finfo(matrix.dtype).eps))
    scale = _scales(system, diagonal(matrix))
    sides = scale[:, None] * system.by_term()
    solved = _without_noise(
        system, sides, *_solved(matrix, scale, ridge, sides, data=system.data_spans)
    )
    steps = (scale * solved.T).astype(matrix.dtype)
    errors = np.array(
        [product(kernel.model, system.outputs, system.rows, step) for step in steps], np.float64
    )
    left = ridge * np.linalg.norm(solved.sum(axis=1)) / (np.linalg.norm(sides) or 1)
    return ErrorEstimate(
        errors.sum(axis=0), dict(zip(system.blocks, errors, strict=True)), float(left), "tangent"
    )


@algebra
def _solved(
    xp: Any, matrix: Any, scale: Any, ridge: float, sides: Any, data: tuple[tuple[int, int], ...]
) -> tuple[Any, list[Any]]:
    """For each term, and the inverse's diagonal on each span of `data`."""
    system = scale[:, None] * matrix * scale + ridge * xp.eye(len(matrix))
    factors, solve = solvers(xp).lu_factor(system, overwrite_a=True), solvers(xp).lu_solve
    units = [xp.eye(len(sides), stop - start, -start) for start, stop in data]
    return solve(factors, sides), [(solve(factors, unit) * unit).sum(axis=0) for unit in units]


def _without_noise(
    system: LinearisedSystem, sides: np.ndarray, solved: Any, inverses: Any
) -> np.ndarray:
    """No step for data that the other rows predict worse than no step does.

    Their residuals are noise, and a step that interpolates it swings far between the points.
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
    """Factors that give every term the same say, and none to one that the model has built in."""
    scale = np.zeros(len(sizes))
    for name, at in system.blocks.items():
        if name not in system.met_terms and (trace := float(sizes[at].sum())) > 0:
            scale[at] = trace**-0.5
    return scale
