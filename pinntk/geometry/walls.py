"""Walls, which are the parts of shapes' surfaces that bound a region, and points on them.

A point of a surface is on a wall if the region lies on exactly one side of it. That also says which
way is out, so no shape needs to know how it was combined with others.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pinntk.errors import InputError
from pinntk.geometry import candidates
from pinntk.geometry.shapes.base import Points, Shape, Surface, overlap, unit_length
from pinntk.geometry.shapes.plane import Plane
from pinntk.geometry.solid import Solid
from pinntk.operators.interpolation import ROUNDING

_FIRST_CANDIDATES = 2**12  # for the first measurement of a wall
_REFINEMENTS = 4
_WORK = 2**22  # coordinates in one refinement of all the walls that need it
_ENOUGH = 256  # hits, for an area that is good to about a per cent
_POOL = 16  # candidates for each point, where they come in no good order


class _Hits(NamedTuple):
    """The candidates that fell on a wall."""

    points: Points
    normals: Points
    unit: np.ndarray  # the point of the unit cube that each came from
    area: float  # the area that all the candidates, hits or not, stand for


@dataclasses.dataclass(eq=False)
class Wall:
    """The part of `surface` that bounds its `owner` and the solid, but no `earlier` shape.

    With a `shift`, it holds only the points that this vector takes into the solid again. With
    `separates`, it holds only those whose two sides pass that test. Its `area` is estimated by
    `measure`, from the share of quasi-random candidates that fall on it.
    """

    solid: Solid
    surface: Surface
    owner: Shape
    earlier: Sequence[Shape] = ()
    shift: np.ndarray | None = None
    separates: Callable[[Points, Points], np.ndarray] | None = None
    area: float = 0.0
    rate: float = 0.0  # hits for each candidate
    uncertainty: float = 0.0  # the area that one candidate stood for, if there were few hits

    def __post_init__(self) -> None:
        solid, surface, ball = self.solid, self.surface, self.solid.ball
        self._bounds = overlap(solid.shape.bounds, self.owner.bounds)
        margins = [[-4], [4]]
        self._around = self._bounds + margins * solid.gaps
        extent = overlap(self._around, surface.bounds)
        self.possible = bool((extent[0] <= extent[1]).all())
        if isinstance(surface, Plane):
            (axis,) = surface.axes
            self.possible &= self._around[0, axis] <= surface.position <= self._around[1, axis]
            if ball and axis in ball.axes and len(ball.axes) > 1:
                ball = ball.section(axis, surface.position)
                self.possible &= ball is not None
        others = [axis for axis in range(len(solid.sides)) if axis not in surface.axes]
        self._fill, self._length, columns = candidates.envelope(self._bounds, others, ball)
        # The part of the unit cube that candidates come from. It closes in on a wall that is short.
        self._window = np.repeat([[0.0], [1.0]], max(surface.parameters + columns, 1), axis=1)
        touching = (overlap(extent, shape.bounds + margins * solid.gaps) for shape in self.earlier)
        self.earlier = [
            s for s, b in zip(self.earlier, touching, strict=True) if (b[0] <= b[1]).all()
        ]

    def measure(self, count: int, seed: int) -> None:
        """Estimate the area from about `count` candidates, and narrow the window if few hit."""
        rows = candidates.unit_rows(
            self._window.shape[1], count, "sobol", np.random.default_rng(seed)
        )
        tried, found = 0, []
        while tried < count:
            unit = next(rows)
            found.append(self._hits(unit))
            tried += len(unit)
        unit = np.concatenate([hits.unit for hits in found])
        area_of_each = found[0].area / tried
        if len(unit) or not self.area:
            self.area = len(unit) * area_of_each
            self.rate = len(unit) / tried
        self.uncertainty = area_of_each if len(unit) < _ENOUGH else 0.0
        if 0 < len(unit) < _ENOUGH:
            sides = np.ptp(self._window, axis=0)
            low, high = unit.min(0), unit.max(0)
            margin = 4 * sides * tried ** (-1 / len(sides)) + 8 * (high - low) / len(unit)
            if len(unit) < 8 and len(sides) > 1:
                margin += sides / 8
            self._window = overlap(self._window, np.array([low - margin, high + margin]))
            self.rate = min(self.rate * np.prod(sides / np.ptp(self._window, axis=0)), 1)

    def draw(self, count: int, method: str, random: np.random.Generator) -> tuple[Points, Points]:
        """Draw points on the wall, with their outward normals. Only a curve can have a grid."""
        columns = self._window.shape[1]
        ordered = self.surface.ordered
        if method == "grid" and ordered:
            many = count * min(round(64 / self.rate), max(2**20 // count, 2))
            line = (np.arange(many)[:, None] + 0.5) / many
            points, normals, *_ = self._hits(np.tile(line, columns))
            if len(points) >= count:
                kept = ((np.arange(count) + 0.5) * len(points) / count).astype(int)
                return points[kept], normals[kept]
        wanted = count if ordered or method == "random" else min(_POOL * count, count + 2**14)
        rows = candidates.unit_rows(columns, 1.1 * wanted / self.rate, method, random)
        left = 4 * _WORK // self.surface.cost + 64 * count  # candidates that may still be tried
        found, have = [], 0
        while have < wanted and left > 0:
            unit = next(rows)
            hits = self._hits(unit)
            found.append((hits.points, hits.normals))
            left -= len(unit)
            have += len(hits.points)
        if have < count:
            raise InputError(
                f"this part of the boundary is so small a share of its shape that only {have:,} of "
                f"{count:,} points were found on it; ask for fewer, or give your own"
            )
        points, normals = map(np.concatenate, zip(*found, strict=True))
        if wanted == count:
            return points[:count], normals[:count]
        kept = candidates.stratified(points / self.solid.sides, np.ones(len(points)), count)
        return points[kept], normals[kept]

    def near(self, points: Points) -> tuple[np.ndarray, Points, Points]:
        """The points a rounding error from the wall: their numbers, projections and normals."""
        solid, axes = self.solid, self.surface.axes
        slack = ROUNDING * solid.sides
        low, high = overlap(self._bounds, self.surface.bounds)
        some = np.flatnonzero(((points >= low - slack) & (points <= high + slack)).all(axis=1))
        projections = points[some]
        normals = np.zeros((len(some), len(slack)))
        own = self.surface.nearest(projections[:, axes], float(np.linalg.norm(slack[axes])))
        projections[:, axes], normals[:, axes] = own
        close = (np.abs(projections - points[some]) <= slack).all(axis=1)
        some, projections, normals = some[close], projections[close], normals[close]
        plain = np.isfinite(normals).all(axis=1)  # not at a corner
        on = solid.reaches(projections)
        signs = solid.leaving_nearby(solid.shape, projections[plain], normals[plain])
        on[plain] = (
            signs * solid.leaving_nearby(self.owner, projections[plain], normals[plain]) != 0
        )
        normals[plain] *= signs[:, None]
        return some[on], projections[on], normals[on]

    def _hits(self, unit: np.ndarray) -> _Hits:
        solid, surface = self.solid, self.surface
        low, high = self._window
        unit = low + unit * (high - low)
        drawn = surface.draw(unit, self._around)
        unit = unit[drawn.rows]
        points = self._fill(unit[:, surface.parameters :])
        normals = np.zeros_like(points)
        points[:, surface.axes], normals[:, surface.axes] = drawn.points, drawn.normals
        signs = solid.leaving(solid.shape, points, normals)
        kept = np.flatnonzero(signs)
        kept = kept[solid.leaving(self.owner, points[kept], normals[kept]) != 0]
        for shape in self.earlier:
            kept = kept[solid.leaving(shape, points[kept], normals[kept]) == 0]
        space = [axis for axis in surface.axes if axis not in solid.outside_space]
        if 0 < len(space) < len(surface.axes):  # drop a shape's ends in time or in a parameter
            kept = kept[np.linalg.norm(normals[kept][:, space], axis=1) > 1e-8]
        if self.shift is not None:
            inward = signs[kept, None] * solid.steps(normals[kept])
            kept = kept[solid.shape.contains(points[kept] + self.shift + inward)]
        if self.separates is not None:
            steps = solid.steps(normals[kept])
            kept = kept[self.separates(points[kept] - steps, points[kept] + steps)]
        area = drawn.area * self._length * float(np.prod(high - low))
        points = np.clip(points[kept], *solid.box)
        return _Hits(points, normals[kept] * signs[kept, None] + 0.0, unit[kept], area)


def measured(walls: Sequence[Wall]) -> list[Wall]:
    """Measure `walls`, refining each while its error could matter, and keep those with an area."""
    walls = [wall for wall in walls if wall.possible]
    for wall in walls:
        wall.measure(_FIRST_CANDIDATES, 0)
    for refinement in range(1, _REFINEMENTS + 1):
        total = sum(wall.area for wall in walls)
        unsure = [w for w in walls if w.uncertainty > total / 1000 or (w.uncertainty and w.area)]
        for wall in unsure:
            if not wall.area and refinement >= 3:
                continue  # it was never hit, and is taken to be absent
            work = _WORK // (len(unsure) * len(wall.solid.sides))
            cost = max(wall.surface.cost // 4, wall.solid.shape.cost)
            wanted = _FIRST_CANDIDATES * (16 if wall.area else 32**refinement)
            wall.measure(max(min(wanted, work // cost), _FIRST_CANDIDATES), refinement)
    return [wall for wall in walls if wall.area]


def on_walls(
    walls: Sequence[Wall], count: int, method: str, random: np.random.Generator
) -> tuple[Points, Points]:
    """Draw `count` points on `walls` in proportion to their areas, with their outward normals."""
    shares = candidates.shares(count, [wall.area for wall in walls])
    drawn = [wall.draw(n, method, random) for wall, n in zip(walls, shares, strict=True) if n]
    points, normals = map(np.concatenate, zip(*drawn, strict=True))
    return points, normals


def end_points(walls: Sequence[Wall], random: np.random.Generator) -> tuple[Points, Points]:
    """The points that `walls` are in one coordinate, and their normals."""
    gaps = walls[0].solid.gaps
    drawn = [wall.draw(256, "random", random) for wall in walls]
    points, normals = map(np.concatenate, zip(*drawn, strict=True))
    first = np.unique(np.round(points / gaps), return_index=True)[1]
    first = first[np.append(True, np.diff(points[first, 0]) > gaps)]
    return points[first], normals[first]


def spatial_normals(normals: Points, space: Sequence[int]) -> Points:
    """The unit normals within `space`, of a wall that may move with the time or a parameter."""
    spatial = unit_length(normals * np.isin(np.arange(normals.shape[1]), space))
    return np.where(np.isnan(spatial), normals, spatial)
