"""Where a user's residual function holds, judged from the points that it is trained on.

An equation whose points fill the domain holds in all of it, and a condition whose points fill some
faces holds on the whole of those. pinntk may then draw new points there, to judge a network and to
train it. Any other term is known only at its own points, or between them.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from pinntk.errors import InputError
from pinntk.geometry import sampling
from pinntk.geometry.box import Box, Face
from pinntk.geometry.sampling import Points
from pinntk.operators.foreign import Foreign
from pinntk.operators.indices import order

_FEWEST_POINTS = 8  # that can fill anything, or be a wall
_FRESH_POINTS = 256
_MOST_COMPARED = 4096  # points of a cloud
_BY_CHANCE = 1.5  # the most by which a gap may exceed that of uniform random points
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
        if self.points is not None or self.fresh is None or len(self.table["points"]) >= count:
            return self
        own = self.table["points"]
        more = sampling.between(own, count - len(own), box)
        return dataclasses.replace(self, table=self.table | {"points": np.vstack([own, more])})


def placed(
    terms: Mapping[str, tuple[Foreign, Points]], box: Box, unknowns: Mapping[str, float]
) -> dict[str, Placed]:
    """The place of each term, given its equation and its points."""
    found = {name: Placed({"equation": eq, "points": x}) for name, (eq, x) in terms.items()}
    clouds = {name: points for name, (_, points) in terms.items()}
    inner = [name for name, points in clouds.items() if not _on_any_face(points, box).all()]
    equations = _equations({name: terms[name] for name in inner})
    is_whole = bool(equations) and all(_fills(clouds[name], box) for name in equations)
    is_whole &= not any(_may_be_a_wall(clouds[name], box) for name in inner)
    random = np.random.default_rng(0)

    for name, (equation, points) in terms.items():
        faces = None if name in inner else _filled_faces(name, clouds, box)
        if is_whole and (name in equations or faces):
            fresh = sampling.sample(box, faces, _FRESH_POINTS, "random", random)[0]
            on = [f"{box.names[f.axis]} = {box.position(f)!r}" for f in faces] if faces else None
            stated = Placed({"equation": equation, "on": on, "points": len(points)}, points, fresh)
        elif name in equations:
            stated = Placed(found[name].table, None, sampling.between(points, _FRESH_POINTS, box))
        else:
            continue
        if _is_defined(equation, stated.fresh, unknowns):
            found[name] = stated
    return found


def snapped(points: Points, box: Box) -> Points:
    """The points, with those that float32 has left beside a face moved onto it."""
    slack = 2e-7 * np.maximum(np.abs(box.low), np.abs(box.high))
    slack = np.minimum(slack, 1e-3 * (box.high - box.low))
    for end in (box.low, box.high):
        points = np.where(np.abs(points - end) <= slack, end, points)
    return points


def _equations(inner: Mapping[str, tuple[Foreign, Points]]) -> list[str]:
    """The terms of the highest order, and those that take a derivative at the same points.

    Others may be observations, of which there are no more than the user has.
    """
    orders = {name: order(eq.indices) for name, (eq, x) in inner.items() if len(x) >= 3}
    leading = [inner[name][1] for name in orders if orders[name] == max(orders.values())]
    return [
        name
        for name in orders
        if orders[name] and any(np.array_equal(inner[name][1], points) for points in leading)
    ]


def _is_defined(equation: Foreign, points: Any, unknowns: Mapping[str, float]) -> bool:
    values = np.full((len(points), equation.fields, len(equation.indices)), 0.7)
    try:
        found = equation.tangent(equation.keys(points), values, unknowns)
    except InputError:  # as where it holds data for its own points
        return False
    return bool(np.isfinite(found.residuals).all())


def _faces(box: Box) -> list[Face]:
    axes = [axis for axis, name in enumerate(box.names) if name not in box.parameters]
    return [Face(axis, high) for axis in axes for high in (False, True)]


def _on(face: Face, points: Points, box: Box) -> np.ndarray:
    return points[:, face.axis] == box.position(face)


def _on_any_face(points: Points, box: Box) -> np.ndarray:
    return np.any([_on(face, points, box) for face in _faces(box)], axis=0)


def _filled_faces(name: str, clouds: Mapping[str, Points], box: Box) -> list[Face]:
    """The faces that a term's points fill, or none unless those have all of its points.

    A face does not count if another term has only a part of it, since the two may share it out.
    """
    if len(box.names) == 1:
        return []
    conditions = [points for points in clouds.values() if _on_any_face(points, box).all()]
    faces, points = [], clouds[name]
    for face in _faces(box):
        parts = [x[_on(face, x, box)] for x in conditions]
        others = [other for other in _faces(box) if other != face]
        # The ends of a neighbouring face are no part of this one, and one point is only a pin.
        parts = [x for x in parts if (~np.any([_on(f, x, box) for f in others], axis=0)).sum() > 1]
        own = points[_on(face, points, box)]
        if all(_fills(part, box, face.axis) for part in [own, *parts]):
            faces.append(face)
    is_covered = np.any([_on(face, points, box) for face in faces], axis=0).all()
    return faces if is_covered else []


def _may_be_a_wall(points: Points, box: Box) -> bool:
    """Whether points inside the box may lie on the wall of a hole, too small to show as a gap."""
    in_space = np.unique(points[~_on_any_face(points, box)][:, box.space], axis=0)
    if len(box.space) < 2 or len(in_space) < _FEWEST_POINTS:
        return False
    low, high = box.low[box.space], box.high[box.space]
    return not _fills(in_space, Box(tuple(box.names[axis] for axis in box.space), low, high))


def _fills(points: Points, box: Box, fixed: int | None = None) -> bool:
    """Whether points leave no larger gaps than random ones do, in the box or across one face."""
    axes = [axis for axis in range(len(box.names)) if axis != fixed]
    unit = np.unique(((points - box.low) / (box.high - box.low))[:, axes], axis=0)
    if len(unit) < _FEWEST_POINTS:
        return False
    random = np.random.default_rng(0)
    unit = random.permutation(unit)[:_MOST_COMPARED]
    marks = np.sort(np.vstack([np.zeros(len(axes)), unit, np.ones(len(axes))]), axis=0)
    if np.diff(marks, axis=0).max() > _WIDEST_GAP:
        return False
    # A ball leaves only small gaps in the corners, so it is looked for by itself.
    space = [axes.index(axis) for axis in box.space if axis != fixed]
    if len(space) > 1 and np.linalg.norm(unit[:, space] - 0.5, axis=1).max() <= 0.5 + 1e-6:
        return False
    probes = random.random((_MOST_COMPARED // len(axes), len(axes)))

    def widest_gap(cloud: Points) -> float:
        return float(KDTree(cloud).query(probes)[0].max())

    by_chance = np.median([widest_gap(random.random(unit.shape)) for _ in range(5)])
    return bool(widest_gap(unit) <= _BY_CHANCE * by_chance)
