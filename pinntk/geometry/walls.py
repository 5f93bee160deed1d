"""The parts of shapes' surfaces that bound a region, their areas, and points on them.

A point of a surface is on a wall if the region lies on exactly one side of it. That also says which
way is out, so no shape needs to know how it was combined with others.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pinntk.errors import InputError
from pinntk.geometry import spreading
from pinntk.geometry.shapes.base import Points, Shape, Surface, overlap
from pinntk.geometry.shapes.plane import Plane
from pinntk.geometry.solid import Solid
from pinntk.operators.interpolation import ROUNDING

_FIRST_LOOK, _CLOSER_LOOKS = 2**12, 4
_WORK = 2**22  # coordinates in one closer look at all the walls that need it
_ENOUGH = 256  # hits, for an area that is good to about a per cent
_POOL = 16  # candidates for each point, where they come in no good order


class _Hits(NamedTuple):
    points: Points
    normals: Points
    unit: np.ndarray  # the row that each came from
    area: float  # that all rows together stand for


@dataclasses.dataclass(eq=False)
class Wall:
    """The part of `surface` that bounds both its `owner` and the solid, and none of the `earlier`.

    With a `shift`, only the points that it takes to the solid again.
    """

    solid: Solid
    surface: Surface
    owner: Shape
    earlier: Sequence[Shape] = ()
    shift: np.ndarray | None = None
    area: float = 0.0
    rate: float = 0.0  # hits for each candidate
    doubt: float = 0.0  # the area that a candidate stood for, if there were few hits

    def __post_init__(self) -> None:
        solid, surface, ball = self.solid, self.surface, self.solid.ball
        self._bounds, margins = overlap(solid.shape.bounds, self.owner.bounds), [[-4], [4]]
        self._around = self._bounds + margins * solid.gaps
        reach = overlap(self._around, surface.bounds)
        self.possible = bool((reach[0] <= reach[1]).all())
        if isinstance(surface, Plane):
            (axis,), position = surface.axes, surface.position
            self.possible &= self._around[0, axis] <= position <= self._around[1, axis]
            if ball and axis in ball.axes and ball.axes[1:]:
                self.possible &= (ball := ball.section(axis, position)) is not None
        others = [axis for axis in range(len(solid.sides)) if axis not in surface.axes]
        self._fill, self._length, columns = spreading.envelope(self._bounds, others, ball)
        # The part of the unit cube that candidates come from. It closes in on a wall that is short.
        self._window = np.repeat([[0.0], [1.0]], max(surface.parameters + columns, 1), axis=1)
        touching = (overlap(reach, shape.bounds + margins * solid.gaps) for shape in self.earlier)
        self.earlier = [
            s for s, b in zip(self.earlier, touching, strict=True) if (b[0] <= b[1]).all()
        ]

    def look(self, count: int, seed: int) -> None:
        """Measures it with about `count` candidates."""
        rows = spreading.unit_rows(
            self._window.shape[1], count, "sobol", np.random.default_rng(seed)
        )
        tried, found = 0, []
        while tried < count:
            found.append(self._hits(unit := next(rows)))
            tried += len(unit)
        unit, each = np.concatenate([hits.unit for hits in found]), found[0].area / tried
        if len(unit) or not self.area:
            self.area, self.rate = len(unit) * each, len(unit) / tried
        self.doubt = each * (len(unit) < _ENOUGH)
        if 0 < len(unit) < _ENOUGH:
            sides, (low, high) = np.ptp(self._window, axis=0), (unit.min(0), unit.max(0))
            margin = 4 * sides * tried ** (-1 / len(sides)) + 8 * (high - low) / len(unit)
            margin += sides * (len(unit) < 8 and len(sides) > 1) / 8
            self._window = overlap(self._window, np.array([low - margin, high + margin]))
            self.rate = min(self.rate * np.prod(sides / np.ptp(self._window, axis=0)), 1)

    def draw(self, count: int, method: str, random: np.random.Generator) -> tuple[Points, Points]:
        """Points, and their outward normals. A grid is for a curve alone."""
        columns, ordered = self._window.shape[1], self.surface.ordered
        if method == "grid" and ordered:
            many = count * min(round(64 / self.rate), max(2**20 // count, 2))
            line = (np.arange(many)[:, None] + 0.5) / many
            points, normals, *_ = self._hits(np.tile(line, columns))
            if len(points) >= count:
                kept = ((np.arange(count) + 0.5) * len(points) / count).astype(int)
                return points[kept], normals[kept]
        wanted = count if ordered or method == "random" else min(_POOL * count, count + 2**14)
        rows = spreading.unit_rows(columns, 1.1 * wanted / self.rate, method, random)
        left, found, have = 4 * _WORK // self.surface.cost + 64 * count, [], 0
        while have < wanted and left > 0:
            found.append(self._hits(unit := next(rows))[:2])
            left, have = left - len(unit), have + len(found[-1][0])
        if have < count:
            raise InputError(
                f"this part of the boundary is so small a share of its shape that only {have:,} of "
                f"{count:,} points were found on it; ask for fewer, or give your own"
            )
        points, normals = map(np.concatenate, zip(*found, strict=True))
        if wanted == count:
            return points[:count], normals[:count]
        kept = spreading.stratified(points / self.solid.sides, np.ones(len(points)), count)
        return points[kept], normals[kept]

    def near(self, points: Points) -> tuple[np.ndarray, Points, Points]:
        """Which points are a rounding error from it, their places on it, and outward normals."""
        solid, axes = self.solid, self.surface.axes
        slack = ROUNDING * solid.sides
        low, high = overlap(self._bounds, self.surface.bounds)
        some = np.flatnonzero(((points >= low - slack) & (points <= high + slack)).all(axis=1))
        feet, normals = points[some], np.zeros((len(some), len(slack)))
        own = self.surface.nearest(feet[:, axes], float(np.linalg.norm(slack[axes])))
        feet[:, axes], normals[:, axes] = own
        close = (np.abs(feet - points[some]) <= slack).all(axis=1)
        some, feet, normals = some[close], feet[close], normals[close]
        plain, on = np.isfinite(normals).all(axis=1), solid.reaches(feet)
        signs = solid.leaving_nearby(solid.shape, feet[plain], normals[plain])
        on[plain] = signs * solid.leaving_nearby(self.owner, feet[plain], normals[plain]) != 0
        normals[plain] *= signs[:, None]
        return some[on], feet[on], normals[on]

    def _hits(self, unit: np.ndarray) -> _Hits:
        solid, surface, (low, high) = self.solid, self.surface, self._window
        unit = low + unit * (high - low)
        drawn = surface.draw(unit, self._around)
        unit = unit[drawn.rows]
        points = self._fill(unit[:, surface.parameters :])
        normals = np.zeros_like(points)
        points[:, surface.axes], normals[:, surface.axes] = drawn.points, drawn.normals
        kept = np.flatnonzero(signs := solid.leaving(solid.shape, points, normals))
        kept = kept[solid.leaving(self.owner, points[kept], normals[kept]) != 0]
        for shape in self.earlier:
            kept = kept[solid.leaving(shape, points[kept], normals[kept]) == 0]
        if solid.time in surface.axes and surface.axes[1:]:  # a shape's first or last moment
            kept = kept[np.abs(normals[kept, solid.time]) < 1]
        if self.shift is not None:
            inward = signs[kept, None] * solid.steps(normals[kept])
            kept = kept[solid.shape.contains(points[kept] + self.shift + inward)]
        area = drawn.area * self._length * float(np.prod(high - low))
        points = np.clip(points[kept], *solid.box)
        return _Hits(points, normals[kept] * signs[kept, None] + 0.0, unit[kept], area)


def measured(walls: Sequence[Wall]) -> list[Wall]:
    """Those that have an area. A wall gets closer looks while what it may hide could matter."""
    walls = [wall for wall in walls if wall.possible]
    for wall in walls:
        wall.look(_FIRST_LOOK, 0)
    for look in range(1, _CLOSER_LOOKS + 1):
        total = sum(wall.area for wall in walls)
        needy = [w for w in walls if w.doubt > total / 1000 or (w.doubt and w.area)]
        for wall in needy:
            work = _WORK // (len(needy) * len(wall.solid.sides))
            cost = max(wall.surface.cost // 4, wall.solid.shape.cost)
            wanted = 16 * _FIRST_LOOK if wall.area else _FIRST_LOOK * 32**look * (look < 3)
            if wanted:
                wall.look(max(min(wanted, work // cost), _FIRST_LOOK), look)
    return [wall for wall in walls if wall.area]


def on_walls(
    walls: Sequence[Wall], count: int, method: str, random: np.random.Generator
) -> tuple[Points, Points]:
    """`count` points, shared by area, and their outward normals."""
    shares = spreading.shares(count, [wall.area for wall in walls])
    drawn = [wall.draw(n, method, random) for wall, n in zip(walls, shares, strict=True) if n]
    points, normals = map(np.concatenate, zip(*drawn, strict=True))
    return points, normals
