"""Recovers the shape of a round or a rectangular wall from the points of a condition on it."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from pinntk.geometry.box import Box
from pinntk.geometry.sampling import Points

_ON = 2e-6  # of the largest coordinate, which allows for float32
_FEWEST_ON_A_SIDE = 3


@dataclasses.dataclass(frozen=True)
class Wall:
    """The surface of the shape that a study states as `table`.

    `level` gives the distance of points from it, which is negative inside the shape. The problem's
    region lies inside it if it `is_outer`, and else outside.
    """

    table: dict[str, Any]
    level: Callable[[Points], np.ndarray]
    slack: float
    is_outer: bool = False

    def holds(self, points: Points) -> np.ndarray:
        """Whether each of the points lies on it."""
        return np.abs(self.level(points)) <= self.slack


def wall_through(points: Points, everything: Points, box: Box) -> Wall | None:
    """The ball or the box on whose surface these points lie, with `everything` on one side."""
    if not _spans_space(points, box):  # so they fit any large ball
        return None
    slack = _ON * float(np.abs([box.low, box.high])[:, box.space].max())
    for shape in (_ball, _box):
        wall = Wall(*shape(points, box), slack)
        if wall.holds(points).all():
            levels = wall.level(everything)
            if (levels >= -slack).all() != (is_outer := bool((levels <= slack).all())):
                return dataclasses.replace(wall, is_outer=is_outer)
    return None


def _ball(points: Points, box: Box) -> tuple[dict[str, Any], Callable[[Points], np.ndarray]]:
    """The ball that fits best, since |x|² = 2 c · x + r² − |c|² is linear in c and the rest."""
    in_space = points[:, box.space]
    middle = in_space.mean(axis=0)
    moved = in_space - middle
    fit = np.linalg.lstsq(np.column_stack([2 * moved, np.ones(len(moved))]), (moved**2).sum(1))[0]
    centre, radius = middle + fit[:-1], float(np.sqrt(fit[-1] + fit[:-1] @ fit[:-1]))
    # Without the digits of round-off, so that a wall which touches a face does so exactly.
    digits = 5 - int(np.floor(np.log10(np.abs([box.low, box.high])[:, box.space].max())))
    centre, radius = np.round(centre, digits + 1) + 0, round(radius, digits + 1)

    def level(at: Points) -> np.ndarray:
        return np.linalg.norm(at[:, box.space] - centre, axis=1) - radius

    return {"ball": _by_name(centre.tolist(), box), "radius": radius}, level


def _box(points: Points, box: Box) -> tuple[dict[str, Any], Callable[[Points], np.ndarray]]:
    """The box around the points. Where none lie on one of its sides, it goes on past the domain."""
    in_space, sides = points[:, box.space], (box.high - box.low)[box.space]
    ends = []
    for end, beyond in (
        (in_space.min(axis=0), box.low[box.space] - sides),
        (in_space.max(axis=0), box.high[box.space] + sides),
    ):
        ends.append(np.where((in_space == end).sum(axis=0) >= _FEWEST_ON_A_SIDE, end, beyond))
    low, high = ends

    def level(at: Points) -> np.ndarray:
        return np.maximum(low - at[:, box.space], at[:, box.space] - high).max(axis=1)

    return {"box": _by_name(np.transpose(ends).tolist(), box)}, level


def _spans_space(points: Points, box: Box) -> bool:
    spreads = np.linalg.svd(
        points[:, box.space] - points[:, box.space].mean(axis=0), compute_uv=False
    )
    return bool(spreads[-1] > 1e-4 * spreads[0])


def _by_name(values: list[Any], box: Box) -> dict[str, Any]:
    return {box.names[axis]: value for axis, value in zip(box.space, values, strict=True)}
