"""Unions, intersections and complements of shapes."""

from collections.abc import Sequence

import numpy as np

from pinntk.geometry.shapes.base import Mask, Points, Shape, Surface, bounds_along, overlap


class _Combined(Shape):
    def __init__(self, *parts: Shape) -> None:
        self.parts = parts
        self.cost = max(part.cost for part in parts)
        self.axes = sorted({axis for part in parts for axis in part.axes})
        self._part_bounds = np.array([part.bounds for part in parts])

    @property
    def surfaces(self) -> Sequence[Surface]:
        return list(dict.fromkeys(one for part in self.parts for one in part.surfaces))


class Intersection(_Combined):
    def __init__(self, *parts: Shape) -> None:
        nested = (p.parts if isinstance(p, Intersection) else [p] for p in parts)
        super().__init__(*(part for some in nested for part in some))
        self.bounds = overlap(*self._part_bounds)

    def contains(self, points: Points) -> Mask:
        inside = np.ones(len(points), bool)
        for part in self.parts:
            if part.cost > 1:
                inside[inside] = part.contains(points[inside])
            else:
                inside &= part.contains(points)
        return inside


class Union(_Combined):
    def __init__(self, *parts: Shape) -> None:
        super().__init__(*parts)
        self.bounds = np.array(
            [self._part_bounds[:, 0].min(axis=0), self._part_bounds[:, 1].max(axis=0)]
        )

    def contains(self, points: Points) -> Mask:
        # Only the parts near the points are tested, since a plate may have hundreds of holes.
        low, high = points.min(axis=0, initial=np.inf), points.max(axis=0, initial=-np.inf)
        inside = np.zeros(len(points), bool)
        for k in np.flatnonzero(
            ((self._part_bounds[:, 0] <= high) & (self._part_bounds[:, 1] >= low)).all(1)
        ):
            inside |= self.parts[k].contains(points)
        return inside


class Outside(_Combined):
    def __init__(self, part: Shape) -> None:
        super().__init__(part)
        self.bounds = bounds_along([], np.empty((2, 0)), part.bounds.shape[1])

    def contains(self, points: Points) -> Mask:
        return ~self.parts[0].contains(points)
