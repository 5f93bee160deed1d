"""Balls in any number of coordinates."""

import math
from collections.abc import Sequence

import numpy as np
import scipy.special

from pinntk.geometry.shapes.base import (
    Bounds,
    Mask,
    Points,
    Surface,
    SurfaceSample,
    bounds_along,
    unit_length,
)


class Ball(Surface):
    """The points within `radius` of `centre`, measured in the coordinates `axes`."""

    def __init__(
        self, axes: Sequence[int], centre: np.ndarray, radius: float, dimension: int
    ) -> None:
        self.axes, self.centre, self.radius = list(axes), centre, radius
        self.bounds = bounds_along(axes, np.array([centre - radius, centre + radius]), dimension)
        self.parameters = len(axes) - 1 if len(axes) in (2, 3) else len(axes)  # see `directions`

    @property
    def volume(self) -> float:
        count = len(self.axes)
        return float(
            np.exp(count * math.log(self.radius * math.pi**0.5) - math.lgamma(count / 2 + 1))
        )

    def contains(self, points: Points) -> Mask:
        squares = sum((points[:, a] - c) ** 2 for a, c in zip(self.axes, self.centre, strict=True))
        return np.asarray(squares <= self.radius**2)

    def draw(self, unit: np.ndarray, within: Bounds) -> SurfaceSample:
        normals = directions(unit, len(self.axes))
        area = len(self.axes) * self.volume / self.radius
        return SurfaceSample(
            self.centre + self.radius * normals, normals, np.arange(len(unit)), area
        )

    def nearest(self, points: Points, reach: float) -> tuple[Points, Points]:
        normals = unit_length(points - self.centre)
        return self.centre + self.radius * normals, normals

    def filled(self, unit: np.ndarray) -> Points:
        """Map a unit cube, of one more dimension than `draw` needs, uniformly into the ball."""
        radii = self.radius * unit[:, :1] ** (1 / len(self.axes))
        return self.centre + radii * directions(unit[:, 1:], len(self.axes))

    def section(self, axis: int, position: float) -> "Ball | None":
        """The ball in which the plane at `position` along `axis` cuts this one, if it does."""
        kept = np.array(self.axes) != axis
        square = self.radius**2 - float(((position - self.centre[~kept]) ** 2).sum())
        if square <= 1e-12 * self.radius**2:
            return None
        axes = [a for a in self.axes if a != axis]
        return Ball(axes, self.centre[kept], square**0.5, self.bounds.shape[1])


def directions(unit: np.ndarray, count: int) -> Points:
    """Map points of a unit cube uniformly onto the unit sphere in `count` dimensions."""
    if count not in (2, 3):
        return unit_length(scipy.special.ndtri(np.clip(unit[:, :count], 1e-16, 1 - 1e-16)) + 1e-300)
    angle = 2 * np.pi * unit[:, 0]
    ring = np.column_stack([np.cos(angle), np.sin(angle)])
    if count == 2:
        return ring
    height = 2 * unit[:, 1:2] - 1
    return np.hstack([np.sqrt(1 - height**2) * ring, height])
