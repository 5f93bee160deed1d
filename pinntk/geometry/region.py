"""Where a problem is posed. This one is the whole box; `Carved` is one that shapes cut from it."""

from collections.abc import Callable, Sequence

import numpy as np

from pinntk.geometry import sampling
from pinntk.geometry.box import Box, Face
from pinntk.geometry.sampling import Count
from pinntk.geometry.shapes.base import Bounds, Mask, Points
from pinntk.operators.formulas import Scope

Parts = Sequence[Face | str] | None
"""What a term's `on` names: faces of the box, and other parts of the boundary by name."""


class Region:
    """`axes` are those along which it is no box."""

    axes: Sequence[int] = ()
    encloses: Callable[[Points], Mask] | None = None  # which points are well inside, if not all

    def __init__(self, box: Box) -> None:
        self.box = box

    @property
    def bounds(self) -> Bounds:
        return np.array([self.box.low, self.box.high])

    def parts(self, descriptions: Sequence[str], scope: Scope) -> Parts:
        return self.box.faces(descriptions, scope)

    def require_periodic(self, axis: int) -> None:
        """That it has points to compare at the two ends of `axis`."""

    def sample_pairs(
        self, axis: int, count: Count, method: str | None, random: np.random.Generator
    ) -> Points:
        """Points at the low end of `axis`, whose partners at the high end are in it too."""
        return self.sample([Face(axis, high=False)], count, method, random)[0]

    def sample(
        self, parts: Parts, count: Count, method: str | None, random: np.random.Generator
    ) -> tuple[Points, Points | None]:
        """Points and their outward normals."""
        return sampling.sample(self.box, faces_in(parts), count, method, random)

    def test_points(self, cloud: Points | None = None) -> Points:
        """Over the region, or over the part that a user's own `cloud` of points fills."""
        return sampling.test_points(self.box, cloud)

    def holds(self, points: Points) -> Mask:
        """Whether each of the box's points is in the region, but for rounding in a file."""
        return np.ones(len(points), bool)

    def on_edge(self, points: Points) -> Mask:
        unit = (points - self.box.low) / (self.box.high - self.box.low)
        return (np.abs(np.abs(unit - 0.5) - 0.5) < 1e-6).any(axis=1)

    def snapped(self, points: Points, parts: Parts) -> Points:
        """Points that rounding in a file left just outside the box, or just off `parts`, moved."""
        return self.box.snapped(points, faces_in(parts))

    def require_inside(self, points: Points) -> None:
        self.box.require_inside(points)

    def normals(self, points: Points, parts: Parts) -> Points | None:
        """At a user's points, if each has exactly one. They must lie on `parts`, if given."""
        return self.box.normals(points, faces_in(parts))


def faces_in(parts: Parts) -> list[Face] | None:
    return None if parts is None else [part for part in parts if isinstance(part, Face)]
