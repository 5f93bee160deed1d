"""Where a user's residual function holds, judged from the points that it is trained on.

The region is the domain, less what lies behind the `walls` that the conditions' points show. An
equation whose points fill it holds in all of it, and a condition whose points fill some faces or
walls holds on the whole of those. pinntk may then draw new points there, to judge a network and to
train it. Any other term is known only at its own points, or between them.
"""

import contextlib
import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from pinntk.errors import InputError
from pinntk.geometry import sampling
from pinntk.geometry.box import Box, Face
from pinntk.geometry.region import Parts, Region
from pinntk.geometry.sampling import Points
from pinntk.interop.walls import Wall, wall_through
from pinntk.operators.foreign import Foreign
from pinntk.operators.indices import order
from pinntk.problem.shapes import ShapeTable
from pinntk.problem.space import Space

_FEWEST_POINTS = 8  # that can fill anything, or be a wall
_FRESH_POINTS = 256
_FEWER_ON_A_LINE = 4
_MOST_COMPARED = 2048  # points of a cloud
# The most by which a gap may exceed that of uniform random points: in volume, or else in width.
_BY_CHANCE = 2.5, 1.25
_FLAT = 0.2  # the ratio of their least spread to their largest, under which points lie on a surface
_LEAST_HOLE = 0.005  # of the region
_AVOIDED = 6  # points that would lie in a box by chance, from which none there show a hole
_WIDEST_GAP = 0.3  # of a side, along any one coordinate


@dataclasses.dataclass(frozen=True)
class Placed:
    """A term as the `table` of a study.

    `points` are those that it is trained on, if the table has others. `fresh` are some other points
    at which it holds, if any are known.
    """

    table: dict[str, Any]
    points: Points | None = None
    fresh: Points | None = None

    def with_points(self, count: int, box: Box) -> "Placed":
        """The term, with new points between its own up to `count`, if it holds only among those."""
        count //= _FEWER_ON_A_LINE if len(box.names) == 1 else 1
        if self.points is not None or self.fresh is None or len(self.table["points"]) >= count:
            return self
        own = self.table["points"]
        more = sampling.between(own, count - len(own), box)
        return dataclasses.replace(self, table=self.table | {"points": np.vstack([own, more])})


def placed(
    terms: Mapping[str, tuple[Foreign, Points]], box: Box, unknowns: Mapping[str, float]
) -> tuple[dict[str, Placed], dict[str, Any]]:
    """The place of each term, given its equation and its points, and the tables of the region."""
    clouds = {name: points for name, (_, points) in terms.items()}
    inner = [name for name, points in clouds.items() if not _on_a_face(points, box).all()]
    equations = _equations({name: terms[name] for name in inner}, box)
    layout = _Layout.of(clouds, equations, box)
    found = {}
    for name, (equation, points) in terms.items():
        found[name] = stated = Placed({"equation": equation, "points": points})
        on = layout.filled_edges(name) if layout and name not in equations else None
        if layout and (name in equations or on):
            fresh = layout.drawn(on, _FRESH_POINTS, np.random.default_rng(0))
            stated = Placed({"equation": equation, "on": on, "points": len(points)}, points, fresh)
        elif name in equations:
            stated = Placed(stated.table, None, sampling.between(points, _FRESH_POINTS, box))
        if stated.fresh is not None and _is_defined(equation, stated.fresh, unknowns):
            found[name] = stated
    return found, layout.tables if layout else {}


def snapped(points: Points, box: Box) -> Points:
    """The points, with those that float32 has left beside a face moved onto it."""
    slack = 2e-7 * np.maximum(np.abs(box.low), np.abs(box.high))
    slack = np.minimum(slack, 1e-3 * (box.high - box.low))
    for end in (box.low, box.high):
        points = np.where(np.abs(points - end) <= slack, end, points)
    return points


def _equations(inner: Mapping[str, tuple[Foreign, Points]], box: Box) -> list[str]:
    """The terms of the highest order, unless they lie on a wall, and all at the same points.

    Others may be observations, of which there are no more than the user has.
    """
    orders = {name: order(eq.indices) for name, (eq, x) in inner.items() if len(x) >= 3}
    leading = [inner[name][1] for name in orders if orders[name] == max(orders.values()) > 0]
    most = max(map(len, leading), default=0)

    def is_a_wall(points: Points) -> bool:
        if len(points) == most or not _are_enough_for_a_wall(points, box):
            return False
        return _lie_on_a_surface(points, box) or bool(wall_through(points, np.vstack(leading), box))

    leading = [points for points in leading if not is_a_wall(points)]
    return [name for name in orders if any(np.array_equal(inner[name][1], x) for x in leading)]


def _is_defined(equation: Foreign, points: Any, unknowns: Mapping[str, float]) -> bool:
    values = np.full((len(points), equation.fields, len(equation.indices)), 0.7)
    try:
        found = equation.tangent(equation.keys(points), values, unknowns)
    except InputError:  # as where it holds data for its own points
        return False
    return bool(np.isfinite(found.residuals).all())


class _Layout:
    """The `clouds` of points of all terms, in the region that is the `box` within its `walls`."""

    def __init__(self, clouds: Mapping[str, Points], box: Box, walls: list[Wall]) -> None:
        self._clouds, self._box = clouds, box
        named = {f"wall{number}": wall for number, wall in enumerate(walls, 1)}
        self.tables: dict[str, Any] = {}
        if named:
            outer = " & ".join(["domain", *(n for n, wall in named.items() if wall.is_outer)])
            holes = [name for name, wall in named.items() if not wall.is_outer]
            shapes = {name: ShapeTable(**wall.table) for name, wall in named.items()}
            self.tables = {"shapes": shapes, "region": " - ".join([f"({outer})", *holes])}
        self._space = Space(box.bounds, fields=(), parameters=box.parameters, **self.tables)
        # The test of each part of the edge, by its name in `on`.
        self._edges: dict[str, Any] = {name: wall.holds for name, wall in named.items()}
        for face in _faces(box):
            name = f"{box.names[face.axis]} = {box.position(face)!r}"
            self._edges[name] = lambda points, face=face: _on(face, points, box)

    @classmethod
    def of(cls, clouds: Mapping[str, Points], equations: list[str], box: Box) -> "_Layout | None":
        """The layout, if every wall is known and the points of the `equations` fill the region."""
        if not equations:
            return None
        suspects = [x[~_on_a_face(x, box)] for name, x in clouds.items() if name not in equations]
        suspects = [points for points in suspects if _are_enough_for_a_wall(points, box)]
        everything = np.concatenate(list(clouds.values()))
        walls = [wall_through(points, everything, box) for points in suspects]
        pairs = zip(suspects, walls, strict=True)
        if unexplained := [x for x, wall in pairs if wall is None and _lie_on_a_surface(x, box)]:
            walls.append(wall_through(np.concatenate(unexplained), everything, box))
            if walls[-1] is None:
                return None
        distinct = {repr(wall.table): wall for wall in walls if wall}
        with contextlib.suppress(InputError):  # if the walls leave no region
            layout = cls(clouds, box, list(distinct.values()))
            is_filled = all(layout.fills(clouds[name], None) for name in equations)
            if is_filled and not any(layout.is_avoided(points, equations) for points in suspects):
                return layout
        return None

    def drawn(self, on: list[str] | None, count: int, random: np.random.Generator) -> Points:
        """Random points on these parts of the edge, or inside."""
        return self._space.region.sample(self._parts(on), count, "random", random)[0]

    def fills(self, points: Points, on: list[str] | None) -> bool:
        try:
            return _fills(points, self._space.region, self._parts(on))
        except InputError:  # a face that the region does not reach
            return False

    def is_avoided(self, points: Points, equations: list[str]) -> bool:
        """Whether the equations' points keep out of the box around these, as of an electrode."""
        low, high = (f(points[:, self._box.space], axis=0) for f in (np.min, np.max))

        def is_within(cloud: Points) -> np.ndarray:
            return ((low < cloud[:, self._box.space]) & (cloud[:, self._box.space] < high)).all(1)

        own = np.concatenate([self._clouds[name] for name in equations])
        share = is_within(self.drawn(None, _MOST_COMPARED, np.random.default_rng(0))).mean()
        return bool(share * len(own) > _AVOIDED and not is_within(own).any())

    def filled_edges(self, name: str) -> list[str] | None:
        """The faces and walls that a term's points fill, if those have all of its points.

        One does not count if another term has only a part of it, since the two may share it out.
        """
        on = {
            term: {edge: holds(points) for edge, holds in self._edges.items()}
            for term, points in self._clouds.items()
        }
        counts = {term: np.sum(list(masks.values()), axis=0) for term, masks in on.items()}
        conditions = [term for term in on if counts[term].all()]
        if len(self._box.names) == 1 or name not in conditions:
            return None
        filled = []
        for edge in self._edges:
            # A corner is no part of either edge, and a single point only pins a level.
            sharing = [t for t in conditions if (on[t][edge] & (counts[t] == 1)).sum() > 1]
            if name in sharing and all(
                self.fills(self._clouds[t][on[t][edge]], [edge]) for t in sharing
            ):
                filled.append(edge)
        return filled if np.any([on[name][edge] for edge in filled], axis=0).all() else None

    def _parts(self, on: list[str] | None) -> Parts:
        return on and self._space.region.parts(on, self._space.scope)


def _faces(box: Box) -> list[Face]:
    axes = [axis for axis, name in enumerate(box.names) if name not in box.parameters]
    return [Face(axis, high) for axis in axes for high in (False, True)]


def _on(face: Face, points: Points, box: Box) -> np.ndarray:
    return points[:, face.axis] == box.position(face)


def _on_a_face(points: Points, box: Box) -> np.ndarray:
    return np.any([_on(face, points, box) for face in _faces(box)], axis=0)


def _are_enough_for_a_wall(points: Points, box: Box) -> bool:
    fewest = max(_FEWEST_POINTS, 2 * len(box.space))
    return len(box.space) > 1 and len(np.unique(points[:, box.space], axis=0)) >= fewest


def _lie_on_a_surface(points: Points, box: Box) -> bool:
    """Whether each point's nearest neighbours lie flat in space. Scattered data do not."""
    unit = np.unique(points[:, box.space], axis=0) / (box.high - box.low)[box.space]
    near = KDTree(unit).query(unit[:_FRESH_POINTS], min(2 * len(box.space) + 1, len(unit)))[1]
    groups = unit[near] - unit[near].mean(axis=1, keepdims=True)
    spreads = np.linalg.svd(groups, compute_uv=False)
    return bool(np.median(spreads[:, -1] / spreads[:, 0]) < _FLAT)


def _fills(points: Points, region: Region, parts: Parts) -> bool:
    """Whether points leave no larger gaps than random ones do, inside or on these `parts`."""
    box, random = region.box, np.random.default_rng(0)

    def drawn(count: int) -> Points:
        return (region.sample(parts, count, "random", random)[0] - box.low) / (box.high - box.low)

    unit = np.unique((points - box.low) / (box.high - box.low), axis=0)
    if len(unit) < _FEWEST_POINTS:
        return False
    unit = random.permutation(unit)[:_MOST_COMPARED]
    probes = drawn(2 * _MOST_COMPARED // len(box.names))
    marks = np.sort(np.vstack([probes.min(axis=0), unit, probes.max(axis=0)]), axis=0)
    if np.diff(marks, axis=0).max() > _WIDEST_GAP:
        return False
    # Only in a box are the points as dense at every value of a coordinate.
    for line, probed in zip(marks.T, probes.T, strict=True) if not region.axes else ():
        pairs = zip(*sampling.holes(line), strict=True)
        if any(np.mean((start < probed) & (probed < end)) > _LEAST_HOLE for start, end in pairs):
            return False
    # A ball leaves only small gaps in the corners of a box, so it is looked for by itself.
    radii = [np.linalg.norm(each[:, box.space] - 0.5, axis=1) for each in (unit, probes)]
    if len(box.space) > 1 and radii[0].max() <= 0.5 + 1e-6 < radii[1].max() - 0.1:
        return False

    def widest_gap(cloud: Points) -> float:
        return float(KDTree(cloud).query(probes)[0].max())

    by_chance = np.median([widest_gap(drawn(len(unit))) for _ in range(5)])
    factor = max(_BY_CHANCE[0] ** (1 / (len(box.names) - bool(parts))), _BY_CHANCE[1])
    return bool(widest_gap(unit) <= factor * by_chance)
