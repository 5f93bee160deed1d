"""Solves a linearised problem by least squares over products of Legendre polynomials.

The weights c minimise ‖D (L Φ c − b)‖, where Φ are the polynomials and the diagonal D scales the
rows. With the network's residual as b, Φ c is its error. With the right sides as b, Φ c is the
solution. This is spectral collocation with several times more rows than polynomials, so it
converges fast where the solution is smooth (Boyd, Chebyshev and Fourier Spectral Methods).
"""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from pinntk.error.basis import Basis, design, polynomials, row_sizes
from pinntk.error.estimate import ErrorEstimate
from pinntk.error.residuals import FEWEST_ROWS, LinearisedSystem
from pinntk.linalg.device import algebra, solvers, triangle
from pinntk.operators import indices as multi
from pinntk.util.sampling import sample

_MOST_DIMENSIONS = 10
ROWS_PER_FUNCTION = 2.4
_FEWEST_IN_A_CELL = 6
_PULL = 1e-9  # towards the network, which decides whatever the terms leave open
_RIDGE = 1e-11
FLOOR = 1e-7  # of the solution, under which a fit's residual is not measured against the network's


class PolynomialFit(NamedTuple):
    """Two estimates of the error from one set of polynomials, since either fit may be the smoother.

    Attributes:
        as_error: the polynomial that is fitted to the network's residual.
        as_solution: the network less the polynomial that is fitted to the right sides.
        left: the residual of the latter fit, in each scaled row.
        share: the norm of `left`, against that of the right sides.
        between: the relative residual of the `best` fit at rows of the largest term, each left out
            in turn. It is large if the fit hides a residual between its rows.
    """

    as_error: ErrorEstimate
    as_solution: ErrorEstimate
    left: Float[np.ndarray, " rows"]
    share: float
    between: float

    @property
    def best(self) -> ErrorEstimate:
        """The estimate that leaves the smaller residual."""
        return min(self.as_error, self.as_solution, key=lambda fit: fit.relative_residual)


def polynomial_fits(system: LinearisedSystem, counts: Sequence[int]) -> Iterator[PolynomialFit]:
    """A fit for each of these `counts` of polynomials, or for as many as the rows allow."""
    dimension = len(system.bounds)
    if dimension == 1:  # where functions are cheap, and each cell can have them all
        counts = [count * system.cell_count for count in counts]
    system = system.fitting_in_memory(5 * counts[-1])
    room = int(max(at.stop - at.start for at in system.blocks.values()) / ROWS_PER_FUNCTION)
    if dimension <= _MOST_DIMENSIONS and room >= 4 * system.fields:
        for count in sorted({min(n, room) for n in counts}):
            yield _fit(system, lowest_polynomials(system, count))


def lowest_polynomials(system: LinearisedSystem, count: int) -> Basis:
    """About `count` polynomials over all fields. A cell's share of them follows its rows."""

    def on_cell(bounds: np.ndarray, share: float) -> Basis:
        own = max(int(share * count) // system.fields, 1 if share == 1 else _FEWEST_IN_A_CELL)
        return polynomials(_lowest_degrees(own, len(bounds)), bounds)

    return system.basis(on_cell)


def _lowest_degrees(count: int, dimension: int) -> np.ndarray:
    """The degrees along each axis of the `count` lowest polynomials.

    They are ranked by Euclidean length, which resolves waves equally well in every direction. In
    many dimensions that would pass over low powers of one coordinate, so there the sum ranks them.
    """
    if dimension > 4:
        top = next(n for n in itertools.count() if math.comb(dimension + n, n) >= count)
        degrees = np.array(multi.up_to(top, dimension))
        return degrees[np.lexsort((-degrees.max(axis=1), degrees.sum(axis=1)))[:count]]
    side = math.ceil(1.5 * count ** (1 / dimension))
    degrees = np.array(list(itertools.product(range(side), repeat=dimension)))
    return degrees[np.argsort((degrees**2).sum(axis=1), kind="stable")[:count]]


def _fit(system: LinearisedSystem, basis: Basis) -> PolynomialFit:
    scale = row_scales(system)
    sides = np.column_stack([system.by_term(), system.targets]) / scale[:, None]
    slopes = np.asarray(system.rows.sensitivities, np.float64)
    tables = design(system.rows, basis), slopes, scale, design(system.outputs, basis)
    data = tuple(at for at in system.data_spans if at[1] - at[0] >= FEWEST_ROWS)
    some = sample(len(system.outputs), 800)
    largest = max(system.blocks.values(), key=lambda at: at.stop - at.start)
    spans = {"data": data, "largest": (largest.start, largest.stop)}
    solved = _solved(*tables, sides, system.values, some, **spans)
    left, left_out, fitted, shifts = map(np.asarray, solved)
    # A network that is right to round-off leaves nothing that a fit could reduce.
    given = float(np.linalg.norm(sides[:, -1]))
    size = np.linalg.norm(sides[:, :-1].sum(axis=1)) + FLOOR * given or 1

    def unknowns(moves: np.ndarray) -> dict[str, tuple[float, float]]:
        pairs = zip(system.unknowns.items(), moves, strict=True)
        return {name: (value + move, abs(move) / 2) for (name, value), move in pairs}

    as_error = ErrorEstimate(
        fitted[:, :-1].sum(axis=1),
        dict(zip(system.blocks, fitted.T, strict=False)),
        float(np.linalg.norm(left[:, :-1].sum(axis=1)) / size),
        unknowns=unknowns(-shifts[:, :-1].sum(axis=1)),
    )
    as_solution = dataclasses.replace(
        as_error,
        total=system.values - fitted[:, -1],
        relative_residual=float(np.linalg.norm(left[:, -1]) / size),
        unknowns=unknowns(shifts[:, -1]),
    )
    is_error_best = as_error.relative_residual <= as_solution.relative_residual
    between = np.linalg.norm(left_out[:, :-1].sum(axis=1) if is_error_best else left_out[:, -1])
    share = float(np.linalg.norm(left[:, -1])) / (given or 1)
    return PolynomialFit(as_error, as_solution, left[:, -1], share, float(between / size))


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
    largest: tuple[int, int],
) -> tuple[Any, Any, Any, Any]:
    """Solves the least-squares problem by QR for each column of `sides`, the solution's last.

    It returns the residuals, the leave-one-out residuals of the `largest` term, the fits at the
    outputs, and the changes of the unknowns.
    """
    table = xp.hstack([table, slopes]) / scale[:, None]
    values = xp.hstack([values, xp.zeros((len(values), slopes.shape[1]))])
    norms = xp.linalg.norm(table, axis=0)
    norms = xp.where(norms > 0, norms, 1)
    table, values = table / norms, values / norms
    count = len(norms)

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
    solve = solvers(xp).solve_triangular
    upper = triangle(xp, system)[:count]
    weights = solve(upper[:, :count], upper[:, count:], check_finite=False)
    left = sides - table @ weights

    def shares(start: int, stop: int) -> Any:
        """A row's leave-one-out residual is r / (1 − h), where h is its leverage."""
        pulls = solve(upper[:, :count], table[start:stop].T, trans="T", check_finite=False)
        return xp.maximum(1 - (pulls**2).sum(axis=0), 1e-12)

    left_out = left[slice(*largest)] / shares(*largest)[:, None]
    for start, stop in data:  # which can be few enough to be interpolated, noise and all
        left /= xp.pad(shares(start, stop), (start, len(left) - stop), constant_values=1)[:, None]
    return left, left_out, values @ weights, (weights / norms[:, None])[count - slopes.shape[1] :]


def row_scales(system: LinearisedSystem) -> Float[np.ndarray, " rows"]:
    """Divisors that give every term the same say, whatever its units and its number of rows."""
    sizes = row_sizes(system.rows, 8 / np.ptp(system.bounds, axis=1)).sum(axis=1)
    scale = np.full(len(sizes), np.inf)  # rows that an ansatz makes vanish say nothing
    for at in system.blocks.values():
        if (largest := sizes[at].max()) > 1e-14 * sizes.max():
            scale[at] = np.maximum(sizes[at], 1e-3 * largest) * math.sqrt(at.stop - at.start)
    return scale
