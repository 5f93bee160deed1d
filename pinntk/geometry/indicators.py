"""Tests of whether a shape holds a point, which run in NumPy and also within JAX's programs."""

import dataclasses
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
import sympy
from jaxtyping import ArrayLike, Float
from scipy.spatial.transform import Rotation

from pinntk.geometry.shapes.ball import Ball
from pinntk.geometry.shapes.base import Shape
from pinntk.geometry.shapes.combined import Intersection, Outside, Union
from pinntk.geometry.shapes.facets import Faceted
from pinntk.geometry.shapes.implicit import Implicit
from pinntk.geometry.shapes.plane import Plane
from pinntk.operators.expressions import evaluate
from pinntk.util.pytrees import pytree, static

Indicator = Callable[[Any], Any]
"""A pytree that maps points, with their coordinates on a last axis, to whether each is inside."""

# Rays through a mesh run along an odd direction, so that none meets an edge.
_TURN = Rotation.from_rotvec([0.0137, 0.0291, 0.0173]).as_matrix()
_MOST_CANDIDATES = 2**21  # facets, over all columns


def library_of(points: Any) -> Any:
    """NumPy for its own arrays, and otherwise JAX."""
    return np if isinstance(points, np.ndarray) else jnp


def indicator(shape: Shape) -> Indicator:
    """The indicator of a shape. Its numbers are arrays, so moving a shape compiles nothing."""
    match shape:
        case Intersection() | Union() | Outside():
            return _Combined(tuple(map(indicator, shape.parts)), type(shape))
        case Plane():
            return _HalfSpace(np.array(shape.position), shape.axes[0], shape.high)
        case Ball():
            return _Ball(shape.centre, np.array(shape.radius), tuple(shape.axes))
        case Implicit():
            return _Condition(shape.condition, tuple(shape.coordinates))
    assert isinstance(shape, Faceted)
    return _Crossings.of(shape)


@pytree
@dataclasses.dataclass(frozen=True)
class _Combined:
    parts: tuple[Indicator, ...]
    kind: type = static()

    def __call__(self, points: Any) -> Any:
        each = [part(points) for part in self.parts]
        if self.kind is Outside:
            return ~each[0]
        return functools.reduce(operator.or_ if self.kind is Union else operator.and_, each)


@pytree
@dataclasses.dataclass(frozen=True)
class _HalfSpace:
    position: Any
    axis: int = static()
    is_below: bool = static()

    def __call__(self, points: Any) -> Any:
        along = points[..., self.axis]
        return along <= self.position if self.is_below else along >= self.position


@pytree
@dataclasses.dataclass(frozen=True)
class _Ball:
    centre: Any
    radius: Any
    axes: tuple[int, ...] = static()

    def __call__(self, points: Any) -> Any:
        squares = ((points[..., axis] - self.centre[k]) ** 2 for k, axis in enumerate(self.axes))
        return sum(squares) <= self.radius**2


@pytree
@dataclasses.dataclass(frozen=True)
class _Condition:
    condition: sympy.Expr = static()
    coordinates: tuple[sympy.Symbol, ...] = static()

    def __call__(self, points: Any) -> Any:
        xp = library_of(points)
        known = {x: points[..., axis] for axis, x in enumerate(self.coordinates)}
        special = scipy.special if xp is np else jax.scipy.special
        return evaluate(self.condition, known, xp, special) > 0.5


@pytree
@dataclasses.dataclass(frozen=True)
class _Crossings:
    """A polygon or a mesh, which holds a point if a ray from it crosses an odd number of facets.

    Points are first multiplied by `turn`, and the rays run along the last coordinate. A grid over
    the other coordinates, of `cells` of this `size` from `origin`, lists the facets above each.
    """

    candidates: Float[ArrayLike, "cells facets corners axes"]
    turn: Any
    origin: Any
    size: Any
    axes: tuple[int, ...] = static()
    cells: tuple[int, ...] = static()

    @classmethod
    def of(cls, shape: Faceted) -> "_Crossings":
        across = len(shape.axes) - 1
        turn = _TURN if across == 2 else np.eye(2)
        corners = shape.corners @ turn
        low, high = corners[..., :-1].min(axis=1), corners[..., :-1].max(axis=1)
        origin, sides = low.min(axis=0), high.max(axis=0) - low.min(axis=0)
        count = math.ceil((len(corners) / 4) ** (1 / across))
        while True:
            size = sides / count
            first, last = (
                np.clip((ends - origin) / size + slack, 0, count - 1).astype(int)
                for ends, slack in ((low, -1e-3), (high, 1e-3))
            )
            above: list[list[int]] = [[] for _ in range(count**across)]
            numbers = np.arange(len(above)).reshape((count,) * across)
            for facet, (start, end) in enumerate(zip(first, last + 1, strict=True)):
                for cell in numbers[tuple(map(slice, start, end))].flat:
                    above[cell].append(facet)
            most = max(map(len, above))
            if count == 1 or most * len(above) <= _MOST_CANDIDATES:
                break
            count //= 2
        candidates = np.zeros((len(above), most, *corners.shape[1:]))  # a point crosses no ray
        for cell, facets in enumerate(above):
            candidates[cell, : len(facets)] = corners[facets]
        return cls(candidates, turn, origin, size, tuple(shape.axes), (count,) * across)

    def __call__(self, points: Any) -> Any:
        xp = library_of(points)
        turned = (points[..., np.array(self.axes), None] * self.turn).sum(axis=-2)
        places = xp.clip((turned[..., :-1] - self.origin) / self.size, 0, self.cells[0] - 1)
        cell = (places.astype(np.int32) * self.cells[0] ** np.arange(len(self.cells))[::-1]).sum(-1)
        corners = xp.asarray(self.candidates)[cell] - turned[..., None, None, :]
        x, heights = corners[..., 0], corners[..., -1]
        # The ray's barycentric coordinates in each facet's shadow, up to a common factor.
        if len(self.axes) == 2:
            shares = xp.stack([x[..., 1], -x[..., 0]], axis=-1)
            meets = (x[..., 0] > 0) != (x[..., 1] > 0)
        else:
            y, after, before = corners[..., 1], np.array([1, 2, 0]), np.array([2, 0, 1])
            shares = x[..., after] * y[..., before] - x[..., before] * y[..., after]
            meets = (shares > 0).all(axis=-1) | (shares < 0).all(axis=-1)
        is_ahead = (shares * heights).sum(axis=-1) * xp.sign(shares.sum(axis=-1)) > 0
        return (meets & is_ahead).sum(axis=-1) % 2 == 1
