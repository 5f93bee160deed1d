"""The relative errors of the fields and the unknowns, each with its range."""

from typing import Any, NamedTuple

import numpy as np

from pinntk.diagnosis.inspection import Inspection

_SAMPLED = 0.05  # of an error, by which other test points may change it
_DIGITS = 1e-3  # of an unknown


class Range(NamedTuple):
    """`high` is infinite where nothing bounds it."""

    low: float
    high: float

    @classmethod
    def about(cls, distance: float, margin: float, size: float) -> "Range":
        """Of a `distance` from a solution of this `size`, which is known to within `margin`."""
        margin = max(margin, _SAMPLED * distance)
        return cls(max(distance - margin, 0) / size, (distance + margin) / size) if size else OPEN

    def verdict(self, target: float) -> str:
        return "success" if self.high < target else "failure" if self.low >= target else "unknown"


OPEN = Range(0.0, np.inf)


def error_range(now: Inspection) -> Range:
    found, size = now.correction, float(np.linalg.norm(now.best))
    if found.margins is not None:
        margin = float(np.linalg.norm(found.margins))
        low, high = Range.about(found.size, margin, size)
        return Range(low, max(high, Range.about(found.between * size, margin, size).high))
    # A wild correction makes the best estimate wild too, and says only that the error is large.
    return Range(min(found.at_least / size, 1 / 3), np.inf) if size else OPEN


def by_field(now: Inspection, bounded: bool) -> dict[str, dict[str, Any]]:
    found, shape = now.correction, now.fields.shape
    errors, sizes = (np.linalg.norm(a.reshape(shape), axis=1) for a in (found.total, now.best))
    margins = found.margins if bounded and found.margins is not None else np.full(shape[0], np.inf)
    return {
        name: {"error": error / (size or np.nan), "error_range": Range.about(error, margin, size)}
        for name, error, margin, size in zip(
            now.setup.problem.fields, errors, margins, sizes, strict=True
        )
    }


def by_unknown(now: Inspection, bounded: bool) -> dict[str, dict[str, Any]]:
    """`value` is the trained one, and `estimate` the one that the terms ask for, within `range`."""
    found = {}
    for name, value in now.probes.unknowns.items():
        estimate, margin = now.correction.unknowns.get(name, (np.nan, np.inf))
        margin = margin if bounded and now.correction.confirmed else np.inf
        margin = max(margin, min(_DIGITS * abs(estimate), abs(value - estimate) / 4))
        gap, errors = abs(value - estimate), OPEN
        if np.isfinite(margin):
            ends = np.array([estimate - margin, estimate + margin])
            with np.errstate(divide="ignore", invalid="ignore"):
                misses = np.nan_to_num(np.abs(value / ends - 1), nan=np.inf, posinf=np.inf)
            low = 0.0 if gap <= margin else misses.min()
            errors = (
                Range(low, misses.max()) if margin < abs(estimate) else Range(min(low, 1), np.inf)
            )
        found[name] = {
            "value": value,
            "estimate": estimate,
            "range": (estimate - margin, estimate + margin),
            "error": gap / (abs(estimate) or np.nan),
            "error_range": errors,
        }
    return found
