"""The cells within which a solution is smooth, for the bases of a second solver.

Their walls are the joints between networks, and the places where a coefficient steps. Each cell
has basis functions of its own. Where no joint is, further rows keep the fields as continuous as
one smooth network is.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import sympy
from jaxtyping import Float, Int
from scipy.spatial import KDTree

from pinntk.error.basis import Basis, side_by_side
from pinntk.geometry.joints import crossings
from pinntk.geometry.pieces import wall_round_off
from pinntk.geometry.shapes.base import Points
from pinntk.operators import indices as multi
from pinntk.operators.expressions import evaluate, symbols_of
from pinntk.operators.functionals import Atoms, Functionals, concatenate, differences
from pinntk.operators.jumps import steps_of_the_place
from pinntk.problem.parts import spread_points
from pinntk.problem.problem import Problem
from pinntk.util.precision import float_type
from pinntk.util.sampling import sample

_MOST_CELLS = 12
_ROWS_IN_A_CELL = 16  # the fewest that determine its polynomials
_WALL_POINTS = 320
_CLEAR = 16  # round-offs between a wall and the point on either side of it


@dataclasses.dataclass(frozen=True)
class Cells:
    """The cells into which the networks' parts and some `steps` cut the region of a `problem`."""

    problem: Problem
    steps: tuple[sympy.Expr, ...]

    @classmethod
    def of(cls, problem: Problem) -> "Cells | None":
        """The cells of a problem, or None if it has one, or if splines can follow its steps."""
        if problem.is_pointwise:
            return None
        scope, formulas = problem.scope, []
        for one in problem.statements.values():
            if not (one.parts or one.is_total or callable(one.residuals)):
                formulas += [*one.residuals, *(summed.summand for summed in one.sums.values())]
        cells = cls(problem, tuple(steps_of_the_place(formulas, scope)))
        cells = cells if len(cells) <= _MOST_CELLS and cells._have_rows else cls(problem, ())
        return cells if len(cells) > 1 else None

    def __len__(self) -> int:
        return len(self._known[0])

    def __call__(self, points: Points) -> Int[np.ndarray, " points"]:
        """The cell of each point. One in a sliver goes to the nearest cell of its networks."""
        (labels, cells), own = self._known, self._labels(points)
        matches = (own[:, None] == labels).all(axis=2)
        found, sides = matches.argmax(axis=1), np.ptp(self.problem.region.bounds, axis=0)
        if (lost := ~matches.any(axis=1)).any():
            known, stray = (
                np.hstack([x / sides, 10 * parts[:, -len(self.problem.fields) :]])
                for x, parts in ((self._samples, labels[cells]), (points[lost], own[lost]))
            )
            found[lost] = cells[KDTree(known).query(stray)[1]]
        return found

    def basis(self, on_cell: Callable[[Float[np.ndarray, "dim 2"], float], Basis]) -> Basis:
        """A basis for each cell, which is made `on_cell` from its bounds and its share of space."""
        shares = np.bincount(self(self.problem.test_points()), minlength=len(self))
        bases = [on_cell(self._bounds[k], shares[k] / shares.sum()) for k in range(len(self))]

        def basis(points: np.ndarray, coefficients: np.ndarray, indices: multi.Indices) -> Any:
            cells, parts = self(points), []
            for k, (own, (low, high)) in enumerate(zip(bases, self._bounds.mT, strict=True)):
                is_in = cells == k
                safe = np.where(is_in[:, None], points, (low + high) / 2)
                parts.append(own(safe, coefficients * is_in[:, None, None], indices))
            return side_by_side(parts)

        return basis

    def continuity(self, orders: Int[np.ndarray, "fields dim"]) -> Functionals | None:
        """The jumps across the cells' walls that are zero, since one network gives both sides.

        They are of each derivative below the `orders` that the equations take along each axis.
        """
        (a, b), pieces, found = self._walls, self.problem.space.pieces, []
        for field, own in enumerate(orders):
            kept = ~pieces.differ(a, b)[:, field] if pieces else np.ones(len(a), bool)
            along = {(axis,) * n for axis in self._axes for n in range(own[axis])}
            for derivative in sorted(along) if kept.any() else ():
                coefficients = np.tile(np.eye(len(orders))[field, :, None], (kept.sum(), 1, 1))
                index = multi.from_axes(derivative, a.shape[1])
                found.append(differences(Atoms(a[kept], coefficients, (index,)), b[kept]))  # type: ignore[arg-type]
        return concatenate(found) if found else None

    @property
    def _have_rows(self) -> bool:
        """Whether enough held-out rows read each cell to determine its polynomials."""
        term = max(self.problem.held_out.terms, key=len)
        is_weak = self.problem.stated[term.name].form == "weak"
        points = np.asarray(term.sums[0].places if is_weak else term.points, np.float64)
        return bool(np.bincount(self(points), minlength=len(self)).min() >= _ROWS_IN_A_CELL)

    @functools.cached_property
    def _samples(self) -> Points:
        return spread_points(self.problem.region)

    @functools.cached_property
    def _known(self) -> tuple[np.ndarray, np.ndarray]:
        """The labels of the cells, and the cell of each of the samples."""
        labels, cells = np.unique(self._labels(self._samples), axis=0, return_inverse=True)
        return labels, cells.ravel()

    @functools.cached_property
    def _axes(self) -> list[int]:
        """The axes along which a point can pass from one cell to another."""
        pieces, coordinates = self.problem.space.pieces, self.problem.scope.coordinates.values()
        read = {x for step in self.steps for x in symbols_of(step)}
        stepped = {axis for axis, x in enumerate(coordinates) if x in read}
        return sorted(stepped.union(pieces.axes if pieces else ()))

    def _labels(self, points: Points) -> np.ndarray:
        """The `_kinds` of points. Layers are numbered too, since two of one kind may lie apart."""
        kinds = self._kinds(points)
        if len(self._axes) != 1:
            return kinds
        own, spans = self._layers
        distances = np.abs(points[:, self._axes] - spans[:, 0]) - spans[:, 1]
        distances[(kinds[:, None] != own).any(axis=2)] = np.inf
        return np.column_stack([distances.argmin(axis=1), kinds])

    @functools.cached_property
    def _layers(self) -> tuple[np.ndarray, Float[np.ndarray, "layers 2"]]:
        """The kind of each layer along the one axis, and its middle and half width."""
        samples = self._samples[np.argsort(self._samples[:, self._axes[0]])]
        kinds = self._kinds(samples)
        starts = np.flatnonzero((kinds[1:] != kinds[:-1]).any(axis=1)) + 1
        runs = np.split(samples[:, self._axes[0]], starts)
        spans = [((run[-1] + run[0]) / 2, (run[-1] - run[0]) / 2) for run in runs]
        return kinds[[0, *starts]], np.array(spans)

    def _kinds(self, points: Points) -> np.ndarray:
        """The value of each step at the points, and then the part that gives each field."""
        problem, box = self.problem, self.problem.box
        slack = wall_round_off(problem.region)
        within = np.clip(points, box.low + slack, box.high - slack)
        known = dict(zip(problem.scope.coordinates.values(), within.T, strict=True))
        steps = [np.nan_to_num(evaluate(step, known)) for step in self.steps]
        one_network = np.zeros((len(points), len(problem.fields)))
        parts = problem.space.pieces(points) if problem.space.pieces else one_network
        return np.column_stack([*steps, parts])

    @functools.cached_property
    def _walls(self) -> tuple[Points, Points]:
        """Pairs of points that lie a rounding error to either side of a wall between two cells."""
        region, samples = self.problem.region, self._samples
        walls, ways = crossings(lambda points: self(points)[:, None], samples)
        step = _CLEAR * wall_round_off(region) * ways
        a, b = (x.astype(float_type()).astype(np.float64) for x in (walls - step, walls + step))
        kept = (self(a) != self(b)) & region.shape.contains(a) & region.shape.contains(b)
        places = np.round(a[kept] / np.ptp(region.bounds, axis=0), 7)
        distinct = np.sort(np.unique(places, axis=0, return_index=True)[1])
        some = distinct[sample(len(distinct), _WALL_POINTS)]
        return a[kept][some], b[kept][some]

    @functools.cached_property
    def _bounds(self) -> Float[np.ndarray, "cells dim 2"]:
        """A box about each cell, a little larger than its samples and its walls."""
        points = np.vstack([self._samples, *self._walls])
        cells, (first, last) = self(points), self.problem.region.bounds
        found = []
        for own in (points[cells == k] for k in range(len(self))):
            margin = np.ptp(own, axis=0) / len(own) ** (1 / own.shape[1]) + 1e-6 * (last - first)
            low, high = own.min(axis=0) - margin, own.max(axis=0) + margin
            found.append(np.column_stack([np.maximum(low, first), np.minimum(high, last)]))
        return np.array(found)
