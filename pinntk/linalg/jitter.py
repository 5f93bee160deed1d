"""Jitter: the least shift of the diagonal with which a Cholesky factorisation succeeds."""

import math
from typing import Any

import numpy as np
import scipy.linalg
from jaxtyping import ArrayLike, Float

from pinntk.errors import InputError
from pinntk.linalg.device import algebra, kept
from pinntk.linalg.matrices import diagonal


def cholesky(matrix: np.ndarray, jitter: float | np.ndarray = 0.0) -> np.ndarray | None:
    """The lower Cholesky factor of matrix + diag(jitter) in its own dtype, or None on failure."""
    shifted = np.array(matrix, order="F")
    shifted[np.diag_indices_from(shifted)] += jitter
    try:
        return scipy.linalg.cholesky(shifted, lower=True, overwrite_a=True, check_finite=False)
    except scipy.linalg.LinAlgError:
        return None


def least_jitter(matrix: Float[ArrayLike, "rows rows"], guess: float = 0.0) -> float:
    """The least absolute shift of the diagonal, within a factor of 2, that Cholesky accepts.

    It is 0.0 if none is needed. A positive `guess` only saves tries.
    """
    matrix = kept(matrix)
    if not matrix.size:
        return 0.0
    largest = float(_largest(matrix))
    if not np.isfinite(largest):
        raise InputError("the matrix has entries that are not finite, so no jitter can help")
    if _accepts(matrix, 0.0):
        return 0.0
    info = np.finfo(matrix.dtype)
    sizes = np.abs(diagonal(matrix)).astype(float)
    scale = max(largest, float(info.tiny / info.eps))
    # A shift under half an ulp of the smallest diagonal entry changes nothing. One above the
    # absolute row sums makes the matrix diagonally dominant.
    smallest = sizes[sizes > 0].min(initial=scale)
    low = math.floor(math.log2(max(smallest * float(info.eps) / 4, float(info.tiny))))
    high = math.ceil(math.log2(scale) + math.log2(2 * len(matrix)))
    near = [round(math.log2(guess)) + k for k in (-1, -2, 0, -4, 2)] if guess > 0 else []
    while high - low > 1:
        middle = next((k for k in near if low < k < high), (low + high) // 2)
        if _accepts(matrix, 2.0**middle):
            high = middle
        else:
            low = middle
    return 2.0**high


@algebra
def _largest(xp: Any, matrix: Any) -> Any:
    return xp.maximum(matrix.max(), -matrix.min())


@algebra
def _accepts(xp: Any, matrix: Any, jitter: float) -> Any:
    if xp is np:
        return cholesky(matrix, jitter) is not None
    shifted = matrix + jitter * xp.eye(len(matrix), dtype=matrix.dtype)
    return xp.isfinite(xp.linalg.cholesky(shifted)).all()
