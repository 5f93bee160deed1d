"""A network at one moment: its residuals on fresh points, its estimated error and its kernel."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from pinntk.diagnosis.estimating import estimate, ladder_for
from pinntk.estimates.correction import by_process
from pinntk.estimates.probes import ErrorEstimate, Probes
from pinntk.estimates.structure import built_in_conditions
from pinntk.forecasts.frozen import Linearised
from pinntk.forecasts.pilot import MOST_ROWS, watched
from pinntk.kernels.finite import FiniteKernel, JacobianKernel
from pinntk.kernels.windows import WindowedKernel
from pinntk.linalg.device import Matrix, kept
from pinntk.linalg.matrices import relative_distance, scaled
from pinntk.networks.model import Model
from pinntk.operators.functionals import Functionals
from pinntk.operators.indices import order
from pinntk.problems.terms import LossTerm, blocks, linearise, term_losses
from pinntk.resources import float_type
from pinntk.spectra.dynamics import Dynamics
from pinntk.splines.ladder import Ladder
from pinntk.studies.setup import Setup
from pinntk.thinning import sample
from pinntk.training.objective import Trainable, residuals
from pinntk.training.run import Checkpoint

_MOST_PROBED_ROWS = 7500  # of one term
_MOST_FORECAST_POINTS = 512
_NEARLY_ZERO = 0.1  # of the network's size
_ROUND_OFF = 16 * np.finfo(np.float64).eps


@dataclasses.dataclass(frozen=True)
class Inspection:
    """Each part is computed on first use. `spanning` is the kernel of a model with time windows.

    K is taken on at most `most_rows` of each term.
    """

    setup: Setup
    state: Trainable
    spanning: FiniteKernel | None = None
    most_rows: int = MOST_ROWS

    @classmethod
    def of(cls, setup: Setup, at: Checkpoint) -> "Inspection":
        kernel = at.objective.kernel
        return cls(setup, at.state, kernel if isinstance(kernel, WindowedKernel) else None)

    @property
    def model(self) -> Model:
        return (self.spanning or self.setup.finite_kernel).model.with_params(self.state[0])

    @property
    def _kernel(self) -> FiniteKernel:
        return (self.spanning or self.setup.finite_kernel).at(self.model)

    def residuals(self, terms: Sequence[LossTerm]) -> list[np.ndarray]:
        return [np.asarray(r, np.float64) for r in residuals(self.model, terms, self.state)]

    @functools.cached_property
    def _training_residuals(self) -> list[np.ndarray]:
        return self.residuals(self.setup.problem.terms)

    def losses(self, terms: Sequence[LossTerm]) -> dict[str, float]:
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
        if self._joined:
            return self._joined.probes
        setup, terms = self.setup, self.setup.held_out_terms
        rows, targets = linearise(terms, self.model, self.state[1])
        probes = Probes(
            rows,
            np.concatenate(self.residuals(terms)),
            np.asarray(targets, np.float64),
            blocks(terms),
            setup.outputs,
            self.solution + np.asarray(setup.solution_term.linearise()[1]),
            setup.problem.region.bounds.T,
            frozenset(setup.problem.held_out.tied),
            self._idle,
            {name: float(value) for name, value in sorted(self.state[1].items())},
        ).thinned(_MOST_PROBED_ROWS)
        built = setup.model, setup.problem.region, setup.guarantees
        known = built_in_conditions(*built, rows.order, len(self.state[1]))
        return probes.with_met(*known) if known else probes

    @functools.cached_property
    def _joined(self) -> "Inspection | None":
        """Jumps between windows are an error that no residual shows, until they are faded out."""
        windows: Any = self.model.apply
        if self.spanning is None or windows.joined:
            return None
        # A kink is no error under a first derivative, and fading it would add a large residual.
        terms = self.setup.problem.terms
        joined = max(index[windows.time] for term in terms for index in term.pointwise.indices)
        model = dataclasses.replace(self.model, apply=dataclasses.replace(windows, joined=joined))
        return Inspection(self.setup, self.state, JacobianKernel(model))  # which couples them

    @functools.cached_property
    def correction(self) -> ErrorEstimate:
        if (joined := self._joined) is not None:
            jumps = self.solution - joined.solution
            return dataclasses.replace(joined.correction, total=joined.correction.total + jumps)
        setup, problem = self.setup, self.setup.problem
        found = estimate(setup, self.probes, self._kernel, self.solution, lambda: self.ladder)
        # At its own training points alone, a network can hide any error.
        top = [t.name for t in problem.terms if order(t.pointwise.indices) == self.rows.order]
        if not (set(top) <= self.probes.tied or problem.held_out.unchecked) or not found.confirmed:
            return found
        return dataclasses.replace(found, margins=None, at_least=found.size / 3)

    @functools.cached_property
    def ladder(self) -> Ladder:
        return (
            self._joined.ladder if self._joined else ladder_for(self.setup, self.model, self.probes)
        )

    @functools.cached_property
    def errors_by_term(self) -> dict[str, float]:
        """The size of the part of the error that each term's residual causes, to first order."""
        parts = self.correction.by_term or by_process(self.probes).by_term
        return {name: float(np.linalg.norm(part)) for name, part in parts.items()}

    def error_share(self, names: Sequence[str]) -> float:
        sizes = self.errors_by_term
        return sum(sizes[name] for name in names) / (sum(sizes.values()) or 1)

    @functools.cached_property
    def best(self) -> np.ndarray:
        """Our best estimate of the true solution. If that is zero, no error is relative to it."""
        best = self.solution - self.correction.total
        small = np.linalg.norm(best) < _NEARLY_ZERO * np.linalg.norm(self.solution)
        zero = small and self.loss_at(0) <= 1e-24 * sum(
            self.losses(self.setup.problem.terms).values()
        )
        return np.zeros_like(best) if zero else best

    def estimated_error(self) -> float:
        """The relative L2 distance of this solution from our best estimate of the true one."""
        distance, size = relative_distance(self.solution, self.best), np.linalg.norm(self.best)
        return max(distance, self.correction.scatter / size) if size else distance

    def forecast_error(self, frozen: Linearised, modes: Dynamics, reach: float) -> float:
        """The same for the solution that `frozen`, of this network or another, gets to."""
        return relative_distance(frozen.solution_after(modes, reach), self.best[self._shown])

    def error_after(self, move: np.ndarray) -> float:
        """The same once the `outputs` have moved so far."""
        return relative_distance(self.solution[self._shown] + move, self.best[self._shown])

    @functools.cached_property
    def outputs(self) -> Functionals:
        return self.setup.outputs.take(self._shown)

    def loss_at(self, constants: Any) -> float:
        """Of constant fields. NaN under an ansatz, unless a zero network gives the zero field."""
        setup, problem = self.setup, self.setup.problem
        if setup.study.ansatz and (np.any(constants) or np.any(setup.solution_term.linearise()[1])):
            return np.nan
        built = setup.own_model is not None and self.probes.blocks.get("")
        if built and np.abs(self.probes.targets[built]).max() > 1e-5 * np.abs(self.solution).max():
            return np.nan  # the model cannot be that constant
        fields = constants + np.zeros(len(problem.fields))
        residuals = _of_constants(problem.terms, problem.unknowns, fields)
        return sum(term_losses(problem.terms, np.concatenate(residuals)).values())

    @functools.cached_property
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
        return watched(self.setup.problem.terms, self.most_rows)

    @functools.cached_property
    def _watched_rows(self) -> Functionals:
        sampled = self._watched[0]
        return self.rows if len(sampled) == len(self.rows) else self.rows.take(sampled)

    @functools.cached_property
    def matrix(self) -> Matrix:
        """The finite-width K, on a sample of the rows if they are many."""
        if self.state is self.setup.start.state and "initial_gram" in vars(self.setup):
            return self.setup.initial_gram.part(self._watched[0])
        return kept(self._kernel.matrix(self._watched_rows))

    @property
    def scaled_matrix(self) -> Matrix:
        """`matrix`, scaled so that a sample estimates the norm and the eigenvalues of all of K."""
        counts = [at.stop - at.start for at in self._watched[1].values()]
        shares = np.divide([len(term) for term in self.setup.problem.terms], counts)
        if (shares == 1).all():
            return self.matrix
        return scaled(self.matrix, np.repeat(np.sqrt(shares), counts).astype(self.matrix.dtype))

    @functools.cached_property
    def linearised(self) -> Linearised:
        (sampled, places), kernel = self._watched, self._kernel

        @functools.cache
        def cross() -> Matrix:
            return kept(kernel.matrix(self.outputs, self._watched_rows))

        values = np.concatenate(self._training_residuals)[sampled], self.solution[self._shown]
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


def at_start(setup: Setup, most_rows: int = MOST_ROWS) -> Inspection:
    return Inspection(setup, setup.start.state, most_rows=most_rows)


def solution_error(solution: np.ndarray, exact: np.ndarray) -> dict[str, float]:
    """Over the fields that have an exact solution. The relative error of a zero solution is NaN."""
    known = np.isfinite(exact)
    solution, exact = np.asarray(solution[known], np.float64), exact[known]
    # As sin(x)^2 + cos(x)^2 - 1 is. A solution in tiny units has a network of its own size.
    zero = np.abs(exact).max() <= min(_ROUND_OFF, 1e-6 * np.abs(solution).max())
    return {
        "relative_l2": np.nan if zero else relative_distance(solution, exact),
        "absolute_l2": root_mean_square(solution - exact),
        "max": float(np.abs(solution - exact).max()),
    }


def root_mean_square(values: np.ndarray) -> float:
    return float(np.linalg.norm(values) / np.sqrt(values.size))


@jax.jit
def _of_constants(terms: list[LossTerm], unknowns: Any, fields: jax.Array) -> list[jax.Array]:
    return [term.residuals(lambda x: fields, unknowns) for term in terms]
