"""The effective rank and the condition number of a kernel matrix, from its known eigenvalues.

Eigenvalues under round-off, or beyond a low-rank factor, are not known. So each figure is the least
value that the known ones allow, with a flag that says whether the true value may be much larger.
"""

from typing import NamedTuple

import numpy as np
import scipy.special
from jaxtyping import Float

from pinntk.linalg.spectrum import Spectrum

Eigenvalues = Float[np.ndarray, " known"]  # largest first

_ACCURACY = 1.01  # the factor within which a figure counts as a value, and not as a bound
_MOST_NEGATIVE = 1e-3  # of the positive eigenvalues' sum, beyond which they are no distribution


class Figure(NamedTuple):
    """A `value`, which is None if the matrix has no such figure, and whether it is only a bound."""

    value: float | None = None
    is_lower_bound: bool = False


def of_spectrum(found: Spectrum) -> dict[str, float | bool | None]:
    """Both figures of a matrix whose eigenvalues are all known, up to their round-off."""
    values = found.eigenvalues.astype(np.float64)
    if not (np.isfinite(values).all() and found.rank):
        return _keys(Figure(), Figure())
    known, rest = values[: found.rank], values[found.rank :]
    condition = Figure(known[0] / known[-1], len(rest) > 0)
    negative = -rest[rest < -found.round_off_bound].sum()
    if negative > _MOST_NEGATIVE * known.sum():
        return _keys(Figure(), condition)
    return _keys(_effective_rank(known, len(values), max(rest.sum(), 0)), condition)


def of_factor(
    values: Eigenvalues, rows: int, remainder: float, floor: float
) -> dict[str, float | bool | None]:
    """Both figures of a matrix K = Fᵀ F + E of so many `rows`, from the eigenvalues of Fᵀ F.

    E is positive semi-definite with the trace `remainder`, so each eigenvalue of K lies between
    that of Fᵀ F and that plus the `remainder`. Those under `floor` may be all error.
    """
    if not values[0] > 0:
        return _keys(Figure(), Figure())
    rank = int((values > floor).sum())
    least_of_factor = max(values[-1], 0) if len(values) == rows else 0
    least_at_most = max(values[max(rank - 1, 0)], least_of_factor + remainder)
    is_bound = rank < rows or least_at_most > _ACCURACY * least_of_factor
    condition = Figure(max(values[0] / least_at_most, 1), is_bound)
    return _keys(_effective_rank(values[values > 0], rows, remainder), condition)


def _effective_rank(known: Eigenvalues, rows: int, remainder: float) -> Figure:
    """The effective rank, if the eigenvalues exceed the `known` ones by `remainder` in all.

    It is least if all of that belongs to the largest eigenvalue, and greatest if it raises the
    smallest ones to a common level.
    """
    rising = np.pad(known, (0, rows - len(known)))[::-1]
    concentrated = np.append(rising[:-1], rising[-1] + remainder)
    level = np.min((np.cumsum(rising) + remainder) / np.arange(1, rows + 1))
    least, greatest = _exp_entropy(concentrated), _exp_entropy(np.maximum(rising, level))
    return Figure(least, greatest > _ACCURACY * least)


def _exp_entropy(values: np.ndarray) -> float:
    """The effective rank exp(−Σ p log p), where p = λ / Σ λ."""
    return float(np.exp(scipy.special.entr(values / values.sum()).sum()))


def _keys(effective_rank: Figure, condition_number: Figure) -> dict[str, float | bool | None]:
    return {
        "effective_rank": effective_rank.value,
        "effective_rank_is_lower_bound": bool(effective_rank.is_lower_bound),
        "condition_number": condition_number.value,
        "condition_number_is_lower_bound": bool(condition_number.is_lower_bound),
    }
