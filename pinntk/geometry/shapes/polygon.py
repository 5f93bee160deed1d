"""Polygons in two coordinates."""

import re
from collections.abc import Sequence

import numpy as np
import shapely

from pinntk.errors import InputError
from pinntk.geometry.shapes.base import Mask, Points
from pinntk.geometry.shapes.facets import Faceted


class Polygon(Faceted):
    """A polygon, whose vertices may run either way round. The last may repeat the first."""

    cost = 2

    def __init__(self, axes: Sequence[int], vertices: Points, dimension: int) -> None:
        if len(np.unique(vertices, axis=0)) < 3:
            raise InputError("a polygon needs at least three different vertices")
        if np.linalg.matrix_rank(vertices - vertices[0]) < 2:
            raise InputError("its vertices lie on one line, so it has no area")
        self._polygon = shapely.Polygon(vertices)
        if not self._polygon.is_valid:
            place = re.findall(r"\[(\S+) (\S+)\]", shapely.is_valid_reason(self._polygon))
            raise InputError(
                "the polygon crosses or touches itself"
                + "".join(f" at ({float(x):.6g}, {float(y):.6g})" for x, y in place)
                + "; list its vertices in order along the outline, and subtract a hole as a shape"
            )
        shapely.prepare(self._polygon)
        corners = np.stack([vertices, np.roll(vertices, -1, axis=0)], axis=1)
        super().__init__(axes, corners, np.diff(corners, axis=1)[:, 0, ::-1] * [1, -1], dimension)

    def contains(self, points: Points) -> Mask:
        return shapely.intersects_xy(self._polygon, points[:, self.axes])

    def _projections(self, points: Points, reach: float) -> tuple[np.ndarray, np.ndarray, Points]:
        edges, places = shapely.linestrings(self.corners), shapely.points(points)
        owners, near = shapely.STRtree(edges).query(places, "dwithin", reach)
        lines = shapely.shortest_line(edges[near], places[owners])
        return owners, near, shapely.get_coordinates(lines)[::2]
