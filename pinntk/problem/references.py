"""Test points from reference solutions that are known at scattered points.

Between those points a table's triangles span holes and notches, and add an error of their own.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree
from scipy.stats import qmc

from pinntk.geometry.box import Box
from pinntk.geometry.region import Region
from pinntk.geometry.sampling import Points
from pinntk.operators.interpolation import ROUNDING, Interpolant
from pinntk.util.sampling import sample

_MOST = 4096
_LEAST_SPREAD = 1024  # points, where a table lacks a coordinate


def own_points(tables: Sequence[Interpolant], region: Region) -> Points | None:
    """Those in the region of the coarsest table, where the others are known too, if any."""
    for table in sorted(tables, key=lambda t: (-len(t.names), len(t.points), t.label)):
        if len(points := _in_region(table, region)):
            break
    else:
        return None
    for other in tables:
        at = _along(other, points, region.box)
        shared = _among(at, other.points)
        known = shared if shared.mean() >= 0.5 else other.near(at) & ~np.isnan(other.function(at))
        points = points[known] if known.any() else points
    return points


def reference_notes(
    tables: Sequence[Interpolant], points: Points, trained: Points, box: Box
) -> list[str]:
    """Where the errors at the test `points` are measured, and what weakens them."""
    notes, own = [], []
    for table in tables:
        at = np.unique(_along(table, points, box), axis=0)
        if _among(at, table.points).all():
            own.append(
                f"{len(at):,} of the {len(table.points):,} scattered points of {table.label}"
            )
        else:
            notes.append(
                f"{table.label} is interpolated at the test points, which are not its own, so "
                "errors include that of the interpolation."
            )
    if own:
        notes.insert(0, f"Errors are measured at {', and '.join(own)}, and nowhere between them.")
    if (count := _among(points, trained).sum()) > len(points) / 2:
        notes.append(
            f"{count:,} of the {len(points):,} test points are training points too, so the error "
            "between them may be larger."
        )
    return notes


def _in_region(table: Interpolant, region: Region) -> Points:
    """A bounded number of the table's points, spread along any coordinate that it lacks."""
    box = region.box
    axes = list(map(box.axis, table.names))
    low, high = box.low[axes], box.high[axes]
    own = np.clip(table.points, low, high)
    own = own[(np.abs(own - table.points) <= ROUNDING * (high - low)).all(axis=1)]
    if len(axes) == len(box.names):
        own = own[:, np.argsort(axes)]
        own = own[region.holds(own)]
        return own[sample(len(own), _MOST)]
    own = own[sample(len(own), _MOST)]
    own = np.repeat(own, math.ceil(_LEAST_SPREAD / max(len(own), 1)), axis=0)
    unit = qmc.Halton(len(box.names), rng=1).random(len(own))
    points = unit * (box.high - box.low) + box.low
    points[:, axes] = own
    return points[region.holds(points)]


def _along(table: Interpolant, points: Points, box: Box) -> Points:
    return points[:, list(map(box.axis, table.names))]


def _among(points: Points, others: Points) -> np.ndarray:
    """Whether each point is one of `others`, but for rounding in a file."""
    scale = np.ptp(np.concatenate([points, others]), axis=0)
    scale[scale == 0] = 1
    return KDTree(others / scale).query(points / scale, p=np.inf)[0] <= ROUNDING
