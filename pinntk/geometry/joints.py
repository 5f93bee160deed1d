"""Joints, which are the walls of shapes inside the region, at which two networks meet."""

import functools
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from jaxtyping import Bool, Float

from pinntk.errors import InputError
from pinntk.geometry.pieces import Pieces, wall_round_off
from pinntk.geometry.region import Parts, Region
from pinntk.geometry.sampling import Count
from pinntk.geometry.shapes.base import Points, Shape, common_normals, unit_length
from pinntk.geometry.shapes.combined import Intersection
from pinntk.geometry.solid import Solid
from pinntk.geometry.walls import Wall, end_points, measured, on_walls, spatial_normals
from pinntk.util.precision import float_type

_CLEAR = 8  # round-offs between a wall and the node on either side of it
_WIDENINGS = 4  # by a factor of 4 each, where a wall's own formula loses digits
_SAMPLES = 256


class Joint:
    """The part of the walls of some `shapes` that lies between two of the `pieces`.

    Its normals point out of the shapes. It has the methods by which a `Region` places a term.
    """

    def __init__(self, shapes: Sequence[Shape], region: Region, pieces: Pieces) -> None:
        self._shapes, self._region, self._pieces = shapes, region, pieces
        box = np.array([region.box.low, region.box.high])
        self._solid = functools.partial(Solid, box=box, outside_space=region.box.outside_space)
        self.walls = measured(
            [
                Wall(
                    self._solid(Intersection(region.shape, shape)),
                    surface,
                    shape,
                    earlier=[region.shape, *shapes[:number]],
                    separates=lambda a, b: np.asarray(pieces.differ(a, b).any(axis=1)),
                )
                for number, shape in enumerate(shapes)
                for surface in shape.surfaces
            ]
        )

    def sample(
        self, parts: Parts, count: Count, method: str | None, random: np.random.Generator
    ) -> tuple[Points, Points]:
        dimension = len(self._region.box.names)
        if dimension == 1:
            return end_points(self.walls, random)
        if count is None:
            raise InputError("the term has no points; give a count or a list of points")
        if isinstance(count, Mapping) or (method == "grid" and dimension > 2):
            raise InputError("a joint has no axes to lay a grid along; give a count, such as 256")
        points, normals = on_walls(self.walls, count, method or "sobol", random)
        return points, spatial_normals(normals, self._region.box.space)

    def snapped(self, points: Points, parts: Parts) -> Points:
        """Move a user's points onto the joint, which rounding in a file has left them beside."""
        projections = points.copy()
        for wall in self.walls:
            some, moved, _ = wall.near(projections)
            projections[some] = moved
        return projections

    def normals(self, points: Points, parts: Parts) -> Points:
        owners, _, normals = zip(*(wall.near(points) for wall in self.walls), strict=True)
        found = common_normals(np.concatenate(owners), np.concatenate(normals), len(points))
        if (lacking := np.isnan(found).any(axis=1)).any():
            point = points[lacking.argmax()].tolist()
            raise InputError(f"the point {point} is not on the joint, or is at a corner of it")
        return spatial_normals(found, self._region.box.space)

    def sides(self, points: Points, normals: Points) -> Float[np.ndarray, "points 2 dim"]:
        """The nearest points inside and outside that surely have different networks."""
        slack = wall_round_off(self._region)
        steps = _CLEAR * normals / np.linalg.norm(normals / slack, axis=1, keepdims=True)
        for _ in range(_WIDENINGS):
            near = (np.asarray(points + side * steps / 2, float_type()) for side in (-1, 1))
            unclear = ~self._pieces.differ(*near).any(axis=1)
            steps[unclear] *= 4
        if unclear.any():
            raise InputError(f"no two networks meet at {points[unclear.argmax()].tolist()}")
        return np.stack([points - steps, points + steps], axis=1)

    @functools.cached_property
    def samples(self) -> tuple[Points, Points]:
        """Some points all over it, with their normals."""
        return self.sample(None, _SAMPLES, None, np.random.default_rng(0))

    @functools.cached_property
    def split_fields(self) -> set[int]:
        """The fields that have another network on each side of it."""
        sides = self.sides(*self.samples)
        return set(
            np.flatnonzero(self._pieces.differ(sides[:, 0], sides[:, 1]).any(axis=0)).tolist()
        )

    def lies_between(self, a: Points, b: Points) -> Bool[np.ndarray, " points"]:
        """Whether it lies between each point of `a` and that of `b`, which is very near."""
        return np.any([shape.contains(a) != shape.contains(b) for shape in self._shapes], axis=0)


def crossings(label: Callable[[Points], np.ndarray], points: Points) -> tuple[Points, Points]:
    """Points at which a `label` changes, each with a direction that crosses that wall.

    They lie on segments between the given `points`. A label is a row of numbers.
    """
    a, b = points, np.random.default_rng(0).permutation(points)
    differ = (label(a) != label(b)).any(axis=1)
    a, b = a[differ], b[differ]
    first, way = label(a), b - a
    for _ in range(60):
        middle = (a + b) / 2
        same = (label(middle) == first).all(axis=1, keepdims=True)
        a, b = np.where(same, middle, a), np.where(same, b, middle)
    return a, unit_length(way)
