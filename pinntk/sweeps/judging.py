"""The held-out rows on which `compare` judges every variant."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pinntk.error.exact import solution_error
from pinntk.networks.model import Model
from pinntk.operators.functionals import Functionals
from pinntk.operators.pointwise import Unknowns
from pinntk.problem.terms import LossTerm, linearise
from pinntk.spectra.dynamics import Dynamics
from pinntk.study.experiment import Experiment
from pinntk.study.initial_kernels import Examined
from pinntk.study.snapshot import Snapshot

_MOST_JUDGED_ROWS = 1024  # of one term; the first points of a Sobol sequence are even enough


class State(NamedTuple):
    """A network's values on the training rows and on the judge's."""

    trained: np.ndarray
    judged: np.ndarray


class Frozen(NamedTuple):
    """A kernel's modes, and its block from the judge's rows to the training rows."""

    modes: Dynamics
    cross: Any

    def judged_after(self, start: State, times: np.ndarray) -> np.ndarray:
        return start.judged + self.modes.change(self.cross, start.trained, times)


class Judge:
    """The held-out terms, which `sampling_seed` does not move, and the solution if it is known.

    They are one batch of rows, so that each kernel compiles once for them.
    """

    def __init__(self, experiment: Experiment) -> None:
        problem, unseeded = (
            experiment.problem,
            experiment.study.model_copy(update={"sampling_seed": 0}),
        )
        self.terms = list(
            (Experiment(unseeded) if experiment.study.sampling_seed else experiment).held_out_terms
        )
        kept = [_some_rows(t, problem.stated[t.name].has_own_points) for t in self.terms]
        self.names, self.ends = list(problem.stated), np.cumsum([len(rows) for rows in kept])
        self.exact = problem.exact(experiment.test_points)
        if self.exact is not None:
            self.terms.append(experiment.solution_term)
            kept.append(_some_rows(experiment.solution_term, ordered=True))
            self.exact = self.exact.ravel()[kept[-1]]
        starts = np.cumsum([0, *map(len, self.terms)])
        self.kept = np.concatenate(
            [start + rows for start, rows in zip(starts, kept, strict=False)]
        )
        self.rows = self.rows_about(None if problem.linear else experiment.model, problem.unknowns)
        self.zero = self._state(
            experiment, lambda terms: [-linearise(terms, None, problem.unknowns)[1]]
        )

    def rows_about(self, model: Model | None, unknowns: Unknowns) -> Functionals:
        return linearise(self.terms, model, unknowns)[0].take(self.kept)

    def initial(self, experiment: Experiment) -> State:
        return self._state(experiment, Snapshot.at_start(experiment).network.residuals)

    def _state(
        self, experiment: Experiment, residuals: Callable[[list[LossTerm]], list[Any]]
    ) -> State:
        trained, judged = (
            np.concatenate(residuals(terms), dtype=np.float64)
            for terms in (experiment.problem.terms, self.terms)
        )
        return State(trained, judged[self.kept])

    def frozen(self, examined: dict[str, Examined]) -> dict[str, Frozen]:
        return {name: Frozen(e.dynamics, e.gram.cross(self.rows)) for name, e in examined.items()}

    def mean_squares(self, judged: np.ndarray) -> dict[str, np.ndarray]:
        parts = np.split(judged, self.ends, axis=-1)
        return {name: np.mean(r**2, axis=-1) for name, r in zip(self.names, parts, strict=False)}

    def error(self, judged: np.ndarray) -> float | None:
        if self.exact is None:
            return None
        return solution_error(judged[self.ends[-1] :], self.exact)["relative_l2"]


def _some_rows(term: LossTerm, ordered: bool) -> np.ndarray:
    """Every equation at some of the points: the first, or a random choice if they are `ordered`."""
    equations = term.pointwise.equations
    count = len(term) // equations
    points = np.arange(min(count, max(_MOST_JUDGED_ROWS // equations, 64)))
    if ordered:
        points = np.sort(np.random.default_rng(0).permutation(count)[points])
    return (count * np.arange(equations)[:, None] + points).ravel()
