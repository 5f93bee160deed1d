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
    parts = [basis(points[at], coefficients[at], rows.atoms.indices) for at in pieces(len(points))]
    return _by_row(parts, np.asarray(rows.owners))


@algebra
def _by_row(xp: Any, parts: list[Any], owners: Any) -> Any:
    atoms = xp.concatenate([part.reshape(len(part), -1) for part in parts])
    whole, partners = xp.split(atoms, [len(atoms) - len(owners)])
    if xp is not np:
        return whole.at[owners].add(partners)
    whole[owners] += partners
    return whole


def pieces(rows: int) -> list[slice]:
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

    @functools.cache
    def derived(axis: int, order: int) -> np.ndarray:
        table = legendre.legder(np.eye(top + 1), order, 1 / half[axis])
        return np.pad(table, ((0, top + 1 - len(table)), (0, 0)))

    def basis(points: np.ndarray, coefficients: np.ndarray, indices: Indices) -> Matrix:
        plain = legendre.legvander(((points - centre) / half).T, top)
        tables = [[plain[a] @ derived(a, n) for a, n in enumerate(index)] for index in indices]
        return _products(coefficients, np.array(tables), degrees)

    return basis


@algebra
def _products(xp: Any, coefficients: Any, tables: Any, degrees: Any) -> Any:
    return sum(
        coefficients[:, :, k, None]
        * math.prod(along[:, degrees[:, a]] for a, along in enumerate(table))[:, None]  # type: ignore[index]
        for k, table in enumerate(tables)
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
    sizes = np.abs(np.asarray(rows.atoms.coefficients, np.float64))[: len(rows)]
    return sizes @ np.prod(wavenumbers ** np.array(rows.atoms.indices), axis=1)
