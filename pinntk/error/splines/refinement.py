"""Solutions on ever finer splines. Where successive ones agree, the distance between them bounds
the error of the later one."""

import dataclasses
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pinntk.error.norm import ErrorNorm
from pinntk.error.splines.assembly import CollocatedTerm
from pinntk.error.splines.discretisation import SplineProblem
from pinntk.error.splines.knots import Focus, refined
from pinntk.error.splines.mesh_level import MeshLevel, level_of
from pinntk.error.splines.solve import Iterate, fitted, marched, projected
from pinntk.error.splines.space import SplineSpace
from pinntk.errors import InputError
from pinntk.networks.model import Model
from pinntk.util.deadline import seconds_left
from pinntk.util.memory import memory_budget

# By dimension: the cells of each level, and the most work for one, in entries of the normal matrix
# that its rows add to.
_CELLS = {
    1: (4, 8, 16, 32, 64, 128, 256, 512, 1024),
    2: (9, 25, 64, 160, 400, 1000, 2200, 4400, 8000),
    3: (27, 80, 220, 600, 1500, 3200),
}
_MOST_WORK = 4.5e8
_FEWEST_LEVELS = 3  # that can show a convergence
_MET = 0.03  # the leftover under which a level counts as a solution
_EXACT = 1e-4  # and that under which it need not fall any more
_FREE = 0.02
_AGREED = 0.3  # of the solution's size


class ConvergedLevel(NamedTuple):
    """`doubts` bound the level's own error without noise: for each field, then each unknown."""

    level: MeshLevel
    error_bounds: np.ndarray

    @property
    def margins(self) -> np.ndarray:
        return self.error_bounds + self.level.quantile * self.level.noise_std

    @property
    def relative_uncertainty(self) -> float:
        fields, level = len(self.level.values), self.level
        whole = np.linalg.norm(self.margins[:fields]) / (np.linalg.norm(level.sizes) or 1e-300)
        each = self.margins[fields:] / np.maximum(np.abs([*level.unknowns.values()]), 1e-300)
        return float(whole + np.minimum(each, 1).sum())


@dataclasses.dataclass
class SplineSolver:
    """The solutions of one problem on ever finer splines, each computed when first asked for.

    A nonlinear problem starts from `model` and `unknowns`, unless it can march in time. Finished
    levels are kept, so work that a deadline has cut short goes on when there is time again.
    """

    spline_problem: SplineProblem
    norm: ErrorNorm
    foci: Sequence[Focus]
    model: Model
    unknowns: dict[str, float]

    def __post_init__(self) -> None:
        problem = self.spline_problem.problem
        dimension, fields = len(problem.box.names), len(problem.fields)
        large = dimension == 3 or (dimension == 2 and fields > 1)
        degree = max(self.spline_problem.order + 1, 4 if large else 5)
        ends = tuple(np.linspace(low, high, 4) for low, high in problem.region.bounds.T)
        self.has_converged = False
        self._known: list[MeshLevel] = []
        self._space = SplineSpace(
            ends, degree, fields, self.spline_problem.folded
        )  # of the last known level
        self._state: Iterate | None = None
        self._seconds = 0.0  # that the last known level took
        self._cells_to_try = list(_CELLS.get(dimension, ()))
        if self.marches and dimension < 3:  # the coarsest cells cannot follow an evolution
            del self._cells_to_try[:2]

    @property
    def marches(self) -> bool:
        return self.spline_problem.evolves and not self.spline_problem.problem.linear

    @property
    def ignores_the_network(self) -> bool:
        return self.spline_problem.problem.linear or self.marches

    def levels(self) -> Iterator[MeshLevel]:
        """The levels from the coarsest on, for as long as the time and the memory allow."""
        for number in itertools.count():
            while number == len(self._known) and self._cells_to_try:
                if seconds_left() < 3 * self._seconds:  # each level costs a few times the last
                    return
                self._refine()
            if number == len(self._known):
                return
            yield self._known[number]

    def solution(self, enough: Callable[[ConvergedLevel], bool]) -> ConvergedLevel | None:
        """The first that is `enough`, or else the least vague. None if the levels never agree."""
        best, seen, last = None, list[MeshLevel](), None
        for level in self.levels():
            seen.append(level)
            if len(seen) < 2:
                continue
            gaps, fields = level.distances(seen[-2], self.norm), len(level.values)
            gap = float(np.linalg.norm(gaps[:fields]))
            # Gaps that shrink by this ratio add up to a geometric series.
            ratio, last = min(gap / (last or np.inf), 0.75), gap
            found = ConvergedLevel(level, gaps * max(ratio / (1 - ratio), 1))
            if best and np.linalg.norm(level.noise_std) > np.linalg.norm(best.margins):
                break  # finer levels would only follow the noise further
            met = level.largest_residual < np.clip(
                max(one.largest_residual for one in seen) / 4, _EXACT, _MET
            )
            agreed = np.linalg.norm(found.error_bounds[:fields]) <= _AGREED * np.linalg.norm(
                level.sizes
            )
            if len(seen) >= _FEWEST_LEVELS and met and agreed and level.free < _FREE:
                self.has_converged = True
                if enough(found):
                    return found
                best = (
                    found
                    if best is None or found.relative_uncertainty < best.relative_uncertainty
                    else best
                )
        return best

    def stagnant(self) -> MeshLevel | None:
        """The last level, if finer ones have stopped meeting the terms any better."""
        seen = []
        for level in self.levels():
            seen.append(level)
            if (
                level.largest_residual < _EXACT and level.free < _FREE
            ):  # a free part can dwarf any residual
                return None
        if self._cells_to_try:  # the time ran out first
            return None
        return (
            seen[-1]
            if seen[2:] and seen[-1].largest_residual > 0.5 * seen[-3].largest_residual
            else None
        )

    def _refine(self) -> None:
        """Tries the next number of cells. An interruption leaves it to be tried again."""
        problem, before, state = self.spline_problem.problem, self._space, self._state
        cells, *finer = self._cells_to_try
        space = refined(before, state and state.weights, cells, problem.region.holds, self.foci)
        if state and space.cells < 1.3 * before.cells:  # as when the foci have set its size
            self._cells_to_try = finer
            return
        affordable = space.cells <= _most_cells(space)
        if not affordable and len(self._known) < _FEWEST_LEVELS and cells > _most_cells(space):
            self._cells_to_try = [int(0.9 * _most_cells(space))]  # a smaller step, to have a third
            return
        began = time.monotonic()
        solved = self._solve(space) if affordable else None
        if solved is None:
            self._cells_to_try = []
            return
        self._state, level = solved
        self._known.append(level)
        self._space, self._cells_to_try, self._seconds = space, finer, time.monotonic() - began

    def _solve(self, space: SplineSpace) -> tuple[Iterate, MeshLevel] | None:
        """The solution on `space`, or None if a term is undefined somewhere."""
        last = self._known[-1] if self._known else None
        try:
            rows = self.spline_problem.rows(space)
            start = self._start(rows, self._space, self._state, last)
            fit = fitted(rows, start, 8 if last and last.largest_residual < _MET else 20)
        except (InputError, np.linalg.LinAlgError):
            return None
        noise = {name: term.noise for name, term in self.spline_problem.problem.stated.items()}
        return fit.state, level_of(fit, self.spline_problem.outputs(space), self.norm, noise)

    def _start(
        self,
        rows: list[CollocatedTerm],
        before: SplineSpace,
        state: Iterate | None,
        level: MeshLevel | None,
    ) -> Iterate:
        space, problem = rows[0].space, self.spline_problem.problem
        zero = Iterate(np.zeros(space.size), dict(self.unknowns))
        if problem.linear:
            return zero
        lost = level is None or level.largest_residual > 5 * _MET
        if self.marches and lost and (state is None or space.cells < 1500):
            axis = problem.box.axis("t")
            return marched(rows, self._held(rows, zero), axis, 64 if len(space.shape) == 1 else 8)
        points = space.quadrature({})[0]
        points = points[problem.region.holds(points)]
        if state is None or (lost and not self.marches):
            return zero._replace(
                weights=projected(space, points, self.spline_problem.network(points, self.model))
            )
        index = ((0,) * len(space.shape),)
        values = before.at(points, index).values(state.weights, index)[:, :, 0]
        return Iterate(projected(space, points, values), state.unknowns)

    def _held(self, rows: list[CollocatedTerm], zero: Iterate) -> Iterate:
        """The initial values, at all times."""
        first = [one for one in rows if one.name in self.spline_problem.roles.at_end(high=False)]
        weights = fitted(first, zero, 5).state.weights if first else zero.weights
        numbers = np.moveaxis(rows[0].space.numbers, self.spline_problem.problem.box.axis("t"), 0)
        weights[numbers[1:]] = weights[numbers[0]]
        return Iterate(weights, {})


def _most_cells(space: SplineSpace) -> float:
    """The most cells of this degree and so many fields within the limits of work and memory."""
    dimension = len(space.shape)
    width = space.fields * (space.degree + 1) ** dimension
    entries = 2**dimension * space.fields * width  # that a cell's rows have
    return min(_MOST_WORK / (entries * width), memory_budget() / (100 * entries))
