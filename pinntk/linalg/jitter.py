"""The least diagonal shift with which a Cholesky factorisation succeeds."""

import math

import numpy as np
import scipy.linalg
from jaxtyping import ArrayLike, Float

from pinntk.errors import InputError


def cholesky(matrix: np.ndarray, jitter: float | np.ndarray = 0.0) -> np.ndarray | None:
    """The lower factor of matrix + diag(jitter), computed in the matrix's own dtype, or None."""
    shifted = np.array(matrix, order="F")
    shifted[np.diag_indices_from(shifted)] += jitter
    try:
        return scipy.linalg.cholesky(shifted, lower=True, overwrite_a=True, check_finite=False)
    except scipy.linalg.LinAlgError:
        return None


def least_jitter(matrix: Float[ArrayLike, "rows rows"]) -> float:
    """The least absolute shift of the diagonal, within a factor of 2, that Cholesky accepts.

    It is 0.0 if none is needed.
    """
    matrix = np.asarray(matrix)
    if not np.isfinite(matrix).all():
        raise InputError("the matrix has entries that are not finite, so no jitter can help")
    if not matrix.size or cholesky(matrix) is not None:
        return 0.0
    info = np.finfo(matrix.dtype)
    diagonal = np.abs(np.diagonal(matrix)).astype(float)
    scale = max(float(np.abs(matrix).max()), float(info.tiny / info.eps))
    # A shift under half an ulp of the smallest diagonal entry changes nothing. One above the
    # absolute row sums makes the matrix diagonally dominant.
    smallest = diagonal[diagonal > 0].min(initial=scale)
    low = math.floor(math.log2(max(smallest * float(info.eps) / 4, float(info.tiny))))
    high = math.ceil(math.log2(scale) + math.log2(2 * len(matrix)))
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if cholesky(matrix, 2.0**middle) is None else (low, middle)
    return 2.0**high
