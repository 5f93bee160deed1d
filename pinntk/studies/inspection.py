"""A network at one moment: its residuals on fresh points, its estimated error and its kernel."""

import dataclasses
import functools

import numpy as np

from pinntk.analysis.correction import Correction, estimate_error
from pinntk.analysis.dynamics import Dynamics, dynamics
from pinntk.analysis.forecast import Linearised
from pinntk.linalg.spectrum import relative_distance
from pinntk.networks.model import Model
from pinntk.operators.functionals import Functionals
from pinntk.problems.terms import LossTerm, blocks, linearise
from pinntk.studies.setup import Setup
from pinntk.training import loop

_MOST_PROBED_ROWS = 1000  # of one term


@dataclasses.dataclass(frozen=True)
class Inspection:
    """Each part is computed on first use."""

    setup: Setup
    state: loop.Trainable

    @property
    def model(self) -> Model:
        return self.setup.model.with_params(self.state[0])

    def residuals(self, terms: list[LossTerm]) -> list[np.ndarray]:
        return [
            np.asarray(r, np.float64) for r in loop.residuals(self.setup.model, terms, self.state)
        ]

    def losses(self, terms: list[LossTerm]) -> dict[str, float]:
        pairs = zip(terms, self.residuals(terms), strict=True)
        return {term.name: float(term.weight) * float(np.mean(r**2)) for term, r in pairs}

    @functools.cached_property
    def solution(self) -> np.ndarray:
        """At the test points, by field and then by point."""
        return self.residuals([self.setup.solution_term])[0]

    @functools.cached_property
    def probes(self) -> tuple[Functionals, np.ndarray, dict[str, slice]]:
        """The held-out terms linearised here: their rows, residuals and blocks."""
        terms = self.setup.held_out_terms
        kept = [
            np.unique(np.linspace(at.start, at.stop - 1, _MOST_PROBED_ROWS).round().astype(int))
            for at in blocks(terms).values()
        ]
        ends = np.cumsum([len(part) for part in kept]).tolist()
        places = {
            t.name: slice(end - len(part), end)
            for t, part, end in zip(terms, kept, ends, strict=True)
        }
        rows, chosen = linearise(terms, self.model, self.state[1])[0], np.concatenate(kept)
        return rows.take(chosen), np.concatenate(self.residuals(terms))[chosen], places

    @functools.cached_property
    def correction(self) -> Correction:
        box = self.setup.problem.box
        return estimate_error(*self.probes, self.setup.outputs, box.high - box.low)

    def estimated_error(self, solution: np.ndarray | None = None) -> float:
        """The relative L2 distance of a solution, by default this one, from our best estimate."""
        best = self.solution - self.correction.total
        return relative_distance(self.solution if solution is None else solution, best)

    @functools.cached_property
    def rows(self) -> Functionals:
        problem = self.setup.problem
        return (
            self.setup.rows
            if problem.linear
            else linearise(problem.terms, self.model, self.state[1])[0]
        )

    @functools.cached_property
    def matrix(self) -> np.ndarray:
        return np.asarray(self.setup.finite_kernel.at(self.model).matrix(self.rows))

    def modes(self, row_weights: np.ndarray) -> Dynamics:
        return dynamics(self.matrix, row_weights)

    @functools.cached_property
    def linearised(self) -> Linearised:
        terms, kernel = self.setup.problem.terms, self.setup.finite_kernel.at(self.model)
        cross = np.asarray(kernel.matrix(self.setup.outputs, self.rows))
        residuals = np.concatenate(self.residuals(terms))
        return Linearised(self.matrix, cross, residuals, self.solution, blocks(terms))


def at_start(setup: Setup) -> Inspection:
    return Inspection(setup, (setup.model.params, setup.problem.unknowns))


def solution_error(solution: np.ndarray, exact: np.ndarray) -> dict[str, float]:
    """Over the fields that have an exact solution. The relative error of a zero solution is NaN."""
    known = np.isfinite(exact)
    largest = float(np.abs(solution[known] - exact[known]).max())
    return {"relative_l2": relative_distance(solution[known], exact[known]), "max": largest}
