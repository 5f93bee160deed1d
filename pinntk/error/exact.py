"""The error of a solution against an exact one, which only scores a run and never judges it."""

import numpy as np

from pinntk.linalg.matrices import relative_distance

_ROUND_OFF = 16 * np.finfo(np.float64).eps


def solution_error(solution: np.ndarray, exact: np.ndarray) -> dict[str, float]:
    """The norms of the error where `exact` is known. For a zero solution the relative is NaN."""
    known = np.isfinite(exact)
    solution, exact = np.asarray(solution[known], np.float64), exact[known]
    # A formula such as sin(x)^2 + cos(x)^2 - 1 is zero only up to round-off. A solution in tiny
    # units is told from that by having a network of its own size.
    zero = np.abs(exact).max() <= min(_ROUND_OFF, 1e-6 * np.abs(solution).max())
    return {
        "relative_l2": np.nan if zero else relative_distance(solution, exact),
        "absolute_l2": root_mean_square(solution - exact),
        "max": float(np.abs(solution - exact).max()),
    }


def root_mean_square(values: np.ndarray) -> float:
    return float(np.linalg.norm(values) / np.sqrt(values.size))
