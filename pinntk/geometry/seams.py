"""Walls that nearly coincide, which are joined if only rounding parts them, or else reported.

Two boxes that meet at 0.333333 and at 1/3 leave a crack. Both its sides would count as boundary,
so that a condition on the boundary would cut the region in two.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pinntk.geometry.box import Box
from pinntk.geometry.shapes.base import Mask, Points, Shape
from pinntk.geometry.solid import Solid
from pinntk.geometry.walls import Wall, on_walls

_DIGITS = 1e-5  # of a coordinate's value: how far six printed digits can move it
_MOST_MOVED = 1e-4  # of the domain's side
_APART = 100  # a coordinate moves only if the shape's next one is this many moves away
THIN = 4e-4  # of the domain's side, which is how far 0.333 is from 1/3
_SAMPLES, _FEWEST = 1024, 6


class Levels:
    """The coordinates along each axis at which the domain and the shapes so far have corners.

    A new corner that differs from one by rounding alone is moved onto it, if `joins` is set.
    """

    def __init__(self, box: Box, joins: bool = True) -> None:
        self._most = _MOST_MOVED * (box.high - box.low) if joins else np.zeros(len(box.names))
        self._known = [np.array(ends) for ends in box.bounds.values()]

    def nearest(self, axis: int, values: np.ndarray) -> np.ndarray:
        """Replace each of `values` that differs from a level by rounding alone by that level."""
        known = self._known[axis]
        above = np.clip(np.searchsorted(known, values), 1, len(known) - 1)
        low, high = known[above - 1], known[above]
        levels = np.where(values - low < high - values, low, high)
        slack = np.minimum(_DIGITS * np.abs(levels), self._most[axis])
        return np.where(np.abs(values - levels) <= slack, levels, values)

    def joined(self, axes: Sequence[int], corners: Points) -> Points:
        """Move a shape's corners onto the levels, sparing its thin parts, and record them."""
        columns = []
        for axis, column in zip(axes, corners.T, strict=True):
            values, places = np.unique(column, return_inverse=True)
            gaps = np.diff(values, prepend=-np.inf, append=np.inf)
            moved = self.nearest(axis, values)
            free = _APART * np.abs(moved - values) < np.minimum(gaps[:-1], gaps[1:])
            columns.append(np.where(free, moved, values)[places])
            self._known[axis] = np.union1d(self._known[axis], columns[-1])
        return np.column_stack(columns)


class Seam(NamedTuple):
    """A crack in the region or a sliver of it, at `place`, between the walls of these `shapes`."""

    place: np.ndarray
    shapes: list[str]
    is_a_crack: bool


def find_seam(solid: Solid, walls: Sequence[Wall], shapes: Mapping[str, Shape]) -> Seam | None:
    """Find a stretch along which two walls of different shapes run less than `THIN` apart.

    It is no seam if one shape is itself so thin, if the whole region is, or if the walls only
    touch, as a circle and its tangent do.
    """
    if not walls:
        return None
    points, normals = on_walls(walls, _SAMPLES, "random", np.random.default_rng(0))
    short_step = solid.steps(normals)
    step = THIN * normals / np.linalg.norm(normals / solid.sides, axis=1, keepdims=True)
    for outwards in (True, False):
        sign = 1 if outwards else -1
        thin, wider = (
            solid.shape.contains(points + sign * times * step) == outwards for times in (1, 10)
        )
        if thin.sum() < max(_FEWEST, 0.8 * wider.sum()) or (not outwards and thin.mean() > 0.9):
            continue
        ends = points[thin] - sign * step[thin], points[thin] + sign * step[thin]
        within = points[thin] + sign * short_step[thin]
        between = ~np.any([_is_thin(shape, within, *ends) for shape in shapes.values()], axis=0)
        if between.sum() >= _FEWEST:
            pair = np.array([end[between.argmax()] for end in ends])
            sides = np.vstack([pair, within[between.argmax()]])
            names = [name for name, shape in shapes.items() if len(set(shape.contains(sides))) > 1]
            return Seam(points[thin][between.argmax()], names, outwards)
    return None


def _is_thin(shape: Shape, within: Points, before: Points, after: Points) -> Mask:
    """Whether the shape has a thin part or a thin slit of its own at each point `within`."""
    inside = shape.contains(within)
    return (shape.contains(before) != inside) & (shape.contains(after) != inside)
