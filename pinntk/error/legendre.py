"""A network's error by polynomial least squares, which converges fast where a solution is smooth.

It is a second solver, not a statistical guess: with several times more rows than polynomials, a fit
that leaves almost none of the residual has found the error.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from pinntk.error.basis import design, polynomials, row_sizes
from pinntk.error.norm import ErrorNorm
from pinntk.error.residuals import FEWEST_ROWS, ErrorEstimate, LinearisedSystem
from pinntk.linalg.device import algebra, solvers, triangle
from pinntk.operators import indices as multi
from pinntk.util.sampling import sample

_SOLVED = 2e-3  # the leftover below which the error counts as found
_MET = 0.01  # of the right sides, which a converging fit of the solution leaves at most
_ROUND_OFF = 1e-6  # of the error, which is the least margin
_MOST_DIMENSIONS = 10
_ROWS_PER_FUNCTION = 2.4
_PULL = 1e-9  # towards the network, which decides whatever the terms leave open
_RIDGE = 1e-11


class PolynomialFit(NamedTuple):
    """Both the error and the solution itself are fitted, since either may be the smoother one.

    `left` is what the latter leaves of each scaled row, and `share` that against the right sides.
    """

    as_error: ErrorEstimate
    as_solution: ErrorEstimate
    left: Float[np.ndarray, " rows"]
    share: float

    @property
    def best(self) -> ErrorEstimate:
        return min(self.as_error, self.as_solution, key=lambda fit: fit.relative_residual)


def by_polynomials(system: LinearisedSystem, norm: ErrorNorm) -> ErrorEstimate | None:
    """At the lowest degree that solves the problem, or else the best tried.

    Beyond three dimensions two degrees that agree confirm it too, as no splines can.
    """
    dimension, fits = len(system.bounds), []
    for fit in fits_of(system, (32, 64) if dimension == 1 else (280, 560, 1000)):
        fit = fit._replace(as_error=norm.of(fit.as_error), as_solution=norm.of(fit.as_solution))
        fits.append(fit)
        if fit.best.relative_residual < _SOLVED:
            return fit.best.within(max(25 * fit.best.relative_residual, _ROUND_OFF), system.fields)
    if dimension > 3 and fits[1:] and (agreed := _agreed(fits[0], fits[-1], system.fields)):
        return agreed
    return min((fit.best for fit in fits), key=lambda fit: fit.relative_residual, default=None)


def fits_of(system: LinearisedSystem, counts: Sequence[int]) -> Iterator[PolynomialFit]:
    """With so many functions in all, or as many as the rows allow. They share their rows."""
    dimension, system = len(system.bounds), system.fitting(5 * counts[-1])
    room = int(max(at.stop - at.start for at in system.blocks.values()) / _ROWS_PER_FUNCTION)
    if dimension <= _MOST_DIMENSIONS and room >= 4 * system.fields:
        for count in sorted({min(n, room) for n in counts}):
            yield _fit(system, _lowest_degrees(max(count // system.fields, 1), dimension))


def _agreed(coarse: PolynomialFit, fine: PolynomialFit, fields: int) -> ErrorEstimate | None:
    """The error of a fit is taken to fall as its leftover does, with a factor of 3 to spare."""
    found = []
    for before, after in zip(coarse[:2], fine[:2], strict=True):
        fall = after.relative_residual / before.relative_residual
        if fall < 0.5 and (
            after.relative_residual < 0.3 or (after is fine.as_solution and fine.share < _MET)
        ):
            gaps = np.linalg.norm((after.total - before.total).reshape(fields, -1), axis=1)
            found.append(dataclasses.replace(after, margins=gaps * 3 * fall))
    return min(found, key=lambda one: np.sum(np.asarray(one.margins)), default=None)


def _lowest_degrees(count: int, dimension: int) -> np.ndarray:
    """By Euclidean length, which resolves waves equally well in every direction.

    In many dimensions that would pass over the low powers of one coordinate, so there by the sum.
    """
    if dimension > 4:
        top = next(n for n in itertools.count() if math.comb(dimension + n, n) >= count)
        degrees = np.array(multi.up_to(top, dimension))
        return degrees[np.lexsort((-degrees.max(axis=1), degrees.sum(axis=1)))[:count]]
    side = math.ceil(1.5 * count ** (1 / dimension))
    degrees = np.array(list(itertools.product(range(side), repeat=dimension)))
    return degrees[np.argsort((degrees**2).sum(axis=1), kind="stable")[:count]]


def _fit(system: LinearisedSystem, degrees: np.ndarray) -> PolynomialFit:
    basis, scale = polynomials(degrees, system.bounds), _scales(system)
    sides = np.column_stack([system.by_term(), system.targets]) / scale[:, None]
    slopes = np.asarray(system.rows.sensitivities, np.float64)
    tables = design(system.rows, basis), slopes, scale, design(system.outputs, basis)
    data = tuple(at for at in system.data_spans if at[1] - at[0] >= FEWEST_ROWS)
    some = sample(len(system.outputs), 800)
    left, fitted, shifts = map(np.asarray, _solved(*tables, sides, system.values, some, data=data))
    # A network that is right to round-off leaves nothing that a fit could reduce.
    given = float(np.linalg.norm(sides[:, -1]))
    size = np.linalg.norm(sides[:, :-1].sum(axis=1)) + 1e-7 * given or 1

    def unknowns(moves: np.ndarray) -> dict[str, tuple[float, float]]:
        pairs = zip(system.unknowns.items(), moves, strict=True)
        return {name: (value + move, abs(move) / 2) for (name, value), move in pairs}

    as_error = ErrorEstimate(
        fitted[:, :-1].sum(axis=1),
        dict(zip(system.blocks, fitted.T, strict=False)),
        float(np.linalg.norm(left[:, :-1].sum(axis=1)) / size),
        "polynomials",
        unknowns=unknowns(-shifts[:, :-1].sum(axis=1)),
    )
    as_solution = dataclasses.replace(
        as_error,
        total=system.values - fitted[:, -1],
        relative_residual=float(np.linalg.norm(left[:, -1]) / size),
        unknowns=unknowns(shifts[:, -1]),
    )
    return PolynomialFit(
        as_error, as_solution, left[:, -1], float(np.linalg.norm(left[:, -1])) / (given or 1)
    )


@algebra
def _solved(
    xp: Any,
    table: Any,
    slopes: Any,
    scale: Any,
    values: Any,
    sides: Any,
    network: Any,
    some: Any,
    data: tuple[tuple[int, int], ...],
) -> tuple[Any, Any, Any]:
    """What is left of each side, the fit at the outputs, and in the unknowns. The last side is the
    solution."""
    table = xp.hstack([table, slopes]) / scale[:, None]
    values = xp.hstack([values, xp.zeros((len(values), slopes.shape[1]))])
    norms = xp.linalg.norm(table, axis=0)
    norms = xp.where(norms > 0, norms, 1)
    table, values, count = table / norms, values / norms, len(norms)

    pulled = network[some, None] * np.eye(sides.shape[1])[-1]
    size = xp.linalg.norm(values, axis=0).max()
    pull = _PULL / xp.where(size > 0, size, 1)
    system = xp.block(
        [
            [table, sides],
            [pull * values[some], pull * pulled],
            [_RIDGE * xp.eye(count), xp.zeros((count, sides.shape[1]))],
        ]
    )
    solve, upper = solvers(xp).solve_triangular, triangle(xp, system)[:count]
    weights = solve(upper[:, :count], upper[:, count:], check_finite=False)
    left = sides - table @ weights
    # Data can be few enough to be interpolated, noise and all, so each is predicted by the others.
    for start, stop in data:
        pulls = solve(upper[:, :count], table[start:stop].T, trans="T", check_finite=False)
        shares = xp.maximum(1 - (pulls**2).sum(axis=0), 1e-12)
        left /= xp.pad(shares, (start, len(left) - stop), constant_values=1)[:, None]
    return left, values @ weights, (weights / norms[:, None])[count - slopes.shape[1] :]


def _scales(system: LinearisedSystem) -> Float[np.ndarray, " rows"]:
    """Divisors that give every term the same say, whatever its units and its number of rows."""
    sizes = row_sizes(system.rows, 8 / np.ptp(system.bounds, axis=1)).sum(axis=1)
    scale = np.full(len(sizes), np.inf)  # rows that an ansatz makes vanish say nothing
    for at in system.blocks.values():
        if (largest := sizes[at].max()) > 1e-14 * sizes.max():
            scale[at] = np.maximum(sizes[at], 1e-3 * largest) * math.sqrt(at.stop - at.start)
    return scale
