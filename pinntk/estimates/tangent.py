"""A network's error by one Gauss–Newton step on held-out rows, in the network's own tangent space.

A network that has formed a shock or a corner can also move it, which no fixed basis of a modest
size can. The step shares the network's bias against anything else, so it confirms nothing.
"""

import math

import jax.numpy as jnp
import numpy as np
import scipy.linalg

from pinntk.estimates.probes import ErrorEstimate, Probes
from pinntk.kernels.finite import FiniteKernel, JacobianKernel
from pinntk.kernels.products import product
from pinntk.spectra.routes import dense_rows

_MOST_ROWS = 3200
_MOST_WORK = 10**12  # rows² · parameters, where whole Jacobians are contracted
_RIDGE = 1e-12  # against a trace of 1 for each term


def by_tangent(probes: Probes, kernel: FiniteKernel) -> ErrorEstimate:
    room = min(_MOST_ROWS, dense_rows())
    if isinstance(kernel, JacobianKernel):
        room = min(room, math.isqrt(_MOST_WORK // kernel.model.size))
    probes = probes.within(room)
    matrix = np.asarray(kernel.matrix(probes.rows))
    ridge = max(_RIDGE, 10 * float(np.finfo(matrix.dtype).eps))
    scale = _scales(probes, np.diagonal(matrix))
    sides = scale[:, None] * probes.by_term()
    system = scale[:, None] * matrix * scale + ridge * np.eye(len(matrix))
    factors = scipy.linalg.lu_factor(system, overwrite_a=True)
    solved = _without_noise(probes, factors, sides)
    steps = jnp.asarray(scale * solved.T, matrix.dtype)
    errors = np.array(
        [product(kernel.model, probes.outputs, probes.rows, step) for step in steps], np.float64
    )
    left = ridge * np.linalg.norm(solved.sum(axis=1)) / (np.linalg.norm(sides) or 1)
    return ErrorEstimate(
        errors.sum(axis=0), dict(zip(probes.blocks, errors, strict=True)), float(left)
    )


def _without_noise(
    probes: Probes, factors: tuple[np.ndarray, np.ndarray], sides: np.ndarray
) -> np.ndarray:
    """Solves for each term, but not for data that the other rows predict worse than no step does.

    Their residuals are noise, and a step that interpolates it swings far between the points.
    """
    solved = scipy.linalg.lu_solve(factors, sides)
    total = solved.sum(axis=1)
    for column, (name, at) in enumerate(probes.blocks.items()):
        if name in probes.tied:
            units = np.eye(len(sides), at.stop - at.start, -at.start)
            left_out = total[at] / np.diagonal(scipy.linalg.lu_solve(factors, units)[at])
            if np.linalg.norm(left_out) > np.linalg.norm(sides[at]):
                solved[:, column] = 0
    return solved


def _scales(probes: Probes, diagonal: np.ndarray) -> np.ndarray:
    """Factors that give every term the same say, and none to one that the model has built in."""
    scale = np.zeros(len(diagonal))
    for name, at in probes.blocks.items():
        if name not in probes.idle and (trace := float(diagonal[at].sum())) > 0:
            scale[at] = trace**-0.5
    return scale
