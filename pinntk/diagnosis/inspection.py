"""A network at one moment: its residuals on fresh points, its estimated error and its kernel."""

import dataclasses
import functools

import numpy as np

from pinntk.estimates.correction import estimate_error
from pinntk.estimates.probes import ErrorEstimate, Probes
from pinntk.estimates.structure import built_in_conditions
from pinntk.forecasts.frozen import Linearised
from pinntk.kernels.finite import FiniteKernel
from pinntk.linalg.spectrum import relative_distance
from pinntk.networks.model import Model
from pinntk.operators.functionals import Functionals
from pinntk.operators.indices import order
from pinntk.problems.terms import LossTerm, blocks, linearise, term_losses
from pinntk.resources import float_type
from pinntk.spectra.dynamics import Dynamics
from pinntk.spectra.routes import dense_rows
from pinntk.studies.setup import Setup
from pinntk.thinning import sample, spread_rows
from pinntk.training.objective import Trainable, residuals
from pinntk.training.run import Stage

_MOST_PROBED_ROWS = 7500  # of one term
_MOST_WATCHED_ROWS = 1500  # of one term
_MOST_FORECAST_POINTS = 512


@dataclasses.dataclass(frozen=True)
class Inspection:
    """Each part is computed on first use."""

    setup: Setup
    state: Trainable

    @property
    def model(self) -> Model:
        return self.setup.model.with_params(self.state[0])

    @property
    def _kernel(self) -> FiniteKernel:
        return self.setup.finite_kernel.at(self.model)

    def residuals(self, terms: list[LossTerm]) -> list[np.ndarray]:
        return [np.asarray(r, np.float64) for r in residuals(self.setup.model, terms, self.state)]

    @functools.cached_property
    def _training_residuals(self) -> list[np.ndarray]:
        return self.residuals(self.setup.problem.terms)

    def losses(self, terms: list[LossTerm]) -> dict[str, float]:
        return term_losses(terms, np.concatenate(self.residuals(terms)))

    @functools.cached_property
    def solution(self) -> np.ndarray:
        """At the test points, by field and then by point."""
        return self.residuals([self.setup.solution_term])[0]

    @property
    def fields(self) -> np.ndarray:
        return self.solution.reshape(len(self.setup.problem.fields), -1)

    @functools.cached_property
    def probes(self) -> Probes:
        setup, terms = self.setup, self.setup.held_out_terms
        rows, targets = linearise(terms, self.model, self.state[1])
        probes = Probes(
            rows,
            np.concatenate(self.residuals(terms)),
            np.asarray(targets, np.float64),
            blocks(terms),
            setup.outputs,
            self.solution + np.asarray(setup.solution_term.linearise()[1]),
            np.array(list(setup.problem.box.bounds.values())),
            frozenset(setup.problem.tied),
            self._idle,
        ).thinned(_MOST_PROBED_ROWS)
        if setup.own_model is None and not setup.study.network.periodic:
            return probes
        known = built_in_conditions(setup.model, probes.bounds, rows.order, len(self.state[1]))
        return probes.with_met(*known) if known else probes

    @functools.cached_property
    def correction(self) -> ErrorEstimate:
        found, problem = estimate_error(self.probes, self._kernel), self.setup.problem
        # At its own training points alone, a network can hide any error.
        top = [t.name for t in problem.terms if order(t.pointwise.indices) == self.rows.order]
        blind = set(top) <= self.probes.tied
        return dataclasses.replace(found, confirmed=False) if blind else found

    def estimated_error(self) -> float:
        """The relative L2 distance of this solution from our best estimate of the true one."""
        return relative_distance(self.solution, self.solution - self.correction.total)

    def forecast_error(self, frozen: Linearised, modes: Dynamics, stage: Stage) -> float:
        """The same for the solution that `frozen`, of this network or another, gets to."""
        best = (self.solution - self.correction.total)[self._shown]
        return relative_distance(frozen.solution_after(modes, stage), best)

    @property
    def _shown(self) -> np.ndarray:
        """The outputs at which forecasts are made."""
        count = len(self.setup.test_points)
        points = sample(count, _MOST_FORECAST_POINTS)
        return (count * np.arange(len(self.setup.problem.fields))[:, None] + points).ravel()

    @functools.cached_property
    def rows(self) -> Functionals:
        if self.setup.problem.linear:
            return self.setup.rows
        return linearise(self.setup.problem.terms, self.model, self.state[1])[0]

    @functools.cached_property
    def _watched(self) -> tuple[np.ndarray, dict[str, slice]]:
        """All rows, or a sample of many. Each term is a mean, so a sample has nearly its rates."""
        places, room = blocks(self.setup.problem.terms), dense_rows()
        room = min(room, 2 * _MOST_WATCHED_ROWS)
        share = room if len(self.rows) <= room else max(room // len(places), 1)
        return spread_rows(places, min(share, _MOST_WATCHED_ROWS))

    @functools.cached_property
    def matrix(self) -> np.ndarray:
        """The finite-width K, on a sample of the rows if they are many."""
        watched = self._watched[0]
        if self.state is self.setup.start.state and len(watched) == len(self.rows):
            return self.setup.initial_gram.part(watched)
        rows = self.rows if len(watched) == len(self.rows) else self.rows.take(watched)
        return np.asarray(self._kernel.matrix(rows))

    @property
    def scaled_matrix(self) -> np.ndarray:
        """`matrix`, scaled so that a sample estimates the norm and the eigenvalues of all of K."""
        kept = [at.stop - at.start for at in self._watched[1].values()]
        shares = np.divide([len(term) for term in self.setup.problem.terms], kept)
        root = np.repeat(np.sqrt(shares), kept).astype(self.matrix.dtype)
        return root[:, None] * self.matrix * root

    @functools.cached_property
    def linearised(self) -> Linearised:
        (watched, places), kernel = self._watched, self._kernel

        @functools.cache
        def cross() -> np.ndarray:
            outputs = self.setup.outputs.take(self._shown)
            return np.asarray(kernel.matrix(outputs, self.rows.take(watched)))

        values = np.concatenate(self._training_residuals)[watched], self.solution[self._shown]
        return Linearised(self.matrix, cross, *values, places, self._idle)

    @property
    def _idle(self) -> frozenset[str]:
        """Terms that an embedding or an ansatz meets, so that their block of K is round-off."""
        terms, tiny = self.setup.problem.terms, 1e3 * np.finfo(float_type()).eps
        tiny *= np.abs(self.solution).max()
        return frozenset(
            term.name
            for term, r in zip(terms, self._training_residuals, strict=True)
            if (term.paired or self.setup.study.ansatz) and np.abs(r).max() <= tiny
        )


def at_start(setup: Setup) -> Inspection:
    return Inspection(setup, setup.start.state)


def solution_error(solution: np.ndarray, exact: np.ndarray) -> dict[str, float]:
    """Over the fields that have an exact solution. The relative error of a zero solution is NaN."""
    known = np.isfinite(exact)
    largest = float(np.abs(solution[known] - exact[known]).max())
    return {"relative_l2": relative_distance(solution[known], exact[known]), "max": largest}
