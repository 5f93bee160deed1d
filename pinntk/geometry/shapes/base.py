"""What every shape can do. Its points have all the domain's coordinates, of which it reads some."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

Points = Float[np.ndarray, "points dim"]
Mask = Bool[np.ndarray, " points"]
Bounds = Float[np.ndarray, "2 dim"]

_ONE_WAY = 0.94  # the mean of two unit normals that are 40° apart


class Shape:
    """It extends along all but its `axes`, lies within `bounds`, and ends only on `surfaces`."""

    axes: list[int]
    bounds: Bounds
    cost = 1  # of its work on a point, against that of a ball

    @property
    def surfaces(self) -> Sequence["Surface"]:
        raise NotImplementedError

    def contains(self, points: Points) -> Mask:
        raise NotImplementedError


class Drawn(NamedTuple):
    """Points in a surface's own axes, from these `rows` of n, each standing for `area` / n."""

    points: Points
    normals: Points
    rows: Int[np.ndarray, " points"]
    area: float


class Surface(Shape):
    """A shape that is not made of others. Its normals have unit length, and point either way."""

    parameters: int  # the columns that `draw` reads
    ordered = True  # whether well-spread rows give well-spread points

    @property
    def surfaces(self) -> Sequence["Surface"]:
        return [self]

    def draw(self, unit: Float[np.ndarray, "rows parameters"], within: Bounds) -> Drawn:
        """Points that are uniform by area if `unit` is in its cube. They cover all `within`."""
        raise NotImplementedError

    def nearest(self, points: Points, reach: float) -> tuple[Points, Points]:
        """In its own axes, the nearest points on it, and their normals, which are NaN at a corner.

        A point that is further away than `reach` may be given as NaN.
        """
        raise NotImplementedError


def bounds_along(axes: Sequence[int], ends: Float[np.ndarray, "2 axes"], dimension: int) -> Bounds:
    bounds = np.repeat([[-np.inf], [np.inf]], dimension, axis=1)
    bounds[:, axes] = ends
    return bounds


def overlap(*bounds: Bounds) -> Bounds:
    """Its low end is above its high end if there is none."""
    return np.array([np.max(bounds, axis=0)[0], np.min(bounds, axis=0)[1]])


def unit_length(vectors: Points) -> Points:
    """NaN in place of a zero vector."""
    with np.errstate(all="ignore"):
        scaled = vectors / np.abs(vectors).max(axis=1, keepdims=True)
        return scaled / np.linalg.norm(scaled, axis=1, keepdims=True)


def common_normals(owners: np.ndarray, normals: Points, count: int) -> Points:
    """For each of `count` points the mean of its `normals`; NaN if they differ, as at a corner."""
    sums = np.zeros((count, normals.shape[1]))
    np.add.at(sums, owners, normals)
    agree = np.linalg.norm(sums, axis=1) > _ONE_WAY * np.bincount(owners, minlength=count)
    return np.where(agree[:, None], unit_length(sums), np.nan)
