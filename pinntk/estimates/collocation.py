"""A network's error by polynomial least squares, which converges fast where a solution is smooth.

It is a second solver, not a statistical guess: with several times more rows than polynomials, a fit
that leaves almost none of the residual has found the error.
"""

import dataclasses
import itertools
import math

import numpy as np
import scipy.linalg
from jaxtyping import Float

from pinntk.estimates.bases import design, polynomials, row_sizes
from pinntk.estimates.probes import FEWEST_ROWS, ErrorEstimate, Probes
from pinntk.thinning import sample

SOLVED = 2e-3  # the leftover below which the error counts as found
_MOST_DIMENSIONS = 4
_ROWS_PER_FUNCTION = 2.4
_PULL = 1e-9  # towards the network, which decides whatever the terms leave open
_RIDGE = 1e-11


def by_polynomials(probes: Probes) -> ErrorEstimate | None:
    """At the lowest degree that solves the problem, or else the best tried."""
    dimension, fields = len(probes.bounds), probes.rows.atoms.coefficients.shape[1]
    counts = (32, 64) if dimension == 1 else (280, 560, 1000)
    probes = probes.fitting(5 * counts[-1])
    room = int(max(at.stop - at.start for at in probes.blocks.values()) / _ROWS_PER_FUNCTION)
    if dimension > _MOST_DIMENSIONS or room < 4 * fields:
        return None
    fits = []
    for count in sorted({min(n, room) for n in counts}):
        fits.append(_fit(probes, _lowest_degrees(max(count // fields, 1), dimension)))
        if fits[-1].leftover < SOLVED:
            break
    return min(fits, key=lambda fit: fit.leftover)


def _lowest_degrees(count: int, dimension: int) -> np.ndarray:
    """By Euclidean length, which resolves waves equally well in every direction."""
    side = math.ceil(1.5 * count ** (1 / dimension))
    degrees = np.array(list(itertools.product(range(side), repeat=dimension)))
    return degrees[np.argsort((degrees**2).sum(axis=1), kind="stable")[:count]]


def _fit(probes: Probes, degrees: np.ndarray) -> ErrorEstimate:
    """Fits both the error and the solution itself, since either may be the smoother one."""
    basis, scale = polynomials(degrees, probes.bounds), _scales(probes)
    slopes = np.asarray(probes.rows.sensitivities, np.float64)
    table = np.hstack([design(probes.rows, basis).reshape(len(scale), -1), slopes]) / scale[:, None]
    values = design(probes.outputs, basis).reshape(len(probes.outputs), -1)
    values = np.hstack([values, np.zeros((len(values), slopes.shape[1]))])
    sides = np.column_stack([probes.by_term(), probes.targets]) / scale[:, None]
    norms = np.linalg.norm(table, axis=0)
    norms = np.where(norms > 0, norms, 1)
    table, values, count = table / norms, values / norms, len(norms)

    pulled = np.zeros((len(values), sides.shape[1]))
    pulled[:, -1] = probes.values
    pull = _PULL / (np.linalg.norm(values, axis=0).max() or 1)
    some = sample(len(values), 800)
    system = np.block(
        [
            [table, sides],
            [pull * values[some], pull * pulled[some]],
            [_RIDGE * np.eye(count), np.zeros((count, sides.shape[1]))],
        ]
    )
    upper = scipy.linalg.qr(system, overwrite_a=True, mode="r", check_finite=False)[0][:count]
    weights = scipy.linalg.solve_triangular(upper[:, :count], upper[:, count:], check_finite=False)
    left, fitted = sides - table @ weights, values @ weights
    # Data can be few enough to be interpolated, noise and all, so each is predicted by the others.
    for at in (probes.blocks[name] for name in probes.tied):
        if at.stop - at.start >= FEWEST_ROWS:
            pulls = scipy.linalg.solve_triangular(upper[:, :count], table[at].T, trans="T")
            left[at] /= np.maximum(1 - (pulls**2).sum(axis=0), 1e-12)[:, None]
    # A network that is right to round-off leaves nothing that a fit could reduce.
    size = np.linalg.norm(sides[:, :-1].sum(axis=1)) + 1e-7 * np.linalg.norm(sides[:, -1]) or 1
    as_error = ErrorEstimate(
        fitted[:, :-1].sum(axis=1),
        dict(zip(probes.blocks, fitted.T, strict=False)),
        float(np.linalg.norm(left[:, :-1].sum(axis=1)) / size),
    )
    as_solution = dataclasses.replace(
        as_error,
        total=probes.values - fitted[:, -1],
        leftover=float(np.linalg.norm(left[:, -1]) / size),
    )
    return min(as_error, as_solution, key=lambda fit: fit.leftover)


def _scales(probes: Probes) -> Float[np.ndarray, " rows"]:
    """Divisors that give every term the same say, whatever its units and its number of rows."""
    sizes = row_sizes(probes.rows, 8 / np.ptp(probes.bounds, axis=1)).sum(axis=1)
    scale = np.full(len(sizes), np.inf)  # rows that an ansatz makes vanish say nothing
    for at in probes.blocks.values():
        if (largest := sizes[at].max()) > 1e-14 * sizes.max():
            scale[at] = np.maximum(sizes[at], 1e-3 * largest) * math.sqrt(at.stop - at.start)
    return scale
