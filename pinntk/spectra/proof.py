"""A proof that a squared-exponential kernel matrix is positive definite, and its true spectrum."""

import math
import sys
from fractions import Fraction
from typing import Any

import flint
import jax
import numpy as np

from pinntk.errors import InputError
from pinntk.kernels.balls import ball_entries, sparse_rows
from pinntk.kernels.base import Kernel
from pinntk.kernels.classical import SquaredExponential
from pinntk.linalg.balls import MOST_BITS, certify
from pinntk.operators.functionals import Functionals

MOST_ROWS = 400


def prove(kernel: Kernel, rows: Functionals, *, most_bits: int = MOST_BITS) -> dict[str, Any]:
    """Try to prove, in ball arithmetic, that `kernel.matrix(rows)` is positive definite.

    Args:
        kernel: A `SquaredExponential`. Its hyperparameters, as floats, count as exact.
        rows: At most 400 functionals, whose points and coefficients count as exact too.
        most_bits: The highest precision to try.

    Returns:
        JSON data. `status` is "positive-definite" or "inconclusive", and `bits` the last precision
            tried. `eigenvalues` are descending, with None for one that no double can hold;
            `log10_eigenvalues` and `smallest_decimal` have no such limit.

    >>> rows = pinntk.functionals(lambda u, x: u(x), [0.0, 2.0])
    >>> pinntk.prove(pinntk.SquaredExponential(), rows)["status"]
    'positive-definite'
    """
    _require_provable(kernel, rows)
    assert isinstance(kernel, SquaredExponential)
    cause = _dependence(rows)
    if cause:
        reason = f"{cause}, so K has an eigenvalue of exactly 0"
        if rows.atoms.points.dtype == np.float32:
            return _inconclusive(0, f"{reason}; float32 may have merged points, so use float64")
        return _inconclusive(0, f"{reason}, which is harmless")
    certificate = certify(lambda: ball_entries(kernel, rows), len(rows), most_bits)
    bits, logs = certificate.bits, certificate.log10_eigenvalues
    if logs is None:
        return _inconclusive(
            bits,
            f"{bits:,} bits, the most that are tried, cannot tell the smallest eigenvalue from 0; "
            "fewer points or a shorter length scale need fewer",
        )
    held = sys.float_info.min_10_exp, sys.float_info.max_10_exp
    eigenvalues = [10.0**log if held[0] <= log <= held[1] else None for log in logs.tolist()]
    smallest = _decimal(logs[-1])
    return {
        "status": "positive-definite",
        "bits": bits,
        "reason": "the residual of a Cholesky factor is enclosed below its smallest eigenvalue",
        "eigenvalues": eigenvalues,
        "log10_eigenvalues": logs.tolist(),
        "smallest": eigenvalues[-1],
        "smallest_decimal": smallest,
        "message": (
            f"K is positive definite, proven in ball arithmetic at {bits:,} bits, and its smallest "
            f"eigenvalue is {smallest}."
        ),
    }


def _require_provable(kernel: Kernel, rows: Functionals) -> None:
    if not isinstance(kernel, SquaredExponential):
        raise InputError(
            "the proof covers the squared exponential only; give the study a [kernel] table with "
            'name = "squared_exponential"'
        )
    if not 0 < len(rows) <= MOST_ROWS:
        raise InputError(
            f"the proof takes 1 to {MOST_ROWS} rows, and there are {len(rows):,}; use fewer points"
        )
    scales = np.ravel(kernel.lengthscale)
    if len(scales) not in (1, rows.atoms.points.shape[1]):
        raise InputError(
            f"lengthscale: expected one, or one for each coordinate, not {len(scales)}"
        )
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves((kernel, rows))):
        raise InputError("the proof needs finite points, coefficients and hyperparameters")
    if not (np.append(scales, kernel.variance) > 0).all():
        raise InputError("the variance and the length scales must be positive")


def _inconclusive(bits: int, reason: str) -> dict[str, Any]:
    absent = dict.fromkeys(["eigenvalues", "log10_eigenvalues", "smallest", "smallest_decimal"])
    message = f"The proof is inconclusive: {reason}."
    return {"status": "inconclusive", "bits": bits, "reason": reason, **absent, "message": message}


def _decimal(log10: float) -> str:
    exponent = math.floor(log10)
    digits, carry = f"{10 ** (log10 - exponent):.4e}".split("e")
    return f"{digits}e{exponent + int(carry)}"


def _dependence(rows: Functionals) -> str | None:
    """Describe rows that are linearly dependent in exact arithmetic, if there are any.

    No precision could prove such a matrix, and none other is singular: the squared exponential is
    strictly positive definite on derivatives at distinct points.
    """
    sparse = sparse_rows(rows)
    basis: dict[Any, tuple[dict[Any, flint.fmpq], dict[int, flint.fmpq]]] = {}
    for number, (row, slopes) in enumerate(zip(sparse, rows.sensitivities.tolist(), strict=True)):
        vector: dict[Any, flint.fmpq] = {}
        parts = [((x, field, alpha), c) for x, at in row.items() for field, alpha, c in at]
        for key, value in [*parts, *enumerate(slopes)]:
            _add(vector, {key: flint.fmpq(*Fraction(value).as_integer_ratio())}, flint.fmpq(1))
        mixture = {number: flint.fmpq(1)}  # of the original rows, that makes up `vector`
        for key, (other, origins) in basis.items():
            if key in vector:
                factor = -vector[key] / other[key]
                _add(vector, other, factor)
                _add(mixture, origins, factor)
        if vector:
            basis[next(iter(vector))] = vector, mixture
            continue
        *earlier, _ = sorted(mixture)
        if not earlier:
            return f"the coefficients of row {number} vanish"
        if len(earlier) == 1:
            return f"rows {earlier[0]} and {number} ask the same of a repeated point"
        return f"row {number} is a combination of rows {', '.join(map(str, earlier))}"
    return None


def _add(vector: dict[Any, flint.fmpq], other: dict[Any, flint.fmpq], factor: flint.fmpq) -> None:
    """Add factor · other to the sparse `vector`, in place, dropping zeros."""
    for key, value in other.items():
        total = vector.pop(key, 0) + factor * value
        if total:
            vector[key] = total
