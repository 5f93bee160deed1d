"""A region's outline in a plane, for pictures."""

from typing import NamedTuple

import contourpy
import numpy as np
import shapely

from pinntk.geometry.carved import Carved
from pinntk.geometry.shapes.base import Points

_CELLS = 400


class Outline(NamedTuple):
    """The boundary of a region's plane section, as closed loops along two `axes`.

    The plane passes `through` a point. Each loop has the region on its left, and is followed by a
    row of NaN. In one coordinate, `loops` holds the ends of the intervals.
    """

    loops: Points
    axes: list[int]
    through: np.ndarray


def outline(region: Carved) -> Outline:
    """Trace the outline of `region` on a grid, in the two coordinates that show it best."""
    box = region.box
    inner = region.test_points()
    order = sorted(range(len(box.names)), key=lambda a: (a not in region.axes, a not in box.space))
    axes = sorted(order[:2])
    low, high = region.bounds
    if len(axes) == 1:
        ends = region.sample(["boundary"], None, None, np.random.default_rng(0))[0]
        return Outline(ends, axes, inner[0])
    lines = [np.linspace(low[a], high[a], _CELLS + 1) for a in axes]
    lines = [np.concatenate([[2 * x[0] - x[1]], x, [2 * x[-1] - x[-2]]]) for x in lines]
    nearest = np.abs((inner - (low + high) / 2) / (high - low))[:, order[2:]].sum(axis=1).argmin()

    def at(places: np.ndarray) -> np.ndarray:
        points = np.tile(through, (len(places), 1))
        points[:, axes] = np.column_stack([x[i] for x, i in zip(lines, places.T, strict=True)])
        return points

    for through in ((low + high) / 2, inner[nearest]):  # noqa: B007
        nodes = at(np.indices((_CELLS + 3,) * 2).reshape(2, -1).T)
        mask = region.contains(nodes)
        if mask.any():
            break
    loops = [np.empty((0, 2))]
    for loop in contourpy.contour_generator(z=mask.reshape(_CELLS + 3, -1).T * 1.0).lines(0.5):
        # Each vertex lies between a node inside and one outside, and is moved onto the boundary.
        a, b = (at(end(np.asarray(loop).round(3)).astype(int)) for end in (np.floor, np.ceil))
        first = region.contains(a)
        for _ in range(8):
            middle = (a + b) / 2
            same = (region.contains(middle) == first)[:, None]
            a, b = np.where(same, middle, a), np.where(same, b, middle)
        sides = (high - low)[axes]
        fewer = shapely.simplify(shapely.LineString((a + b)[:, axes] / 2 / sides), 2e-4)
        loops += [shapely.get_coordinates(fewer) * sides, np.full((1, 2), np.nan)]
    return Outline(np.concatenate(loops), axes, through)
