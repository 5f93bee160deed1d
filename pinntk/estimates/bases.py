"""Rows applied to a basis of functions, for the checks that must not depend on the network."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float, Int
from numpy.polynomial import legendre

from pinntk.operators.functionals import Functionals
from pinntk.operators.indices import Index

Basis = Callable[[Float[np.ndarray, "points dim"], Index], Float[np.ndarray, "points functions"]]


def design(rows: Functionals, basis: Basis) -> Float[np.ndarray, "rows fields functions"]:
    """Each row applied to each function of `basis`, taken as each field in turn."""
    points, coefficients = (
        np.asarray(a, np.float64) for a in (rows.atoms.points, rows.atoms.coefficients)
    )
    count = basis(points[:1], rows.atoms.indices[0]).shape[1]
    applied = np.zeros((*coefficients.shape[:2], count))
    for at in pieces(len(points)):
        for k, index in enumerate(rows.atoms.indices):
            applied[at] += coefficients[at, :, k, None] * basis(points[at], index)[:, None]
    whole = applied[: len(rows)]
    np.add.at(whole, np.asarray(rows.owners), applied[len(rows) :])
    return whole


def pieces(rows: int) -> list[slice]:
    """Runs of rows that are short enough for their temporary arrays not to matter."""
    return [slice(start, min(start + 512, rows)) for start in range(0, rows, 512)]


def polynomials(
    degrees: Int[np.ndarray, "functions dim"], bounds: Float[np.ndarray, "dim 2"]
) -> Basis:
    """Products of Legendre polynomials over the box."""
    centre, half, top = bounds.mean(axis=1), np.ptp(bounds, axis=1) / 2, degrees.max()

    def basis(points: np.ndarray, index: Index) -> np.ndarray:
        values = np.ones((len(points), len(degrees)))
        for axis, n in enumerate(index):
            derived = legendre.legder(np.eye(top + 1), n, 1 / half[axis])
            plain = legendre.legvander((points[:, axis] - centre[axis]) / half[axis], top)
            values *= (plain[:, : len(derived)] @ derived)[:, degrees[:, axis]]
        return values

    return basis


def row_sizes(
    rows: Functionals, wavenumbers: Float[np.ndarray, " dim"]
) -> Float[np.ndarray, "rows fields"]:
    """How strongly each row responds to a wave of unit size in each field."""
    sizes = np.abs(np.asarray(rows.atoms.coefficients, np.float64))[: len(rows)]
    return sizes @ np.prod(wavenumbers ** np.array(rows.atoms.indices), axis=1)
