"""What the precision in force does to the points that a study states."""

import numpy as np

from pinntk.geometry.box import Box
from pinntk.geometry.sampling import Points
from pinntk.resources import float_type

_SAME = 12  # decimals of a side's length, so that 0.1 + 0.2 is the same point as 0.3
_NOTED_SHIFT = 1e-3  # of a side's length


def sites(points: Points, box: Box) -> np.ndarray:
    """A number for each point, which only its true repeats share."""
    unit = np.round((points - box.low) / (box.high - box.low), _SAME)
    return np.unique(unit + 0.0, axis=0, return_inverse=True)[1].ravel()


def rounding_notes(points: Points, box: Box) -> list[str]:
    """A sentence if the precision merges distinct `points`, or moves them visibly."""
    precision, rounded = float_type(), points.astype(float_type())
    if (rounded == points).all():
        return []
    shifts = np.abs(rounded - points).max(axis=0) / (box.high - box.low)
    stated, kept = (sites(each, box).max() + 1 for each in (points, rounded))
    if kept >= stated and shifts.max() < _NOTED_SHIFT:
        return []
    name = box.names[shifts.argmax()]
    merged = f"merged {stated:,} distinct points into {kept:,}, and " * int(kept < stated)
    return [
        f"The precision of {precision} {merged}moves points by up to {shifts.max():.2g} of the "
        f"range of {name}, so the results are not for the points as stated. Use float64"
        + f", or shift {name} so that it starts near 0" * int(shifts.max() > 1e-6)
        + "."
    ]
