"""The region in which a problem is posed, and what a loss term can ask of it."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from pinntk.geometry import sampling
from pinntk.geometry.box import Box, Face
from pinntk.geometry.sampling import Count
from pinntk.geometry.shapes import plane
from pinntk.geometry.shapes.base import Bounds, Mask, Points, Shape
from pinntk.operators.formulas import Scope

Parts = Sequence[Face | str] | None
"""What a term's `on` names: faces of the box, and other parts of the boundary by name."""


class Region:
    """A region that is the whole box. Its subclass `Carved` is one that shapes cut from the box.

    `shape` is the region itself, and `shapes` are all that the study names.
    """

    axes: Sequence[int] = ()  # the coordinates in which it differs from a box
    encloses: Callable[[Points], Mask] | None = None  # tests for being well inside, if not a box

    def __init__(self, box: Box, shapes: Mapping[str, Shape] | None = None) -> None:
        self.box, self.shapes = box, dict(shapes or {})
        self.shape = plane.box(dict(enumerate(box.bounds.values())), len(box.names))

    def is_a_face(self, surface: Shape) -> bool:
        """Whether a shape's `surface` is a face of the box."""
        ends = self.box.low[surface.axes[0]], self.box.high[surface.axes[0]]
        return isinstance(surface, plane.Plane) and surface.position in ends

    @property
    def bounds(self) -> Bounds:
        return np.array([self.box.low, self.box.high])

    @property
    def has_cut_walls(self) -> bool:
        """Whether shapes have cut its walls, which are then no longer just the box's faces."""
        return bool(self.axes and self.box.space)

    def parts(self, descriptions: Sequence[str], scope: Scope) -> Parts:
        """The parts of the boundary that a term's `on` names."""
        return self.box.faces(descriptions, scope)

    def require_periodic(self, axis: int) -> None:
        """Refuse a periodic condition if no points face each other at the two ends of `axis`."""

    def sample_pairs(
        self, axis: int, count: Count, method: str | None, random: np.random.Generator
    ) -> Points:
        """Draw points at the low end of `axis` whose partners at the high end are inside too."""
        return self.sample([Face(axis, high=False)], count, method, random)[0]

    def sample(
        self, parts: Parts, count: Count, method: str | None, random: np.random.Generator
    ) -> tuple[Points, Points | None]:
        """Draw points on `parts` of the boundary, with outward normals, or inside if None."""
        return sampling.sample(self.box, faces_in(parts), count, method, random)

    def test_points(self, cloud: Points | None = None) -> Points:
        """Points at which to measure errors, in the region or the part that `cloud` fills."""
        return sampling.test_points(self.box, cloud)

    def holds(self, points: Points) -> Mask:
        """Whether each of the box's points is in the region, but for rounding in a file."""
        return np.ones(len(points), bool)

    def on_edge(self, points: Points) -> Mask:
        """Whether each point lies on the boundary, which includes the first and last time.

        The two ends of a parameter are no part of it.
        """
        unit = (points - self.box.low) / (self.box.high - self.box.low)
        unit = unit[:, [name not in self.box.parameters for name in self.box.names]]
        return (np.abs(np.abs(unit - 0.5) - 0.5) < 1e-6).any(axis=1)

    def snapped(self, points: Points, parts: Parts) -> Points:
        """Move back points that rounding in a file left just outside, or just off `parts`."""
        return self.box.snapped(points, faces_in(parts))

    def require_inside(self, points: Points) -> None:
        self.box.require_inside(points)

    def normals(self, points: Points, parts: Parts) -> Points | None:
        """The outward normals at a user's points on `parts`, or None unless each has just one."""
        return self.box.normals(points, faces_in(parts))


def faces_in(parts: Parts) -> list[Face] | None:
    return None if parts is None else [part for part in parts if isinstance(part, Face)]
