"""Tests of which side of a surface a region lies on, and of which points are near it."""

import dataclasses
import functools

import numpy as np

from pinntk.geometry.shapes.ball import Ball
from pinntk.geometry.shapes.base import Bounds, Mask, Points, Shape, unit_length
from pinntk.geometry.shapes.combined import Intersection
from pinntk.operators.interpolation import ROUNDING

_GAP = 1e-9  # of the domain's sides: the step to either side of a wall, and so the thinnest region


@dataclasses.dataclass(frozen=True, eq=False)
class Solid:
    """A `shape` within the domain's `box`, whose sides set the tolerances of all tests on it.

    `outside_space` are the axes of the time and of the parameters.
    """

    shape: Intersection
    box: Bounds
    outside_space: list[int]

    @property
    def sides(self) -> np.ndarray:
        return self.box[1] - self.box[0]

    @functools.cached_property
    def gaps(self) -> np.ndarray:
        """The shortest distance that is resolved along each coordinate."""
        return np.maximum(_GAP * self.sides, 64 * np.spacing(np.abs(self.box).max(axis=0)))

    @functools.cached_property
    def ball(self) -> Ball | None:
        """The smallest of the balls, if any, that the shape is an intersection of."""
        balls = [part for part in self.shape.parts if isinstance(part, Ball)]
        return min(balls, key=lambda b: b.volume / np.prod(self.sides[b.axes]), default=None)

    def steps(self, directions: Points) -> Points:
        """Steps along `directions` that exceed round-off, but are too short to cross two walls."""
        return directions / np.linalg.norm(directions / self.gaps, axis=1, keepdims=True)

    def leaving(self, shape: Shape, points: Points, normals: Points) -> np.ndarray:
        """Give 1 where a normal leaves `shape`, -1 where it enters, and 0 where it does neither."""
        steps = self.steps(normals)
        return shape.contains(points - steps).astype(int) - shape.contains(points + steps)

    def leaving_nearby(self, shape: Shape, points: Points, normals: Points) -> np.ndarray:
        """Compute `leaving` for points that may lie on a corner, or a rounding error past one."""
        signs = self.leaving(shape, points, normals)
        undecided = np.flatnonzero(signs == 0)
        if len(undecided):
            points, normals = points[undecided], normals[undecided]
            across = 1e3 * self.steps(normals)
            found = np.zeros(len(undecided), int)
            for offset in self._offsets:
                moved = points + offset - (normals @ offset)[:, None] * normals
                found += shape.contains(moved - across).astype(int) - shape.contains(moved + across)
            signs[undecided] = np.sign(found)
        return signs

    def encloses(self, points: Points) -> Mask:
        """Whether each point is inside, and more than a rounding error from the boundary."""
        return np.all([self.shape.contains(points + offset) for offset in self._offsets], axis=0)

    def reaches(self, points: Points) -> Mask:
        """Whether each point is inside, or some of the solid is a rounding error away."""
        near = self.shape.contains(points)
        if near.all():
            return near
        for offset in self._offsets:
            near[~near] = self.shape.contains(points[~near] + offset)
        return near

    @functools.cached_property
    def _offsets(self) -> Points:
        count = len(self.sides)
        random = unit_length(np.random.default_rng(0).standard_normal((24, count)))
        some = np.vstack([np.eye(count)[:8], random])
        return np.unique(np.vstack([some, -some]), axis=0) * ROUNDING * self.sides
