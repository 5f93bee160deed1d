"""The squared exponential between functionals, in ball arithmetic.

Points, coefficients and hyperparameters count as exact. With z = (x − y) / l and He the
probabilists' Hermite polynomials, each coordinate contributes the factor

    ∂ₓᵃ ∂ᵧᵇ exp(−z² / 2) = (−1)ᵃ He_{a+b}(z) exp(−z² / 2) / lᵃ⁺ᵇ.
"""

import functools
from collections import defaultdict

import numpy as np
from flint import arb

from pinntk.kernels.classical import SquaredExponential
from pinntk.linalg.balls import Entries
from pinntk.operators.functionals import Functionals
from pinntk.operators.indices import Index

Point = tuple[float, ...]
Row = dict[Point, list[tuple[int, Index, float]]]
"""A row's nonzero terms (field, α, coefficient) at each of its points."""


def sparse_rows(rows: Functionals) -> list[Row]:
    """Each row as its nonzero coefficients, grouped by point."""
    points, coefficients = np.asarray(rows.atoms.points), np.asarray(rows.atoms.coefficients)
    weights = rows.all_weights().tocoo()
    result: list[Row] = [defaultdict(list) for _ in range(len(rows))]
    for row, atom, weight in zip(weights.row, weights.col, weights.data, strict=True):
        for field, index in np.argwhere(coefficients[atom]).tolist():
            coefficient = float(weight * coefficients[atom, field, index])
            part = field, rows.atoms.indices[index], coefficient
            result[row][tuple(points[atom].tolist())].append(part)
    return result


def ball_entries(kernel: SquaredExponential, rows: Functionals) -> Entries:
    """Enclose the entries of `kernel.matrix(rows)` in balls, at python-flint's precision."""
    dimension = rows.atoms.points.shape[1]
    scales = [1 / arb(float(s)) for s in np.broadcast_to(kernel.lengthscale, dimension)]
    variance = arb(float(np.asarray(kernel.variance)))
    degrees = (2 * np.max(rows.atoms.indices, axis=0)).tolist()
    sparse = sparse_rows(rows)
    sensitivities = np.asarray(rows.sensitivities).tolist()

    @functools.lru_cache(maxsize=4096)
    def tables(x: Point, y: Point) -> tuple[arb, list[list[arb]]]:
        """The base kernel k₀(x, y), and He_n(z) / lⁿ for each coordinate."""
        square, hermite = arb(0), []
        for a, b, scale, degree in zip(x, y, scales, degrees, strict=True):
            z = (arb(a) - b) * scale
            square += z * z
            values = [arb(1), z * scale]
            for n in range(1, degree):
                values.append(scale * (z * values[n] - n * scale * values[n - 1]))
            hermite.append(values)
        return variance * (-square / 2).exp(), hermite

    def between(x: Point, left: list, y: Point, right: list) -> arb:
        weights: dict[Index, arb] = defaultdict(arb)
        for field, alpha, a in left:
            signed = arb(-a if sum(alpha) % 2 else a)
            for other, beta, b in right:
                if field == other:
                    weights[tuple(map(int.__add__, alpha, beta))] += signed * b
        total = arb(0)
        if not weights:
            return total
        base, hermite = tables(x, y)
        for index, weight in weights.items():
            for values, n in zip(hermite, index, strict=True):
                weight = weight * values[n] if n else weight
            total += weight
        return total * base

    def entry(i: int, j: int) -> arb:
        parts = [between(*a, *b) for a in sparse[i].items() for b in sparse[j].items()]
        parts += [arb(a) * b for a, b in zip(sensitivities[i], sensitivities[j], strict=True)]
        return sum(parts, arb(0))

    return entry
