"""What the precision in force does to the points that a study states."""

import numpy as np

from pinntk.geometry.box import Box
from pinntk.geometry.sampling import Points
from pinntk.util.precision import float_type

_SAME = 12  # decimals of a side's length, so that 0.1 + 0.2 is the same point as 0.3
_NOTED_SHIFT = 1e-3  # of a side's length


def sites(points: Points, box: Box) -> np.ndarray:
    """A number for each point, which only its true repeats share."""
    unit = np.round((points - box.low) / (box.high - box.low), _SAME)
    both = np.hstack([unit, points.astype(float_type())]) + 0.0
    return np.unique(both, axis=0, return_inverse=True)[1].ravel()


def rounding_notes(points: Points, box: Box) -> list[str]:
    """A note if the precision in force merges distinct `points`, or moves them visibly."""
    precision = float_type()
    rounded = points.astype(precision)
    drawn = np.spacing(np.abs([box.low, box.high])) / 2  # points are drawn in float64
    shifts = np.concatenate([np.abs(rounded - points), drawn]).max(axis=0) / (box.high - box.low)
    name = box.names[shifts.argmax()]
    merged = ""
    cures = []
    if precision == np.float32:
        cures.append("use float64")
        stated, kept = (sites(each, box).max() + 1 for each in (points, rounded))
        if kept < stated:
            merged = f"merged {stated:,} distinct points into {kept:,}, and "
    if not merged and shifts.max() < _NOTED_SHIFT:
        return []
    if shifts.max() > 1e-6:
        cures.append(f"shift {name} to start near 0")
    return [
        f"The precision of {precision} {merged}moves points by up to {shifts.max():.2g} of the "
        f"range of {name}, so the results are not for the points as stated; {', or '.join(cures)}."
    ]
