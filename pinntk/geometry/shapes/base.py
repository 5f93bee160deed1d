"""The interface of shapes and their surfaces, and helpers for bounds and normals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

Points = Float[np.ndarray, "points dim"]
Mask = Bool[np.ndarray, " points"]
Bounds = Float[np.ndarray, "2 dim"]

_SAME_DIRECTION = 0.94  # the mean of two unit normals that are 40° apart


class Shape:
    """A set of points, which lies within `bounds` and whose boundary lies on its `surfaces`.

    It depends on the coordinates `axes` alone, and extends along all the others.
    """

    axes: list[int]
    bounds: Bounds
    cost = 1  # of testing a point, relative to that for a ball

    @property
    def surfaces(self) -> Sequence["Surface"]:
        raise NotImplementedError

    def contains(self, points: Points) -> Mask:
        raise NotImplementedError


class SurfaceSample(NamedTuple):
    """Points and normals that were drawn on a surface, in the surface's own axes.

    Each came from one of these `rows` of the n that were offered, and stands for `area` / n.
    """

    points: Points
    normals: Points
    rows: Int[np.ndarray, " points"]
    area: float


class Surface(Shape):
    """A shape that is not made of others. Its normals have unit length and either sign."""

    parameters: int  # the columns that `draw` reads
    ordered = True  # whether well-spread rows give well-spread points

    @property
    def surfaces(self) -> Sequence["Surface"]:
        return [self]

    def draw(self, unit: Float[np.ndarray, "rows parameters"], within: Bounds) -> SurfaceSample:
        """Map points of the unit cube uniformly onto the surface, or its part `within` bounds."""
        raise NotImplementedError

    def nearest(self, points: Points, reach: float) -> tuple[Points, Points]:
        """The nearest points of the surface, in its own axes, and their normals (NaN at a corner).

        A point that is further away than `reach` may be given as NaN.
        """
        raise NotImplementedError


def bounds_along(axes: Sequence[int], ends: Float[np.ndarray, "2 axes"], dimension: int) -> Bounds:
    """Bounds that are `ends` along `axes`, and infinite along the other coordinates."""
    bounds = np.repeat([[-np.inf], [np.inf]], dimension, axis=1)
    bounds[:, axes] = ends
    return bounds


def overlap(*bounds: Bounds) -> Bounds:
    """The intersection of boxes. If it is empty, some low end is above its high end."""
    return np.array([np.max(bounds, axis=0)[0], np.min(bounds, axis=0)[1]])


def unit_length(vectors: Points) -> Points:
    """Scale each of `vectors` to length 1. A zero vector gives NaN."""
    with np.errstate(all="ignore"):
        scaled = vectors / np.abs(vectors).max(axis=1, keepdims=True)
        return scaled / np.linalg.norm(scaled, axis=1, keepdims=True)


def common_normals(owners: np.ndarray, normals: Points, count: int) -> Points:
    """The mean of each point's `normals`, or NaN where they differ, as at a corner."""
    sums = np.zeros((count, normals.shape[1]))
    np.add.at(sums, owners, normals)
    agree = np.linalg.norm(sums, axis=1) > _SAME_DIRECTION * np.bincount(owners, minlength=count)
    return np.where(agree[:, None], unit_length(sums), np.nan)
