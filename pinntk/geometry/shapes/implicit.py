"""Shapes that are given by a condition on the coordinates, such as x^4 + y^4 < 1.

The boundary lies where some comparison in the condition changes. Lines that are spread evenly along
each axis cross such a surface at |n₁| + |n₂| + … times their own density, for a normal n. So their
crossings, thinned by that factor, are uniform by area, in any dimension.
"""

from collections.abc import Sequence

import numpy as np
import sympy
from scipy.stats import qmc

from pinntk.errors import InputError
from pinntk.geometry.shapes.base import (
    Bounds,
    Mask,
    Points,
    Shape,
    Surface,
    SurfaceSample,
    bounds_along,
    overlap,
    unit_length,
)
from pinntk.operators.calculus import differentiate
from pinntk.operators.expressions import Step, evaluate

_ALONG = 96  # samples on a line
_LINES_AT_ONCE = 4096


class Implicit(Shape):
    """The points of the box `domain` that meet a `condition`."""

    cost = 2

    def __init__(
        self, condition: sympy.Expr, coordinates: Sequence[sympy.Symbol], domain: Bounds
    ) -> None:
        self.condition, self.coordinates = condition, coordinates
        self.axes = [axis for axis, x in enumerate(coordinates) if condition.has(x)]
        self.bounds = bounds_along([], np.empty((2, 0)), len(coordinates))
        if not self.axes or condition.free_symbols - set(coordinates):
            raise InputError("it must depend on the coordinates, and on no field or unknown")
        values = _values(condition, coordinates, _seeds(domain))
        if not condition.has(Step) or not np.isin(values[np.isfinite(values)], (0, 1)).all():
            raise InputError('expected a condition, such as "x^2 + y^2 < 1"')
        levels = (step.args[0] for step in sorted(condition.atoms(Step), key=str))
        self._levels = [_ZeroSet(f, coordinates, domain) for f in levels if f.free_symbols]

    @property
    def surfaces(self) -> Sequence[Surface]:
        return self._levels

    def contains(self, points: Points) -> Mask:
        return _values(self.condition, self.coordinates, points) > 0.5


class _ZeroSet(Surface):
    """The surface on which the formula `level` is zero."""

    cost = 64
    ordered = False

    def __init__(
        self, level: sympy.Expr, coordinates: Sequence[sympy.Symbol], domain: Bounds
    ) -> None:
        self.axes = [axis for axis, x in enumerate(coordinates) if level.has(x)]
        self._level = level
        self._own = [coordinates[axis] for axis in self.axes]
        self._slopes = [differentiate(level, {x: sympy.S.One}) for x in self._own]
        self.parameters = len(self.axes) + 2
        own = domain[:, self.axes]
        # Newton's method finds a surface that is too small for any line to meet.
        found = self._projected(_seeds(own), 60)
        found = found[(np.abs(found - own.mean(axis=0)) <= np.ptp(own, axis=0)).all(axis=1)]
        if len(found) >= 64:
            margin = np.ptp(found, axis=0) / 2 + 1e-7 * np.ptp(own, axis=0)
            own = np.array([found.min(axis=0) - margin, found.max(axis=0) + margin])
        self.bounds = bounds_along(self.axes, own, len(coordinates))

    def _at(self, points: Points) -> np.ndarray:
        return _values(self._level, self._own, points)

    def _gradients(self, points: Points) -> Points:
        return np.column_stack([_values(slope, self._own, points) for slope in self._slopes])

    @np.errstate(all="ignore")
    def _projected(self, points: Points, steps: int) -> Points:
        """Project `points` onto the surface by Newton's method, or give NaN if it diverges."""
        for count in range(steps):
            slopes, values = self._gradients(points), self._at(points)[:, None]
            move = np.where(values == 0, 0, values * slopes / (slopes**2).sum(1, keepdims=True))
            points = points - move
            if not count:
                first = np.abs(move).max(axis=1) + np.abs(points).max(axis=1)
        return np.where((np.abs(move).max(axis=1) <= 1e-10 * first)[:, None], points, np.nan)

    def nearest(self, points: Points, reach: float) -> tuple[Points, Points]:
        found = self._projected(points, 8)
        return found, unit_length(self._gradients(found))

    def draw(self, unit: np.ndarray, within: Bounds) -> SurfaceSample:
        low, high = overlap(within, self.bounds)[:, self.axes]
        if (high <= low).any():
            return SurfaceSample(
                np.empty((0, len(low))), np.empty((0, len(low))), np.arange(0), 0.0
            )
        sections = np.cumsum(np.prod(high - low) / (high - low))
        along = np.eye(len(low), dtype=bool)[np.searchsorted(sections, unit[:, 0] * sections[-1])]
        starts = np.where(along, low, low + unit[:, 2 : self.parameters] * (high - low))
        spans = along * (high - low)
        found = []
        for first in range(0, len(unit), _LINES_AT_ONCE):
            some = slice(first, first + _LINES_AT_ONCE)
            lines, points = self._crossings(starts[some], spans[some])
            found.append((first + lines, points))
        rows, points = map(np.concatenate, zip(*found, strict=True))
        normals = unit_length(self._gradients(points))
        kept = unit[rows, 1] * np.abs(normals).sum(axis=1) <= 1
        return SurfaceSample(points[kept], normals[kept], rows[kept], float(sections[-1]))

    def _crossings(self, starts: Points, spans: Points) -> tuple[np.ndarray, Points]:
        """Where the segments `starts` + [0, 1] · `spans` cross the surface: (segment, point)."""

        def at(lines: np.ndarray, shares: np.ndarray) -> np.ndarray:
            return self._at(starts[lines] + shares[..., None] * spans[lines])

        shares = np.linspace(0, 1, _ALONG)
        values = at(np.arange(len(starts))[:, None], shares[None])
        above = values > 0
        sizes = np.pad(np.abs(values), ((0, 0), (1, 1)), constant_values=np.inf)
        changes = np.diff(above, axis=1)
        lines, cells = np.nonzero(changes)
        brackets = [(lines, shares[cells], shares[cells + 1])]

        # A thin part lies between two samples, where the function comes nearest to zero.
        calm = ~np.pad(changes, ((0, 0), (1, 1)))
        dips = (sizes[:, 1:-1] < sizes[:, :-2]) & (sizes[:, 1:-1] <= sizes[:, 2:])
        lines, cells = np.nonzero(dips & calm[:, 1:] & calm[:, :-1])
        ends = shares[np.maximum(cells - 1, 0)], shares[np.minimum(cells + 1, _ALONG - 1)]
        low, high = ends
        sign = np.where(above[lines, cells], 1, -1)
        for _ in range(26):
            left, right = low + 0.49 * (high - low), high - 0.49 * (high - low)
            falls = sign * at(lines, left) > sign * at(lines, right)
            low, high = np.where(falls, left, low), np.where(falls, high, right)
        through = (at(lines, low) > 0) != above[lines, cells]
        brackets += [(lines[through], end[through], low[through]) for end in ends]

        lines, low, high = map(np.concatenate, zip(*brackets, strict=True))
        first = at(lines, low) > 0
        change = np.abs(at(lines, high) - at(lines, low))
        for _ in range(50):
            middle = (low + high) / 2
            same = (at(lines, middle) > 0) == first
            low, high = np.where(same, middle, low), np.where(same, high, middle)
        # Across a pole or a jump the function changes sign, and is not zero.
        smooth = np.abs(at(lines, high) - at(lines, low)) < 1e-3 * change
        return lines[smooth], (starts[lines] + low[:, None] * spans[lines])[smooth]


def _seeds(bounds: Bounds) -> Points:
    return qmc.scale(qmc.Sobol(bounds.shape[1], rng=0).random(1024), *bounds)


@np.errstate(all="ignore")  # a formula need not be defined all over the box
def _values(formula: sympy.Expr, symbols: Sequence[sympy.Symbol], points: Points) -> np.ndarray:
    values = evaluate(formula, dict(zip(symbols, np.moveaxis(points, -1, 0), strict=True)))
    return np.broadcast_to(values, points.shape[:-1])
