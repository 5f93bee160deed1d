"""Half-spaces along a coordinate, and the boxes that they make."""

from collections.abc import Mapping

import numpy as np

from pinntk.geometry.shapes.base import Bounds, Mask, Points, Surface, SurfaceSample, bounds_along
from pinntk.geometry.shapes.combined import Intersection


class Plane(Surface):
    """The half-space below `position` along `axis` if that is its `high` end, or else above."""

    parameters = 0

    def __init__(self, axis: int, position: float, high: bool, dimension: int) -> None:
        self.axes, self.position, self.high = [axis], position, high
        ends = [[-np.inf], [position]] if high else [[position], [np.inf]]
        self.bounds = bounds_along(self.axes, np.array(ends), dimension)

    def contains(self, points: Points) -> Mask:
        along = points[:, self.axes[0]]
        return along <= self.position if self.high else along >= self.position

    def draw(self, unit: np.ndarray, within: Bounds) -> SurfaceSample:
        return SurfaceSample(*self.nearest(unit, 0), np.arange(len(unit)), 1.0)

    def nearest(self, points: Points, reach: float) -> tuple[Points, Points]:
        return np.full((len(points), 1), self.position), np.ones((len(points), 1))


def box(ends: Mapping[int, tuple[float, float]], dimension: int) -> Intersection:
    """A box as an intersection, whose parts are the low and then the high face of each axis."""
    return Intersection(
        *(Plane(a, ends[a][high], bool(high), dimension) for a in ends for high in (0, 1))
    )
