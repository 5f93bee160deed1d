"""The held-out rows on which `compare` scores every variant."""

from typing import NamedTuple

import numpy as np

from pinntk.error.approximation import Approximation
from pinntk.error.exact import solution_error
from pinntk.networks.model import Model
from pinntk.operators.functionals import Functionals
from pinntk.operators.pointwise import Unknowns
from pinntk.problem.terms import LossTerm, linearise
from pinntk.study.experiment import Experiment

_MOST_ROWS = 1024  # of one term; the first points of a Sobol sequence are even enough


class Residuals(NamedTuple):
    """The residuals of one function, on the training rows and on the held-out ones."""

    training: np.ndarray
    held_out: np.ndarray


class HeldOutRows:
    """Some rows of each held-out term, followed by the solution's if an exact one is known.

    They do not move with `sampling_seed`. They are one batch, so that a kernel compiles once for
    them all. `rows` has them as functionals, and `zero` has the residuals of the zero function.
    """

    def __init__(self, experiment: Experiment) -> None:
        problem, unseeded = experiment.problem, experiment
        if experiment.study.sampling_seed:
            unseeded = Experiment(experiment.study.model_copy(update={"sampling_seed": 0}))
        self._terms = list(unseeded.held_out_terms)
        kept = [_some_rows(t, problem.stated[t.name].has_own_points) for t in self._terms]
        self._names, self._reference = list(problem.stated), experiment.reference
        self._ends = np.cumsum([len(rows) for rows in kept])
        self.exact = problem.exact(experiment.test_points)
        if self.exact is not None:
            self._terms.append(experiment.solution_term)
            kept.append(_some_rows(experiment.solution_term, ordered=True))
            self.exact = self.exact.ravel()[kept[-1]]
        starts = np.cumsum([0, *map(len, self._terms[:-1])])
        self._kept = np.concatenate([at + rows for at, rows in zip(starts, kept, strict=True)])
        self.rows = self.rows_about(None if problem.linear else experiment.model, problem.unknowns)

        def of_zero(terms: list[LossTerm]) -> np.ndarray:
            return -np.asarray(linearise(terms, None, problem.unknowns)[1], np.float64)

        self.zero = Residuals(of_zero(problem.terms), of_zero(self._terms)[self._kept])

    def rows_about(self, model: Model | None, unknowns: Unknowns) -> Functionals:
        """The rows as functionals, with nonlinear terms linearised about `model`."""
        return linearise(self._terms, model, unknowns)[0].take(self._kept)

    def residuals(self, network: Approximation) -> np.ndarray:
        """The residuals of a network on these rows."""
        return np.concatenate(network.residuals(self._terms))[self._kept]

    def mean_squares(self, residuals: np.ndarray) -> dict[str, np.ndarray]:
        """Each term's mean square of `residuals`, whose last axis runs over these rows."""
        parts = np.split(residuals, self._ends, axis=-1)
        return {name: np.mean(r**2, axis=-1) for name, r in zip(self._names, parts, strict=False)}

    def error(self, residuals: np.ndarray) -> float | None:
        """The relative L2 error of the function that has these `residuals`, if that is known."""
        if self.exact is None:
            return None
        ours = residuals[self._ends[-1] :]
        return solution_error(ours, self._reference.signed(self.exact, ours))["relative_l2"]


def _some_rows(term: LossTerm, ordered: bool) -> np.ndarray:
    """Every equation at some of the points: the first, or a random choice if they are `ordered`."""
    equations = term.pointwise.equations
    count = len(term) // equations
    points = np.arange(min(count, max(_MOST_ROWS // equations, 64)))
    if ordered:
        points = np.sort(np.random.default_rng(0).permutation(count)[points])
    return (count * np.arange(equations)[:, None] + points).ravel()
