"""A network at one moment: its residuals on fresh points, its estimated error and its kernel."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from pinntk.error.estimate import estimate, ladder_for
from pinntk.error.face_constraints import built_in_conditions
from pinntk.error.formulation import Formulation, completed
from pinntk.error.fourier_gp import by_process
from pinntk.error.norm import ErrorNorm
from pinntk.error.residuals import ErrorEstimate, Probes
from pinntk.error.scale import Scale, scale_of
from pinntk.error.splines.refinement import Ladder
from pinntk.error.units import Balance
from pinntk.forecast.frozen import Linearised
from pinntk.forecast.linearisation import MOST_ROWS, watched
from pinntk.kernels.finite import FiniteKernel, JacobianKernel
from pinntk.kernels.windows import WindowedKernel
from pinntk.linalg.device import Matrix, kept
from pinntk.linalg.matrices import relative_distance, scaled
from pinntk.networks.model import Model
from pinntk.operators.functionals import Functionals, concatenate
from pinntk.operators.indices import order
from pinntk.problem.forcing import is_homogeneous, of_constants
from pinntk.problem.support import Support, support
from pinntk.problem.terms import Fields, LossTerm, blocks, linearise, term_losses
from pinntk.spectra.dynamics import Dynamics
from pinntk.study.experiment import Experiment
from pinntk.training.objective import Trainable, residuals
from pinntk.training.run import Checkpoint
from pinntk.util.devices import placed
from pinntk.util.precision import float_type
from pinntk.util.sampling import sample, spread_rows

_MOST_PROBED_ROWS = 7500  # of one term
_MOST_FORECAST_POINTS = 512
_NEARLY_ZERO = 0.1  # of the network's size
_ROUND_OFF = 16 * np.finfo(np.float64).eps


@dataclasses.dataclass(frozen=True)
class Inspection:
    """Each part is computed on first use. `spanning` is the kernel of a model with time windows.

    K is taken on at most `most_rows` of each term.
    """

    experiment: Experiment
    state: Trainable
    spanning: FiniteKernel | None = None
    most_rows: int = MOST_ROWS

    @classmethod
    def of(cls, experiment: Experiment, at: Checkpoint) -> "Inspection":
        kernel = at.objective.kernel
        return cls(experiment, at.state, kernel if isinstance(kernel, WindowedKernel) else None)

    @property
    def model(self) -> Model:
        return (self.spanning or self.experiment.finite_kernel).model.with_params(self.state[0])

    @property
    def _kernel(self) -> FiniteKernel:
        return (self.spanning or self.experiment.finite_kernel).at(self.model)

    def residuals(self, terms: Sequence[LossTerm]) -> list[np.ndarray]:
        return [np.asarray(r, np.float64) for r in residuals(self.model, terms, self.state)]

    @functools.cached_property
    def _training_residuals(self) -> list[np.ndarray]:
        return self.residuals(self.experiment.problem.terms)

    def losses(self, terms: Sequence[LossTerm]) -> dict[str, float]:
        return term_losses(terms, np.concatenate(self.residuals(terms)))

    @functools.cached_property
    def solution(self) -> np.ndarray:
        """At the test points, by field and then by point."""
        return self.residuals([self.experiment.solution_term])[0]

    @property
    def fields(self) -> np.ndarray:
        return self.solution.reshape(len(self.experiment.problem.fields), -1)

    @property
    def judged(self) -> np.ndarray:
        """The mask of the fields that the run's verdict is about."""
        return np.isin(self.experiment.problem.fields, self.experiment.study.judged_fields)

    @functools.cached_property
    def posed(self) -> Formulation:
        """The problem that this network is judged on."""
        if self._joined:
            return self._joined.posed
        probes, met = self._stated_probes(self.model), self._met_rows
        counted, fields = self._support(probes), self.fields
        if counted.on_wall.any():
            probes, fields = self._on_walls(probes, counted)
        kept = spread_rows(probes.blocks, _MOST_PROBED_ROWS)[0]
        probes = probes.thinned(_MOST_PROBED_ROWS)
        built = self.experiment.model, self.experiment.problem.region, self.experiment.guarantees
        if known := built_in_conditions(*built, probes.rows.order, len(self.state[1])):
            probes = probes.with_met(*known)
        return completed(
            Formulation(self.experiment, self.model, probes, met[kept], counted, fields)
        )

    @property
    def probes(self) -> Probes:
        return self.posed.probes

    def _stated_probes(self, model: Fields) -> Probes:
        """The held-out terms, linearised about `model`."""
        experiment, terms = self.experiment, self.experiment.held_out_terms
        rows, targets = linearise(terms, model, self.state[1])
        counts = [term.count for term in terms for _ in range(term.pointwise.equations)]
        return Probes(
            rows,
            self._held_out_residuals,
            np.asarray(targets, np.float64),
            blocks(terms),
            experiment.outputs,
            self.solution + np.asarray(experiment.solution_term.linearise()[1]),
            experiment.problem.region.bounds.T,
            frozenset(experiment.problem.held_out.tied),
            self._idle,
            {name: float(value) for name, value in sorted(self.state[1].items())},
            np.repeat(np.arange(len(counts)), counts),
        )

    @functools.cached_property
    def _held_out_residuals(self) -> np.ndarray:
        return np.concatenate(self.residuals(self.experiment.held_out_terms))

    def _support(self, probes: Probes) -> Support:
        """Most problems use every field at every held-out point, which is quick to see."""
        experiment, count = self.experiment, len(self.fields)
        roles, everywhere = experiment.plan.roles, np.zeros(count, bool)
        used = np.abs(np.asarray(probes.rows.atoms.coefficients)).sum(axis=2) > 0
        for term in experiment.held_out_terms:
            if term.name in roles.drawn(roles.interior):
                by_point = used[probes.blocks[term.name]].reshape(-1, term.count, count).any(axis=0)
                everywhere |= by_point.all(axis=0)
        if everywhere.all():
            return Support.everywhere(experiment.test_points, count)
        return support(roles, experiment.test_points)

    def _on_walls(self, probes: Probes, support: Support) -> tuple[Probes, np.ndarray]:
        """The probes and the fields, with each field's outputs at the points of its `support`."""
        count = support.counts.shape[1]
        outputs, fields, values = [], [], []
        for field, points in enumerate(support.points):
            term = self.experiment.problem.solution_term(np.array(points))
            (rows, targets), own = term.linearise(), field * count + np.arange(count)
            outputs.append(rows.take(own))
            fields.append(self.residuals([term])[0][own])
            values.append(fields[-1] + np.asarray(targets)[own])
        moved = dataclasses.replace(probes, outputs=concatenate(outputs), values=np.ravel(values))
        return moved, np.array(fields)

    @functools.cached_property
    def _joined(self) -> "Inspection | None":
        """Jumps between windows are an error that no residual shows, until they are faded out."""
        windows: Any = self.model.apply
        if self.spanning is None or windows.joined:
            return None
        # A kink is no error under a first derivative, and fading it would add a large residual.
        terms = self.experiment.problem.terms
        joined = max(index[windows.time] for term in terms for index in term.pointwise.indices)
        model = dataclasses.replace(self.model, apply=dataclasses.replace(windows, joined=joined))
        return Inspection(self.experiment, self.state, JacobianKernel(model))  # which couples them

    @functools.cached_property
    def correction(self) -> ErrorEstimate:
        if (joined := self._joined) is not None:
            jumps = self.posed.norm.visible(self.fields - joined.fields).ravel()
            return dataclasses.replace(joined.correction, total=joined.correction.total + jumps)
        problem = self.experiment.problem
        found = estimate(self.posed, self._kernel, lambda: self.ladder)
        # At its own training points alone, a network can hide any error.
        top = [t.name for t in problem.terms if order(t.pointwise.indices) == self.rows.order]
        if not (set(top) <= self.probes.tied or problem.held_out.unchecked) or not found.confirmed:
            return found
        return found.unconfirmed(len(self.fields))

    @functools.cached_property
    def ladder(self) -> Ladder:
        return self._joined.ladder if self._joined else ladder_for(self.posed)

    @functools.cached_property
    def errors_by_term(self) -> dict[str, float]:
        """The part of the judged fields' error that each term's residual causes, to first order."""
        parts = self.correction.by_term
        if not parts:
            found = self.posed.norm.of(by_process(self.posed.dimensionless))
            parts = found.in_units(self.posed.units.fields).by_term
        weights = self.field_weights[:, None]
        return {
            name: float(np.linalg.norm(weights * part.reshape(self.fields.shape)))
            for name, part in parts.items()
        }

    @property
    def field_weights(self) -> np.ndarray:
        """Factors that give each judged field the size of the largest, and the others none."""
        sizes = self.scale.sizes * self.judged
        if not sizes.any():
            return 1.0 * self.judged
        return np.divide(sizes.max(), sizes, out=np.zeros(len(sizes)), where=sizes > 0)

    def error_share(self, names: Sequence[str]) -> float:
        sizes = self.errors_by_term
        return sum(sizes[name] for name in names) / (sum(sizes.values()) or 1)

    @functools.cached_property
    def best(self) -> np.ndarray:
        """Our best estimate of the true solution. If that is zero, no error is relative to it."""
        network = self.fields.copy()
        on_wall = self.posed.support.on_wall
        network[on_wall] = self.posed.fields[on_wall]
        best = network.ravel() - self.correction.total
        small = np.linalg.norm(best) < _NEARLY_ZERO * np.linalg.norm(network)
        if small and self._zero_solves():
            return np.zeros_like(best)
        return best

    def _zero_solves(self) -> bool:
        spiked = any(one.kind == "spike" for one in self.experiment.features)
        return (
            np.isfinite(self.loss_at(0)) and is_homogeneous(self.experiment.problem) and not spiked
        )

    @functools.cached_property
    def scale(self) -> Scale:
        """The size against which each field's error is taken."""

        def balance(zero: np.ndarray) -> Balance:
            if self.experiment.problem.linear:
                return Balance.of(self.probes)
            model = jax.tree_util.Partial(_masked, self.model, placed(1.0 - zero))
            return Balance.of(self._stated_probes(model))

        best = self.best.reshape(self.fields.shape)
        return scale_of(best, self.correction, self.posed.norm, balance)

    @functools.cached_property
    def field_errors(self) -> np.ndarray:
        """Each field's estimated relative L2 error, or NaN if it has no size."""
        errors = np.maximum(self.correction.sizes(len(self.fields)), self.correction.scatter)
        return _relative(errors, self.scale.sizes)

    def estimated_error(self) -> float:
        """The estimated relative L2 error of the judged fields in one norm."""
        errors = self.correction.sizes(len(self.fields))
        scatter = np.broadcast_to(self.correction.scatter, errors.shape)
        error = max(np.linalg.norm(errors[self.judged]), np.linalg.norm(scatter[self.judged]))
        return float(error / (self.scale.size_of(self.judged) or np.nan))

    def worst(self, field_errors: np.ndarray) -> float:
        """The largest of the judged fields' errors, or NaN if none has one."""
        return float(np.fmax.reduce(field_errors[self.judged]))

    def forecast_error(self, frozen: Linearised, modes: Dynamics, reach: float) -> float:
        """The worst field's error in the solution that `frozen`, of any network, gets to."""
        move = frozen.solution_after(modes, reach) - self.solution[self._shown]
        return self.worst(self.field_errors_after(move))

    def field_errors_after(self, move: np.ndarray) -> np.ndarray:
        """Each field's relative error once the `outputs` have moved so far."""
        return _relative(self._distances_after(move), self._shown_scale.sizes)

    def error_after(self, move: np.ndarray) -> float:
        """The relative error of the judged fields in one norm, once the `outputs` have moved."""
        distance = np.linalg.norm(self._distances_after(move)[self.judged])
        return float(distance / (self._shown_scale.size_of(self.judged) or np.nan))

    def _distances_after(self, move: np.ndarray) -> np.ndarray:
        moves = np.reshape(move, (len(self.fields), -1)) * ~self.posed.support.on_wall[:, None]
        errors = self.correction.total[self._shown].reshape(moves.shape) + moves
        return np.linalg.norm(self._shown_norm.visible(errors), axis=1)

    @functools.cached_property
    def _shown_norm(self) -> ErrorNorm:
        norm = self.posed.norm
        return norm.on(norm.support.take(self._shown[: len(self._shown) // len(self.fields)]))

    @functools.cached_property
    def _shown_scale(self) -> Scale:
        """`scale`, on the points of the `outputs`."""
        norm, best = self._shown_norm, self.best[self._shown].reshape(len(self.fields), -1)
        shares = norm.counts.sum(axis=1) / np.maximum(self.posed.norm.counts.sum(axis=1), 1)
        own = np.linalg.norm(norm.visible(best), axis=1)
        return dataclasses.replace(
            self.scale, own=own, implied=self.scale.implied * np.sqrt(shares)
        )

    @functools.cached_property
    def outputs(self) -> Functionals:
        return self.experiment.outputs.take(self._shown)

    def loss_at(self, constants: Any) -> float:
        """Of constant fields. NaN under an ansatz, unless a zero network gives the zero field."""
        experiment, problem = self.experiment, self.experiment.problem
        if experiment.study.ansatz and (
            np.any(constants) or np.any(experiment.solution_term.linearise()[1])
        ):
            return np.nan
        built = experiment.own_model is not None and self.probes.blocks.get("")
        if built and np.abs(self.probes.targets[built]).max() > 1e-5 * np.abs(self.solution).max():
            return np.nan  # the model cannot be that constant
        fields = constants + np.zeros(len(problem.fields))
        residuals = of_constants(problem.terms, problem.unknowns, fields)
        return sum(term_losses(problem.terms, np.concatenate(residuals)).values())

    @functools.cached_property
    def _shown(self) -> np.ndarray:
        """The outputs at which forecasts are made."""
        count = len(self.experiment.test_points)
        points = sample(count, _MOST_FORECAST_POINTS)
        return (count * np.arange(len(self.experiment.problem.fields))[:, None] + points).ravel()

    @functools.cached_property
    def rows(self) -> Functionals:
        if self.experiment.problem.linear:
            return self.experiment.rows
        return linearise(self.experiment.problem.terms, self.model, self.state[1])[0]

    @functools.cached_property
    def _watched(self) -> tuple[np.ndarray, dict[str, slice]]:
        return watched(self.experiment.problem.terms, self.most_rows)

    @functools.cached_property
    def _watched_rows(self) -> Functionals:
        sampled = self._watched[0]
        return self.rows if len(sampled) == len(self.rows) else self.rows.take(sampled)

    @functools.cached_property
    def matrix(self) -> Matrix:
        """The finite-width K, on a sample of the rows if they are many."""
        if self.state is self.experiment.start.state and "initial_gram" in vars(self.experiment):
            return self.experiment.initial_gram.part(self._watched[0])
        return kept(self._kernel.matrix(self._watched_rows))

    @property
    def scaled_matrix(self) -> Matrix:
        """`matrix`, scaled so that a sample estimates the norm and the eigenvalues of all of K."""
        counts = [at.stop - at.start for at in self._watched[1].values()]
        shares = np.divide([len(term) for term in self.experiment.problem.terms], counts)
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

    @functools.cached_property
    def _idle(self) -> frozenset[str]:
        """Terms that an embedding or an ansatz meets, so that their block of K is round-off."""
        return frozenset(name for name, met in self._met_equations.items() if met.all())

    @functools.cached_property
    def _met_equations(self) -> dict[str, np.ndarray]:
        """By term, the equations whose residual is round-off against their own parts."""
        problem, found = self.experiment.problem, {}
        waves = np.pi / np.ptp(problem.region.bounds, axis=0)
        sizes = 1e3 * np.finfo(float_type()).eps * np.abs(self.fields).max(axis=1)
        for term, rows in zip(problem.terms, self._training_residuals, strict=True):
            found[term.name] = np.zeros(term.pointwise.equations, bool)
            if not (term.paired or self.experiment.study.ansatz):
                continue
            for number, slopes in enumerate(self.experiment.plan.roles.slopes(term.name)):
                parts = (abs(s) * sizes[f] * np.prod(waves**i) for (f, i), s in slopes.items())
                own = rows.reshape(term.pointwise.equations, -1)[number]
                found[term.name][number] = np.abs(own).max() <= sum(parts)
        return found

    @property
    def _met_rows(self) -> np.ndarray:
        """The mask of the held-out rows that an ansatz makes vanish."""
        roles, masks = self.experiment.plan.roles, []
        for term in self.experiment.held_out_terms:
            vanishes = not term.paired and term.name not in roles.interior
            masks.append(np.repeat(self._met_equations[term.name] & vanishes, term.count))
        return np.concatenate(masks)


def at_start(experiment: Experiment, most_rows: int = MOST_ROWS) -> Inspection:
    return Inspection(experiment, experiment.start.state, most_rows=most_rows)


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


def _relative(errors: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return np.divide(errors, sizes, out=np.full(len(sizes), np.nan), where=sizes > 0)


def _masked(model: Model, factors: jax.Array, x: jax.Array) -> jax.Array:
    return factors * model(x)
