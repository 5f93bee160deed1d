"""Solves a problem on ever finer meshes, and bounds the error by the distance between them.

If the distances d between successive solutions shrink by a ratio q, the last solution's error is
the tail of a geometric series, d q / (1 − q), as in Richardson extrapolation. The bound that is
used lies between d and 3 d.
"""

import contextlib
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
from pinntk.error.splines.mesh_level import MeshLevel, mesh_level
from pinntk.error.splines.solve import Iterate, gauss_newton, march, projected, through_the_data
from pinntk.error.splines.space import SplineSpace
from pinntk.error.thresholds import THRESHOLDS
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


class ConvergedLevel(NamedTuple):
    """A mesh level, with bounds on the discretisation error of each field and then each unknown."""

    level: MeshLevel
    error_bounds: np.ndarray

    @property
    def margins(self) -> np.ndarray:
        """The error bounds, with what the noise in the data can add."""
        return self.error_bounds + self.level.quantile * self.level.noise_std

    @property
    def relative_uncertainty(self) -> float:
        """The margins against the solution and the unknowns, as one number."""
        fields, level = len(self.level.values), self.level
        whole = np.linalg.norm(self.margins[:fields]) / (np.linalg.norm(level.sizes) or 1e-300)
        each = self.margins[fields:] / np.maximum(np.abs([*level.unknowns.values()]), 1e-300)
        return float(whole + np.minimum(each, 1).sum())


@dataclasses.dataclass
class SplineSolver:
    """The solutions of one problem on ever finer splines, each computed when first asked for.

    A nonlinear problem starts from `model` and `unknowns`, unless it can march in time. Finished
    levels are kept, so work that a deadline has cut short goes on when there is time again.
    `has_converged` says whether `solution` has found one.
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
        # The space, the weights and the time taken of the last known level.
        self._space = SplineSpace(ends, degree, fields, self.spline_problem.periodic)
        self._state: Iterate | None = None
        self._seconds = 0.0
        # The splines are smooth, and their rows lie in one cell each.
        self._cells_to_try = list(_CELLS.get(dimension, ())) if problem.is_pointwise else []
        if self.marches and dimension < 3:  # the coarsest cells cannot follow an evolution
            del self._cells_to_try[:2]

    @property
    def marches(self) -> bool:
        """Whether the problem is solved forwards in time, from its initial conditions."""
        return self.spline_problem.evolves and not self.spline_problem.problem.linear

    @property
    def ignores_the_network(self) -> bool:
        """Whether the solutions are the same for every network."""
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

    def solution(
        self, enough: Callable[[ConvergedLevel], bool], most_levels: int | None = None
    ) -> ConvergedLevel | None:
        """The first converged level that is fine `enough`, or else the best one, if any."""
        best = None
        last_gap = 0.0
        seen: list[MeshLevel] = []
        for level in itertools.islice(self.levels(), most_levels):
            seen.append(level)
            if len(seen) < 2:
                continue
            gaps = level.distances(seen[-2], self.norm)
            gap = float(np.linalg.norm(gaps[: len(level.values)]))
            ratio = min(gap / (last_gap or np.inf), 0.75)
            last_gap = gap
            found = ConvergedLevel(level, gaps * max(ratio / (1 - ratio), 1) + level.unfinished)
            if best and np.linalg.norm(level.noise_std) > np.linalg.norm(best.margins):
                break  # finer levels would only follow the noise further
            if not _has_converged(found, seen):
                continue
            self.has_converged = True
            if enough(found):
                return found
            if best is None or found.relative_uncertainty < best.relative_uncertainty:
                best = found
        return best

    def stagnant(self) -> MeshLevel | None:
        """The finest level, if refinement has stopped lowering the residual, or else None."""
        seen = []
        for level in self.levels():
            seen.append(level)
            # An arbitrary part of the solution can be so large that it dwarfs any residual.
            determined = level.unnoticed < THRESHOLDS.spline_unnoticed
            if determined and level.largest_residual < THRESHOLDS.spline_exact:
                return None
        if self._cells_to_try or len(seen) < _FEWEST_LEVELS:  # as when the time ran out first
            return None
        stalled = THRESHOLDS.spline_stagnation * seen[-3].largest_residual
        return seen[-1] if seen[-1].largest_residual > stalled else None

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
        self._space = space
        self._cells_to_try = finer
        self._seconds = time.monotonic() - began

    def _solve(self, space: SplineSpace) -> tuple[Iterate, MeshLevel] | None:
        """The solution on `space`, or None if a term is undefined somewhere."""
        last = self._known[-1] if self._known else None
        try:
            rows = self.spline_problem.rows(space)
            start = self._start(rows, last)
            close = last and last.largest_residual < THRESHOLDS.spline_residual
            found = [self._fitted(rows, start, 8 if close else 20)]
        except (InputError, np.linalg.LinAlgError):
            return None
        # From a poor start, an inverse problem ends in a local minimum that is far from its data.
        is_far = found[0][1].largest_residual > THRESHOLDS.spline_far
        if is_far and start.unknowns and any(one.soft for one in rows):
            with contextlib.suppress(np.linalg.LinAlgError):
                found.append(self._fitted(rows, through_the_data(rows, start), 20))
        return min(found, key=lambda solved: solved[1].largest_residual)

    def _fitted(
        self, rows: list[CollocatedTerm], start: Iterate, steps: int
    ) -> tuple[Iterate, MeshLevel]:
        fit, problem = gauss_newton(rows, start, steps), self.spline_problem
        noise = {name: term.noise for name, term in problem.problem.stated.items()}
        return fit.state, mesh_level(fit, problem.outputs(rows[0].space), self.norm, noise)

    def _start(self, rows: list[CollocatedTerm], level: MeshLevel | None) -> Iterate:
        """The first iterate: the last `level` if that is near, or else a march or the network."""
        before, state = self._space, self._state
        space, problem = rows[0].space, self.spline_problem.problem
        zero = Iterate(np.zeros(space.size), dict(self.unknowns))
        if problem.linear:
            return zero
        far = level is None or level.largest_residual > THRESHOLDS.spline_far
        if self.marches and (far or self._is_stuck) and (state is None or space.cells < 1500):
            axis = problem.box.axis("t")
            stages = 64 if len(space.shape) == 1 else 8
            return march(rows, self._initial_values(rows, zero), axis, stages)
        points = space.quadrature({})[0]
        points = points[problem.region.holds(points)]
        if state is None or (far and not self.marches):
            network = self.spline_problem.network(points, self.model)
            return zero._replace(weights=projected(space, points, network))
        index = ((0,) * len(space.shape),)
        values = before.at(points, index).values(state.weights, index)[:, :, 0]
        return Iterate(projected(space, points, values), state.unknowns)

    @property
    def _is_stuck(self) -> bool:
        """Whether the last mesh has hardly lowered the residual of the one before.

        A coarse march can miss a small departure from an unstable state. It then nearly meets every
        term, and Newton's method never leaves it.
        """
        residuals = [level.largest_residual for level in self._known[-2:]]
        return len(residuals) == 2 and residuals[1] > THRESHOLDS.spline_stagnation * residuals[0]

    def _initial_values(self, rows: list[CollocatedTerm], zero: Iterate) -> Iterate:
        """The spline that keeps the initial values at all times."""
        first = [one for one in rows if one.name in self.spline_problem.roles.at_end(high=False)]
        weights = gauss_newton(first, zero, 5).state.weights if first else zero.weights
        numbers = np.moveaxis(rows[0].space.numbers, self.spline_problem.problem.box.axis("t"), 0)
        weights[numbers[1:]] = weights[numbers[0]]
        return Iterate(weights, {})


def _has_converged(found: ConvergedLevel, seen: list[MeshLevel]) -> bool:
    """Whether the last level `seen` meets the terms, is unique, and is near the one before."""
    level, bounds = found
    fallen = max(one.largest_residual for one in seen) / 4
    allowed = np.clip(fallen, THRESHOLDS.spline_exact, THRESHOLDS.spline_residual)
    bound = np.linalg.norm(bounds[: len(level.values)])
    return bool(
        len(seen) >= _FEWEST_LEVELS
        and level.largest_residual < allowed
        and level.unnoticed < THRESHOLDS.spline_unnoticed
        and bound <= THRESHOLDS.spline_agreement * np.linalg.norm(level.sizes)
    )


def _most_cells(space: SplineSpace) -> float:
    """The most cells of this degree and so many fields within the limits of work and memory."""
    dimension = len(space.shape)
    width = space.fields * (space.degree + 1) ** dimension
    entries = 2**dimension * space.fields * width  # that a cell's rows have
    return min(_MOST_WORK / (entries * width), memory_budget() / (100 * entries))
