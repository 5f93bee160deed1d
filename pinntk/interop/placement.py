"""Where a user's residual function holds, judged from the points that it is trained on.

The region is the domain, less what lies behind the `walls` that the conditions' points show. An
equation whose points fill it holds in all of it, and a condition whose points fill some faces or
walls holds on the whole of those. pinntk may then draw new points there, to judge a network and to
train it. Any other term is known only at its own points, or between them.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from pinntk.errors import InputError
from pinntk.geometry import sampling
from pinntk.geometry.box import Box
from pinntk.geometry.sampling import Points
from pinntk.interop.clouds import are_enough_for_a_wall, lie_on_a_surface, on_a_face
from pinntk.interop.layout import Layout
from pinntk.interop.walls import wall_through
from pinntk.operators.foreign import Foreign
from pinntk.operators.indices import order

_FRESH_POINTS = 256
_FEWER_ON_A_LINE = 4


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
    inner = [name for name, points in clouds.items() if not on_a_face(points, box).all()]
    equations = _equations({name: terms[name] for name in inner}, box)
    layout = Layout.of(clouds, equations, box)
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
        if len(points) == most or not are_enough_for_a_wall(points, box):
            return False
        return lie_on_a_surface(points, box) or bool(wall_through(points, np.vstack(leading), box))

    leading = [points for points in leading if not is_a_wall(points)]
    return [name for name in orders if any(np.array_equal(inner[name][1], x) for x in leading)]


def _is_defined(equation: Foreign, points: Any, unknowns: Mapping[str, float]) -> bool:
    values = np.full((len(points), equation.fields, len(equation.indices)), 0.7)
    try:
        found = equation.tangent(equation.keys(points), values, unknowns)
    except InputError:  # as where it holds data for its own points
        return False
    return bool(np.isfinite(found.residuals).all())
