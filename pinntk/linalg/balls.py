"""A proof that a symmetric matrix is positive definite, in ball arithmetic.

Pivoted Cholesky runs on the balls' midpoints and gives a factor L that counts as exact. Balls then
enclose E = K − L Lᵀ and bound ‖L⁻¹‖, and ‖E‖ ‖L⁻¹‖² < 1 proves K positive definite. Carrying radii
through the elimination instead would need about twice the precision.
"""

import dataclasses
import math
from collections.abc import Callable

import flint
import numpy as np
import scipy.linalg
from flint import arb, arb_mat

from pinntk.util.progress import track

Entries = Callable[[int, int], arb]

FIRST_BITS = 128
MOST_BITS = 16_384
# By Weyl's inequality, each eigenvalue of L Lᵀ is then K's to double precision.
_MARGIN = 2.0**-53
_WINDOW = 100  # bits of scale beyond which columns of L no longer affect a singular value


@dataclasses.dataclass(frozen=True)
class Certificate:
    """The outcome of an attempt at the proof, with `bits` of precision and `pivots` positive.

    `log10_eigenvalues`, descending, is None unless the matrix was proven positive definite.
    """

    bits: int
    pivots: int
    log10_eigenvalues: np.ndarray | None


def certify(entries: Callable[[], Entries], size: int, most_bits: int = MOST_BITS) -> Certificate:
    """Raise the precision until the matrix is proven positive definite, or up to `most_bits`.

    `entries()` is called once at each precision, and gives balls that contain the true entries.
    """
    bits = min(FIRST_BITS, most_bits)
    while True:
        with flint.ctx.workprec(bits):
            factor, residual = _cholesky(entries(), size, bits)
            pivots = len(factor)
            slack = residual * _inverse_bound(factor) if pivots == size else None
            if slack is not None and slack < _MARGIN:
                return Certificate(bits, pivots, _log10_eigenvalues(factor))
        if bits >= most_bits:
            return Certificate(bits, pivots, None)
        if slack is None:  # the pivots of a smooth kernel fall a little faster than geometrically
            wanted = bits * min(max(1.4 * size / max(pivots, 1), 1.5), 4)
        else:
            wanted = bits + _log2(slack / _MARGIN) + 32
        bits = min(64 * math.ceil(wanted / 64), most_bits)


def _cholesky(entry: Entries, size: int, bits: int) -> tuple[list[list[arb]], arb]:
    """Pivoted Cholesky: the rows of L while the pivots are positive, and a bound on ‖E‖₂."""
    rest = {i: entry(i, i) for i in range(size)}  # the diagonal of the Schur complement
    rows = [arb_mat(1, size) for _ in range(size)]
    factor: list[list[arb]] = []
    largest = arb(0)
    for k in track(range(size), f"Cholesky at {bits} bits"):
        pivot = max(rest, key=lambda i: rest[i].mid())
        square = rest.pop(pivot)
        if not square > 0:
            break
        root = square.sqrt().mid()
        largest = max(largest, (square - root * root).abs_upper())
        column = rows[pivot].transpose()
        for i in rest:
            remainder = entry(i, pivot) - (rows[i] * column)[0, 0]
            rows[i][0, k] = value = (remainder / root).mid()
            largest = max(largest, (remainder - value * root).abs_upper())
            rest[i] -= value * value
        factor.append([*column.entries()[:k], root])
    return factor, size * largest


def _inverse_bound(factor: list[list[arb]]) -> arb:
    """A bound on ‖L⁻¹‖₂², from forward substitution in which nothing is allowed to cancel."""
    sums: list[arb] = []
    with flint.ctx.workprec(64):
        for *row, diagonal in factor:
            total = sum((abs(a) * b for a, b in zip(row, sums, strict=True)), arb(1))
            sums.append((total / diagonal).abs_upper())
        return sum((value * value for value in sums), arb(0))


def _log2(value: arb) -> float:
    with flint.ctx.workprec(64):
        return float(value.abs_upper().log()) / math.log(2)


def _log10_eigenvalues(factor: list[list[arb]]) -> np.ndarray:
    """The logarithms of the eigenvalues of L Lᵀ, each to high relative accuracy, however small.

    Pivoting makes L a well-conditioned matrix times a diagonal one, and one-sided Jacobi finds
    every singular value of such a product in double precision (Demmel and Veselić, 1992). The
    diagonal can span more than a double's range, so it is taken in overlapping windows.
    """
    size = len(factor)
    powers = np.array([round(_log2(row[-1])) for row in factor])
    scales = [arb(2) ** -int(power) for power in powers]
    balanced = np.zeros((size, size))
    for i, row in enumerate(factor):
        balanced[i, : i + 1] = [float(a * scale) for a, scale in zip(row, scales, strict=False)]
    upper = scipy.linalg.qr(balanced, mode="r")[0]
    result = np.empty(size)
    start = 0
    while start < size:
        top = powers[start]
        low, stop, high = (np.sum(powers > top - n * _WINDOW) for n in (-1, 2, 3))
        window = np.ldexp(upper[low:high, low:high], powers[low:high] - top)
        values, _, _, work, _, _ = scipy.linalg.lapack.dgejsv(
            window, joba=0, jobu=3, jobv=3, jobr=0, jobp=0
        )
        values = np.sort(values * work[0] / work[1])[::-1][start - low : stop - low]
        result[start:stop] = 2 * (np.log10(values) + top * math.log10(2))
        start = stop
    return result
