"""Design matrices: the rows of a linear system, applied to polynomials or to cosines."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from numpy.polynomial import legendre

from pinntk.linalg.device import Matrix, algebra
from pinntk.operators.functionals import Functionals
from pinntk.operators.indices import Indices

Basis = Callable[[np.ndarray, np.ndarray, Indices], Float[Matrix, "atoms fields functions"]]
"""Applies atoms, given by their points, coefficients and derivatives, to each basis function."""


def design(rows: Functionals, basis: Basis) -> Float[Matrix, "rows fields*functions"]:
    """The design matrix: each row applied to each function of `basis`, as each field in turn."""
    points = np.asarray(rows.atoms.points, np.float64)
    coefficients = np.asarray(rows.atoms.coefficients, np.float64)
    weights, blocks = rows.extra_weights(), []

    def applied(which: Any) -> Matrix:
        found = basis(points[which], coefficients[which], rows.atoms.indices)
        return found.reshape(len(found), -1)

    for at in runs(len(rows)):
        blocks.append(applied(at))
        if not weights[at].nnz:
            continue
        own = weights[at].tocsc()
        used = np.flatnonzero(np.diff(own.indptr))
        for some in (used[run] for run in runs(len(used))):
            shares = own[:, some]
            few = np.unique(shares.indices)
            blocks[-1] = _added(blocks[-1], few, shares[few].toarray(), applied(len(rows) + some))
    return _stacked(blocks)


@algebra
def _added(xp: Any, block: Any, rows: Any, shares: Any, of_extra: Any) -> Any:
    if xp is not np:
        return block.at[rows].add(shares @ of_extra)
    block = np.require(block, requirements="W")
    block[rows] += shares @ of_extra
    return block


@algebra
def _stacked(xp: Any, blocks: list[Any]) -> Any:
    return xp.concatenate(blocks)


@algebra
def side_by_side(xp: Any, parts: list[Any]) -> Any:
    """The values of several bases as those of one."""
    return xp.concatenate(parts, axis=2)


def runs(rows: int) -> list[slice]:
    """Runs of rows that are short enough for their temporary arrays not to matter."""
    return [slice(start, min(start + 512, rows)) for start in range(0, rows, 512)]


def highest_degree(dimension: int, functions: int) -> int:
    """The highest total degree up to which there are at most so many polynomials."""
    degree = 0
    while math.comb(dimension + degree + 1, dimension) <= functions:
        degree += 1
    return degree


def polynomials(
    degrees: Int[np.ndarray, "functions dim"], bounds: Float[np.ndarray, "dim 2"]
) -> Basis:
    """Products of Legendre polynomials over the box."""
    centre, half = bounds.mean(axis=1), np.ptp(bounds, axis=1) / 2
    top = degrees.max()
    # In many coordinates each product has only a few factors that are not 1.
    axes = np.argsort(degrees == 0, axis=1, kind="stable")[:, : max((degrees > 0).sum(1).max(), 1)]
    own = np.take_along_axis(degrees, axes, axis=1)

    @functools.cache
    def derived(order: int) -> np.ndarray:
        table = legendre.legder(np.eye(top + 1), order)
        return np.pad(table, ((0, top + 1 - len(table)), (0, 0))) / half[:, None, None] ** order

    def basis(points: np.ndarray, coefficients: np.ndarray, indices: Indices) -> Matrix:
        plain = legendre.legvander(((points - centre) / half).T, top)
        tables = np.array([plain @ derived(order) for order in range(np.max(indices) + 1)])
        tables = tables.transpose(2, 0, 1, 3)  # by point, order, axis and degree
        orders = np.array(indices)[:, axes]
        places = np.ravel_multi_index((orders, axes, own), tables.shape[1:])
        is_alive = orders.sum(axis=2) == np.sum(indices, axis=1)[:, None]
        return _products(coefficients, tables.reshape(len(points), -1), places, is_alive)

    return basis


@algebra
def _products(xp: Any, coefficients: Any, table: Any, places: Any, is_alive: Any) -> Any:
    """The sum over the derivatives. `places` index the `table` by derivative, product and factor.

    A product is not alive under a derivative along an axis in which it is constant.
    """
    return sum(
        coefficients[:, :, k, None]
        * math.prod((table[:, column] for column in places[k].T), start=is_alive[k])[:, None]
        for k in range(len(places))
    )


def cosines(waves: Float[np.ndarray, "functions dim"], phases: np.ndarray) -> Basis:
    """The functions cos(w · x + φ), for each wave vector w and its phase φ."""

    def basis(points: np.ndarray, coefficients: np.ndarray, indices: Indices) -> Matrix:
        slopes = np.array([1j ** sum(index) * np.prod(waves**index, axis=1) for index in indices])
        return _cosines(coefficients, points, waves, phases, slopes.real, slopes.imag)

    return basis


@algebra
def _cosines(
    xp: Any, coefficients: Any, points: Any, waves: Any, phases: Any, even: Any, odd: Any
) -> Any:
    angles = (points @ waves.T + phases)[:, None]
    return coefficients @ even * xp.cos(angles) - coefficients @ odd * xp.sin(angles)


def row_sizes(
    rows: Functionals, wavenumbers: Float[np.ndarray, " dim"]
) -> Float[np.ndarray, "rows fields"]:
    """How strongly each row responds to a wave of unit size in each field."""
    return rows.sizes() @ np.prod(wavenumbers ** np.array(rows.atoms.indices), axis=1)
