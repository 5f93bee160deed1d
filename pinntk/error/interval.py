"""The relative errors of the fields and the unknowns, each with its range."""

from typing import Any, NamedTuple

import numpy as np

from pinntk.error.accuracy import Accuracy
from pinntk.error.thresholds import THRESHOLDS


class Range(NamedTuple):
    """The two ends between which a relative error lies. `high` is infinite if nothing bounds it."""

    low: float
    high: float

    @classmethod
    def about(cls, distance: float, margin: float, size: float) -> "Range":
        """The range of a `distance` from a solution of this `size`, known to within `margin`."""
        if not size > 0:
            return OPEN
        # The margin is also that of the solution's size, which matters once the error exceeds it.
        doubt = margin * (1 - size / distance) if distance > size else 0.0
        margin = max(margin, THRESHOLDS.least_margin * distance)
        high = (distance + margin) / (size - doubt) if doubt < size else np.inf
        return cls(max(distance - margin, 0) / (size + doubt), high)

    def verdict(self, target: float) -> str:
        """Whether the whole range is under the `target`, all over it, or neither."""
        if self.high < target:
            return "success"
        return "failure" if self.low >= target else "unknown"


OPEN = Range(0.0, np.inf)
_NEARLY_ZERO = 1e-6  # of the value at which an unknown starts


def field_ranges(accuracy: Accuracy) -> list[Range]:
    """The range of each field's own relative error."""
    return [_range(accuracy, mask) for mask in np.eye(len(accuracy.fields), dtype=bool)]


def error_range(accuracy: Accuracy) -> Range:
    """The range of the relative error of all judged fields in one norm."""
    return _range(accuracy, accuracy.judged)


def _range(accuracy: Accuracy, fields: np.ndarray) -> Range:
    """The range for the fields of a mask, in one norm."""
    found, scale = accuracy.estimate, accuracy.scale

    def norm(by_field: Any) -> float:
        return float(np.linalg.norm(np.broadcast_to(by_field, fields.shape)[fields]))

    size = scale.size_of(fields)
    if not size > 0:
        return OPEN
    if found.margins is None:
        # A wild estimate makes the solution wild too, and says only that the error is large.
        low = norm(found.at_least) / max(size, norm(scale.upper))
        return Range(min(low, 1 / THRESHOLDS.unconfirmed_factor), np.inf)
    distance, margin = norm(found.sizes(len(fields))), norm(found.margins)
    if scale.unresolved[fields].all():  # the solution may be as small as it likes
        return Range(Range.about(distance, margin, norm(scale.upper)).low, np.inf)
    low, high = Range.about(distance, margin, size)
    if found.plausible is not None:
        least, most = np.linalg.norm(found.plausible[:, :, fields], axis=2) / size
        slack = THRESHOLDS.least_margin
        low, high = least.min() * (1 - slack), most.max() * (1 + slack)
        margin = high * size - distance
    if found.on_mesh is not None and not scale.zero[fields].all() and norm(found.on_mesh[1]):
        between = norm(found.on_mesh[0]) / norm(found.on_mesh[1])
        high = max(high, Range.about(between * size, margin, size).high)
    return Range(low, high)


def by_unknown(accuracy: Accuracy, bounded: bool) -> dict[str, dict[str, Any]]:
    """For each unknown: its trained `value`, the `estimate` that the terms ask for, and its error.

    The estimate's `range` and the `error_range` are open unless the estimate is `bounded`.
    """
    found = {}
    for name, value in accuracy.network.unknowns.items():
        estimate, margin = accuracy.estimate.unknowns.get(name, (np.nan, np.inf))
        margin = margin if bounded and accuracy.estimate.confirmed else np.inf
        least = min(THRESHOLDS.least_unknown_margin * abs(estimate), abs(value - estimate) / 4)
        margin = max(margin, least)
        start = abs(float(accuracy.network.reference.problem.unknowns[name])) or 1.0
        # No error is relative to a value that is zero, but for round-off.
        is_zero = abs(estimate) <= margin and abs(value) < _NEARLY_ZERO * start
        found[name] = {
            "value": value,
            "estimate": estimate,
            "range": (estimate - margin, estimate + margin),
            "error": abs(value - estimate) / (abs(estimate) or np.nan),
            "error_range": OPEN if is_zero else _unknowns_range(value, estimate, margin),
        }
    return found


def _unknowns_range(value: float, estimate: float, margin: float) -> Range:
    """The range of the relative error of `value`, if the truth is within `margin` of `estimate`."""
    if not np.isfinite(margin):
        return OPEN
    ends = np.array([estimate - margin, estimate + margin])
    with np.errstate(divide="ignore", invalid="ignore"):
        misses = np.nan_to_num(np.abs(value / ends - 1), nan=np.inf, posinf=np.inf)
    low = 0.0 if abs(value - estimate) <= margin else misses.min()
    if margin < abs(estimate):
        return Range(low, misses.max())
    return Range(min(low, 1), np.inf)  # the true value may be zero
