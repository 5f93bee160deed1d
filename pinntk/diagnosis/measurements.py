"""The evidence about a real run. `evidence.py` says what each measurement is."""

# The attributes of `Evidence` are read-only properties here, which mypy takes for a mismatch.
# mypy: disable-error-code="override"

from functools import cached_property

import jax.numpy as jnp
import numpy as np

from pinntk.diagnosis import undefined_terms
from pinntk.diagnosis.assessment import Assessment
from pinntk.diagnosis.evidence import (
    Evidence,
    Steps,
    StrandedUnknown,
    Undetermined,
    Unreached,
    overfitted,
)
from pinntk.diagnosis.frequencies import frequency_profile
from pinntk.diagnosis.starts import Start
from pinntk.diagnosis.unknown_steps import step_sizes
from pinntk.error.consistency import Incompatibility
from pinntk.error.estimate import SteepestPlace
from pinntk.error.exact import root_mean_square
from pinntk.error.face_constraints import is_piecewise_linear
from pinntk.error.growth import amplification
from pinntk.error.residuals import FEWEST_ROWS
from pinntk.error.thresholds import THRESHOLDS
from pinntk.forecast.flow import forecast, modes_removed, round_off_steps
from pinntk.forecast.linearisation import Linearisation
from pinntk.geometry.box import Face
from pinntk.problem.singularities import Feature
from pinntk.study.materials import Materials, materials_of
from pinntk.training.controls.ceiling import Ceiling, Peak
from pinntk.util.precision import float_type

_SPANS = 8  # of time, in which the error is measured


class Measurements(Evidence):
    """The `Evidence` of one assessed run. Each costly measurement is made on first use.

    Attributes:
        now: the snapshot that is measured, which after a divergence is the first one.
    """

    def __init__(self, assessment: Assessment) -> None:
        snapshot = assessment.snapshot
        experiment, users_run = snapshot.experiment, snapshot.users_run
        self.assessment = assessment
        self.snapshot = snapshot
        self.now = snapshot.last_sound
        self.experiment = experiment
        self.accuracy = assessment.accuracy

        self.status = snapshot.status
        self.step = snapshot.checkpoint.step
        self.steps_ahead = assessment.steps_ahead
        self.history = snapshot.history
        self.in_users_loop = users_run is not None
        self.dtype = float_type()
        if users_run is not None and users_run.dtype is not None:
            self.dtype = users_run.dtype
        self.target = assessment.target
        self.round_off = assessment.round_off

        terms, roles = experiment.problem.terms, experiment.plan.roles
        self.box = experiment.problem.box
        self.is_linear = experiment.problem.linear
        self.fields = experiment.problem.fields
        self.point_counts = {term.name: term.count for term in terms}
        self.stated_weights = {term.name: float(term.weight) for term in terms}
        self.interior = roles.interior
        self.equations = roles.equations
        everywhere = roles.equations + roles.constraints
        self.conditions = [term.name for term in terms if term.name not in everywhere]

        self.has_an_unmatched_flux = bool(experiment.problem.layer_notes)

        self.parameters = experiment.model.size
        self.smoothness = experiment.network_smoothness() if experiment.own_model is None else None
        self.can_scale_inputs = bool(experiment.networks.with_scaled_inputs())
        self.has_random_features = experiment.networks.has_only_random_features

    @cached_property
    def steps(self) -> Steps:
        _, table, stage, taken = self.snapshot.latest
        plan = self.experiment.plan
        return Steps(
            method=table.method,
            taken=taken,
            learning_rate=stage.optimizer.learning_rate,
            is_stated=table.stated_rate is not None,
            final_share=stage.optimizer.profile.share(np.array(stage.steps), np),
            batch=min(plan.batches(table).values(), default=None),
            adapts_weights="weights" in stage.controls,
            moves=plan.moves,
            is_noisy=plan.is_noisy,
            keeps_its_loss=not (plan.settings.then or table.adaptive),
            windows=plan.settings.windows,
        )

    # The error.

    @cached_property
    def failing(self) -> bool:
        assessment, accuracy = self.assessment, self.accuracy
        if self.round_off or self._misses_a_spike:
            return True
        lows = [one["error_range"].low for one in assessment.unknowns.values()]
        if not self.steps_ahead and any(low >= self.target for low in lows):
            return True
        bar = self.target if accuracy.estimate.confirmed else THRESHOLDS.concern * self.target
        lowest = accuracy.worst(np.array([one.low for one in assessment.field_intervals]))
        if self.steps_ahead and lowest < self.target:
            bar *= THRESHOLDS.forecast_leeway
        # No cause lies in training for the part of the error that only more data would remove.
        errors = np.sqrt(np.maximum(assessment.field_errors**2 - accuracy.errors_from_data**2, 0))
        return assessment.is_broken or not accuracy.worst(errors) < bar

    @property
    def _misses_a_spike(self) -> bool:
        """Whether a shock has slipped between the points, where no estimator has resolved it."""
        if self.accuracy.estimate.confirmed or not overfitted(self, THRESHOLDS):
            return False
        held_out = sum(self.held_out_losses.values())
        return held_out > THRESHOLDS.hardly_better * self.accuracy.loss_at(0)

    @cached_property
    def error(self) -> float:
        return self.accuracy.worst(self.accuracy.field_errors)

    @cached_property
    def errors_by_term(self) -> dict[str, float]:
        return self.accuracy.errors_by_term

    @cached_property
    def _estimated_error(self) -> np.ndarray:
        return self.accuracy.estimate.total.reshape(self.accuracy.fields.shape)

    @cached_property
    def error_by_time(self) -> np.ndarray:
        accuracy = self.accuracy
        times = self.experiment.test_points[:, self.box.axis("t")]
        shares = (times - times.min()) / (np.ptp(times) or 1)
        spans = np.minimum(shares * _SPANS, _SPANS - 1).astype(int)
        counts = np.bincount(spans)

        def means(values: np.ndarray) -> np.ndarray:
            return np.bincount(spans, values)[counts > 0] / counts[counts > 0]

        def sizes(fields: np.ndarray) -> np.ndarray:
            return np.sqrt(means(accuracy.field_weights**2 @ fields**2))

        solution = accuracy.formulation.norm.visible(accuracy.best)
        return np.column_stack([means(times), sizes(self._estimated_error), sizes(solution)])

    @cached_property
    def amplification(self) -> float:
        return 1 if self.accuracy.estimate.confirmed else amplification(self.accuracy.formulation)

    @cached_property
    def solution_size(self) -> float:
        return root_mean_square(self.accuracy.best)

    @cached_property
    def field_sizes(self) -> dict[str, float]:
        study = self.experiment.study
        if not self.experiment.problem.linear or study.ansatz:
            return {}
        sizes = zip(study.fields, self.accuracy.known_sizes, strict=True)
        return {name: size for name, size in sizes if np.isfinite(size)}

    @cached_property
    def steepest(self) -> SteepestPlace | None:
        return self.accuracy.steepest

    @cached_property
    def stranded_unknown(self) -> StrandedUnknown | None:
        if self.assessment.stranded_unknown is None:
            return None
        name, distance = self.assessment.stranded_unknown
        one = self.assessment.unknowns[name]
        largest = step_sizes(self.snapshot.latest.stage).max()
        return StrandedUnknown(name, one["value"], one["estimate"], one["range"], distance, largest)

    # The statement of the problem. Only what the verdict takes for a fault is one here.

    @cached_property
    def materials(self) -> Materials | None:
        return materials_of(self.experiment.study)

    @cached_property
    def features(self) -> list[Feature]:
        return self.experiment.features

    @cached_property
    def peak(self) -> Peak | None:
        if any(isinstance(one, Ceiling) for one in self.snapshot.latest.stage.step_controls):
            return None
        peaks = [
            ceiling.highest(term)
            for ceiling in Ceiling.where_needed(self.experiment.plan.roles)
            for term in self.experiment.problem.terms
            if term.name in ceiling.ceilings and term.name in self.equations
        ]
        return max(peaks, key=lambda peak: peak.share, default=None)

    @cached_property
    def time_direction(self) -> int:
        if self.accuracy.well_posedness.ends:
            return -1
        return 1 if self.accuracy.well_posedness.starts else 0

    @cached_property
    def constant_solution(self) -> tuple[np.ndarray, float] | None:
        constants = self.accuracy.well_posedness.constants if self.assessment.fault else None
        return None if constants is None else (constants, self.accuracy.loss_at(constants))

    @cached_property
    def incompatibility(self) -> Incompatibility | None:
        return self.accuracy.well_posedness.incompatibility if self.assessment.fault else None

    @cached_property
    def misfit(self) -> dict[str, float]:
        return self.accuracy.well_posedness.misfit if self.assessment.fault else {}

    @cached_property
    def undetermined(self) -> Undetermined | None:
        null_space = self.accuracy.well_posedness.null_space if self.assessment.fault else None
        if null_space is None:
            return None
        problem, roles = self.experiment.problem, self.experiment.plan.roles
        free_fields, free_unknowns = self.accuracy.formulation.undetermined
        fields = [problem.fields[k] for k in np.flatnonzero(free_fields)]
        unknowns = [sorted(problem.unknowns)[k] for k in np.flatnonzero(free_unknowns)]
        used = {problem.fields[k] for term in problem.terms for k in roles.fields_of(term.name)}
        unused = [name for name in fields if name not in used]
        lacking = self._lacking_conditions(null_space.changes[:, 0]) if fields else []
        return Undetermined(null_space.response, fields, unknowns, unused, lacking)

    def _lacking_conditions(self, change: np.ndarray) -> list[str]:
        """The missing conditions, with the faces on which a free `change` is largest first."""
        box, points = self.box, self.experiment.test_points
        squares = (change.reshape(-1, len(points)) ** 2).sum(axis=0)

        def size_near(face: Face) -> float:
            distances = np.abs(points[:, face.axis] - box.position(face))
            return float(squares[distances <= np.quantile(distances, 0.1)].mean())

        formulation = self.accuracy.formulation
        faces = sorted(formulation.bare_faces, key=size_near, reverse=True)
        named = [f"a condition on {box.names[f.axis]} = {box.position(f):g}" for f in faces]
        return formulation.missing_at_start + named

    @cached_property
    def start(self) -> Start:
        """The initial network, which the remedy for a term that is not finite also needs."""
        return Start(self.experiment)

    @cached_property
    def failing_points(self) -> dict[str, int]:
        return self.start.failing_terms()

    @cached_property
    def undefined_at_start(self) -> dict[str, list[str]]:
        return undefined_terms.at_start(self.experiment, self.failing_points)

    @cached_property
    def bounded_operations(self) -> list[str]:
        return undefined_terms.bounded_operations(self.experiment)

    # The network.

    @cached_property
    def operator_order(self) -> int:
        return self.now.network.rows.order

    @cached_property
    def is_piecewise_linear(self) -> bool:
        return is_piecewise_linear(self.experiment.model, self.accuracy.formulation.system.bounds)

    # The residuals.

    @cached_property
    def training_losses(self) -> dict[str, float]:
        return self.now.network.losses(self.snapshot.checkpoint.objective.terms)

    @cached_property
    def held_out_losses(self) -> dict[str, float]:
        return self.now.network.held_out_losses

    @cached_property
    def quadrature_losses(self) -> dict[str, tuple[float, float]]:
        network, problem = self.now.network, self.experiment.reference.problem
        names = [name for name, one in problem.statements.items() if one.has_a_quadrature]
        if not names:
            return {}
        finer = network.losses(network.reference.with_finer_quadrature.problem.terms)
        stated = network.losses(problem.terms)
        return {name: (stated[name], finer[name]) for name in names}

    @cached_property
    def largest_term(self) -> str:
        spread = [term.name for term in self.experiment.held_out_terms if len(term) >= FEWEST_ROWS]
        return max(spread or self.held_out_losses, key=self.held_out_losses.__getitem__)

    @cached_property
    def _largest_residual(self) -> tuple[np.ndarray, np.ndarray]:
        """The largest term's held-out points, and the largest residual of its equations at each."""
        system = self.accuracy.formulation.system
        rows = system.blocks[self.largest_term]
        points, residuals = np.asarray(system.rows.atoms.points)[rows], system.residuals[rows]
        order = np.argsort(-np.abs(residuals), kind="stable")
        kept = order[np.unique(points[order], axis=0, return_index=True)[1]]
        return points[kept], residuals[kept]

    @cached_property
    def _residual_by_frequency(self) -> np.ndarray:
        sides = np.ptp(self.accuracy.formulation.system.bounds, 1)
        return frequency_profile(*self._largest_residual, sides)

    @cached_property
    def residual_cycles(self) -> float:
        profile = self._residual_by_frequency
        cycles, share = profile[profile[:, 1].argmax()]
        return float(cycles) if share > THRESHOLDS.faint_wave else 0.0

    @cached_property
    def residual_peak(self) -> np.ndarray:
        points, residuals = self._largest_residual
        return points[np.abs(residuals).argmax()]

    # The kernel, and what it forecasts.

    @property
    def linearisation(self) -> Linearisation:
        return self.snapshot.linearisation

    @cached_property
    def _initial_linearisation(self) -> Linearisation:
        """The first network that was seen, under the present weights."""
        return self.snapshot.first.linearisation.reweighted(self.linearisation.weights)

    @cached_property
    def kernel_rows(self) -> int:
        return len(self.linearisation.residuals)

    @cached_property
    def term_rates(self) -> dict[str, float]:
        return self.linearisation.term_rates

    @cached_property
    def initial_term_rates(self) -> dict[str, float]:
        return self._initial_linearisation.term_rates

    @cached_property
    def mode_counts(self) -> tuple[int, int]:
        def count(rates: np.ndarray) -> int:
            least = np.finfo(float_type()).eps ** THRESHOLDS.counted_mode_power
            return int((rates > least * rates[0]).sum())

        initial = self._initial_linearisation.modes
        return count(initial.rates), count(self.linearisation.modes.rates)

    @cached_property
    def stability_limit(self) -> float:
        initial = self._initial_linearisation.modes
        return min(initial.stability_limit, self.linearisation.modes.stability_limit)

    @cached_property
    def preconditioned_rate(self) -> float | None:
        own = self.snapshot.forecaster.latest_kernel
        return float(own.modes.rates[0]) if own else None

    @cached_property
    def equivalent_steps(self) -> float:
        return self.snapshot.forecaster.equivalent_steps

    @cached_property
    def budget_time(self) -> float:
        """The time of gradient flow that one whole budget is worth."""
        _, table, stage, _ = self.snapshot.latest
        optimizer = stage.optimizer
        if optimizer.is_descent and optimizer.learning_rate and len(self.snapshot.stages) == 1:
            return table.steps * optimizer.step_sizes(np.linspace(0, table.steps, 99)).mean()
        return self.equivalent_steps / (float(self.linearisation.modes.rates[0]) or 1)

    @cached_property
    def _loss_by_mode(self) -> np.ndarray:
        return self.linearisation.modes.components(self.linearisation.residuals) ** 2

    @property
    def loss_by_rate(self) -> np.ndarray:
        """A table of each mode's rate, and the part of the loss that lies in it."""
        return np.column_stack([self.linearisation.modes.rates, self._loss_by_mode])

    @cached_property
    def slow_share(self) -> float:
        modes = self.linearisation.modes
        # What the steps ahead will remove is no cause of the failure that is forecast.
        ahead = self.steps_ahead / max(self.experiment.study.training.total, 1)
        left = modes.residuals(self.linearisation.residuals, ahead * self.budget_time)[0]
        loss = modes.components(left) ** 2
        slow = modes.rates * self.budget_time < THRESHOLDS.slow_mode
        return float(loss[slow].sum() / (loss.sum() or 1))

    @cached_property
    def beyond_any_optimiser(self) -> Unreached:
        modes, residuals = self.linearisation.modes, self.linearisation.residuals
        longest = round_off_steps() / float(modes.rates[0] or 1)
        left = modes.residuals(residuals, longest)[0]
        loss_left = np.sum((modes.root_weights * left) ** 2)
        loss = np.sum((modes.root_weights * residuals) ** 2)
        return Unreached(modes_removed(modes, longest), float(loss_left / (loss or 1)), 1 / longest)

    @cached_property
    def below_round_off(self) -> Unreached:
        modes, loss = self.linearisation.modes, self._loss_by_mode
        floor = float(jnp.finfo(self.dtype).eps) * modes.rates[0]
        share = float(loss[modes.rates < floor].sum() / (loss.sum() or 1))
        return Unreached(modes_removed(modes, 0.01 / (floor or 1)), share, floor)

    @cached_property
    def error_if_continued(self) -> float:
        return self.snapshot.forecast_error(self.linearisation, self.equivalent_steps)

    @cached_property
    def balanced_weights(self) -> dict[str, float]:
        """The weights that bring every term's largest rate up to that of the fastest."""
        return self.linearisation.balanced_weights()

    @cached_property
    def error_if_balanced(self) -> float:
        balanced = self.linearisation.reweighted(self.balanced_weights)
        return self.snapshot.forecast_error(balanced, self.equivalent_steps)

    @cached_property
    def calm_error(self) -> float | None:
        own = self.snapshot.forecaster.latest_kernel
        optimizer = self.snapshot.latest.stage.optimizer
        if not own:
            return None
        stable = min(optimizer.learning_rate, optimizer.edge / float(own.modes.rates[0] or 1))
        time = THRESHOLDS.calm_share * self.steps.taken * stable
        move = forecast(own, time).moves[0]
        return self.accuracy.worst(self.accuracy.field_errors_after(move))

    def arrays(self) -> dict[str, np.ndarray]:
        """The arrays that the pictures of the findings show, apart from `loss_by_rate`."""
        accuracy, found = self.accuracy, {}
        if null_space := accuracy.well_posedness.null_space:
            found["undetermined"] = null_space.changes[:, 0].reshape(accuracy.fields.shape)
        if incompatibility := accuracy.well_posedness.incompatibility:
            found["clash"] = np.column_stack([incompatibility.points, incompatibility.left])
        if self.box.time is not None:
            found["error_by_time"] = self.error_by_time
        band, free = accuracy.estimate.band, accuracy.estimate.free
        if band is not None and free is not None and self.assessment.confirmed:
            found |= {"band": band, "left_free": free}
        support = accuracy.formulation.support
        counts = support.counts & ~support.on_wall[:, None]  # whose errors are at other points
        return found | {
            "held_out_residual": np.column_stack(self._largest_residual),
            "residual_by_frequency": self._residual_by_frequency,
            "estimated_error": np.where(counts, self._estimated_error, np.nan),
        }
