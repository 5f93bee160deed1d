"""What the rules judge by: a checkpoint, the losses before it, and measurements made on demand."""

import dataclasses
import operator
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import jax.numpy as jnp
import numpy as np

from pinntk.error.fourier_gp import frequency_profile
from pinntk.error.interval import OPEN, Range, by_unknown, error_range, field_ranges
from pinntk.error.residuals import FEWEST_ROWS
from pinntk.error.wellposedness import Posedness
from pinntk.forecast.flow import Leg, UnknownKernelError, leg, reach
from pinntk.forecast.interval import Outlook
from pinntk.forecast.linearisation import Frozen, Pilot
from pinntk.results.record import Finding
from pinntk.spectra.dynamics import Dynamics
from pinntk.study.experiment import Experiment
from pinntk.study.runs import spanning
from pinntk.study.snapshot import Inspection
from pinntk.training.description import StageTable
from pinntk.training.run import Checkpoint, Run, Stage, Status, stage_at
from pinntk.util.precision import float_type

_CONCERN = 0.7  # of the target, for an estimate that may be too low
_SPANS = 8
_COARSE = 0.1  # of the target
_FAINT = 0.05  # the share of a residual that a wave can get by chance
_OVERFIT = 10.0
_HARDLY_BETTER = 0.1  # of the zero function's loss


@dataclasses.dataclass(frozen=True)
class Evidence:
    """`history` has the loss at `steps`, and `first` is the network at the first of them.

    `stages` are those of the whole budget. `found` holds the findings of the rules that have been
    checked so far, by cause.
    """

    experiment: Experiment
    checkpoint: Checkpoint
    first: Inspection
    steps: np.ndarray
    history: np.ndarray
    stages: Sequence[Stage]
    status: Status
    trained_as: Checkpoint | None = None  # with time windows, the last one's own checkpoint
    standing: bool = False  # so that the network is judged as it is, whatever steps are left
    own_type: np.dtype | None = None  # in which the user runs the model, if narrower than the job's
    round_off: float = 0.0  # the relative change of the solution when it is computed in `own_type`
    found: dict[str, Finding] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, experiment: Experiment, run: Run) -> "Evidence":
        whole, losses = spanning(experiment, run), (np.arange(len(run.history)), run.history)
        first = Inspection.of(experiment, whole.start)
        return cls(experiment, whole.last, first, *losses, run.stages, run.status, run.last)

    @classmethod
    def before_training(cls, experiment: Experiment) -> "Evidence":
        first, stages = Inspection.of(experiment, experiment.start), experiment.plan.stages(None)
        loss = np.array([sum(first.losses(experiment.problem.terms).values())])
        return cls(
            experiment, experiment.start, first, np.zeros(1, int), loss, stages, Status.finished
        )

    def earlier(self, at: Checkpoint) -> "Evidence":
        """What was known at that checkpoint of the run."""
        losses = self.steps[: at.step + 1], self.history[: at.step + 1]
        return Evidence(self.experiment, at, self.first, *losses, self.stages, Status.finished)

    def ahead(self) -> "Evidence":
        """The same, with the steps that are left counted in."""
        other = dataclasses.replace(self, standing=False, found={})
        vars(other).update(now=self.now, pilot=self.pilot, posed=self.posed)
        return other

    @property
    def diverged(self) -> bool:
        return self.status == Status.diverged

    @cached_property
    def now(self) -> Inspection:
        return self.first if self.diverged else Inspection.of(self.experiment, self.checkpoint)

    @property
    def latest(self) -> tuple[str, StageTable, Stage, int]:
        """The stage of the last step: its place in the study, its table, itself and its steps."""
        step = int(self.steps[-1]) if self.diverged else self.checkpoint.step - 1
        (number, taken), tables = stage_at(self.stages, step), self.experiment.study.training.stages
        return *list(tables.items())[number % len(tables)], self.stages[number], taken + 1

    @cached_property
    def weights(self) -> dict[str, float]:
        pairs = zip(self.experiment.problem.terms, self.checkpoint.objective.factors, strict=True)
        return {term.name: float(term.weight) * float(factor) for term, factor in pairs}

    @cached_property
    def modes(self) -> Dynamics:
        return self.now.linearised.modes(self.weights)

    @cached_property
    def pilot(self) -> Pilot:
        at, now, weights = self.trained_as or self.checkpoint, self.now, self.weights

        def plain() -> Frozen:
            return Frozen(now.matrix, now.linearised.modes(weights), now.linearised.cross)

        stated = all(map(operator.is_, at.objective.terms, self.experiment.problem.terms))
        return Pilot(at, now.outputs, plain if stated and at.state is now.state else None)

    @cached_property
    def outlook(self) -> Outlook:
        """Of the stages of this window of time."""
        count = len(self.experiment.study.training.stages)
        stages = self.stages[
            : count * (1 + stage_at(self.stages, self.checkpoint.step - 1)[0] // count)
        ]
        every_step = len(self.history) > self.steps[-1]
        return Outlook(self.pilot, stages, self.history if every_step else self.history[:0])

    @cached_property
    def unknown_kernel(self) -> str | None:
        """Why the steps ahead cannot be forecast, if they cannot."""
        try:
            _ = self.outlook.course
        except UnknownKernelError as error:
            return str(error)
        return None

    @property
    def left(self) -> int:
        """The steps ahead that are forecast. After a stall no step changes anything."""
        left = max(self.experiment.study.training.total - self.checkpoint.step, 0) * (
            not self.standing
        )
        known = self.diverged or not (left and self.unknown_kernel)
        return left * (known and self.status != Status.stalled)

    @cached_property
    def reach(self) -> float:
        """How many stable steps of gradient descent one whole budget is worth on this network."""
        stages = [s for s in self.stages[: len(self.experiment.study.training.stages)] if s.steps]
        plain = float(sum(stage.steps for stage in stages))
        if self.diverged or all(stage.optimizer.is_descent for stage in stages):
            return plain
        try:
            legs = [leg(self.pilot, stage, 0, self.latest[2].optimizer) for stage in stages]
        except UnknownKernelError:
            return plain
        return reach(self.pilot, legs)

    @cached_property
    def present_error(self) -> float:
        return np.nan if self.diverged else self.now.estimated_error()

    @cached_property
    def error(self) -> float:
        """The relative error at the end of the budget: estimated, or else forecast."""
        return self.errors_ahead[0] if self.left and not self.diverged else self.present_error

    @cached_property
    def errors_ahead(self) -> tuple[float, float, float]:
        """The forecast, and the two ends of its range."""
        return self.outlook.errors(self.now.error_after)

    @cached_property
    def field_errors_ahead(self) -> np.ndarray:
        """For each field, the forecast of its own error and the two ends of its range."""

        def of_field(field: int) -> tuple[float, float, float]:
            return self.outlook.errors(lambda move: self.now.field_errors_after(move)[field])

        return np.array([of_field(field) for field in range(len(self.now.fields))])

    @property
    def worst_error(self) -> float:
        """The largest error of a judged field at the end of the budget."""
        if self.diverged:
            return np.nan
        return self.now.worst(self.field_errors_ahead[:, 0] if self.left else self.now.field_errors)

    @cached_property
    def error_as_is(self) -> float:
        """The worst field's error after one more budget, with nothing changed."""
        return self.now.forecast_error(self.now.linearised, self.modes, self.reach)

    @cached_property
    def flow_times(self) -> tuple[float, float]:
        """Under `modes`, the time that the steps ahead are worth, and that the whole budget is."""
        (_, table, stage, _), fastest = self.latest, float(self.modes.rates[0]) or 1
        whole, ahead = (
            self.reach / fastest,
            self.left / max(self.experiment.study.training.total, 1),
        )
        if stage.optimizer.is_descent and stage.optimizer.learning_rate and len(self.stages) == 1:
            whole = table.steps * stage.optimizer.step_sizes(np.linspace(0, table.steps, 99)).mean()
        return ahead * whole, whole

    @cached_property
    def trained(self) -> dict[str, float]:
        """On the points of the last step."""
        return self.now.losses(self.checkpoint.objective.terms)

    @cached_property
    def held_out(self) -> dict[str, float]:
        return self.now.losses(self.experiment.held_out_terms)

    @property
    def overfitted(self) -> list[str]:
        total, losses = sum(self.trained.values()), self.trained.items()
        return [n for n, own in losses if self.held_out[n] > max(_OVERFIT * own, 3 * total)]

    @cached_property
    def missed(self) -> bool:
        """A shock that slips between the points leaves a spike too thin for the estimate."""
        unseen = bool(self.overfitted) and not self.now.correction.confirmed
        return unseen and sum(self.held_out.values()) > _HARDLY_BETTER * self.now.loss_at(0)

    @property
    def target(self) -> float:
        return self.experiment.study.target

    @property
    def concern(self) -> float:
        return _CONCERN * self.target

    @cached_property
    def posed(self) -> Posedness:
        return Posedness(self.now)

    @property
    def ill_posed(self) -> bool:
        return bool(self.posed.freedom or self.posed.clash or self.posed.misfit)

    @property
    def coarse(self) -> tuple[str | None, float] | None:
        """What round-off hides from every estimate, if that is large against the target.

        It is a coordinate whose neighbouring numbers are far apart, with their gap against its
        side, or else None with the relative round-off of the model's own values.
        """
        box = self.experiment.problem.box
        epsilon = float(jnp.finfo(float_type() if self.own_type is None else self.own_type).eps)
        gaps = epsilon * np.maximum(abs(box.low), abs(box.high)) / (box.high - box.low)
        if gaps.max() > _COARSE * self.target:
            return box.names[gaps.argmax()], gaps.max()
        if self.round_off > _COARSE * self.target:
            return None, self.round_off
        return None

    @property
    def confirmed(self) -> bool:
        sound = not (self.diverged or self.coarse)
        return sound and self.now.correction.confirmed and not self.ill_posed

    @cached_property
    def present_range(self) -> Range:
        """The range of the judged fields' error in one norm, for the network as it stands."""
        return (
            OPEN if self.diverged or self.ill_posed else self._unless_coarse(error_range(self.now))
        )

    @cached_property
    def present_field_ranges(self) -> list[Range]:
        """The range of each field's own error, for the network as it stands."""
        if self.diverged or self.posed.clash or self.posed.misfit:
            return [OPEN] * len(self.experiment.problem.fields)
        pairs = zip(field_ranges(self.now), self.posed.undetermined, strict=True)
        return [OPEN if is_free else self._unless_coarse(found) for found, is_free in pairs]

    def _unless_coarse(self, found: Range) -> Range:
        return found._replace(high=np.inf) if self.coarse else found

    @cached_property
    def error_range(self) -> Range:
        """The range of the judged fields' error in one norm, at the end of the budget."""
        if not self.left or self.diverged or self.ill_posed:
            return self.present_range
        return self._range_ahead(self.present_error, self.present_range, self.errors_ahead)

    @cached_property
    def field_ranges(self) -> list[Range]:
        """The range of each field's own error, at the end of the budget."""
        if not self.left or self.diverged:
            return self.present_field_ranges
        each = self.now.field_errors, self.present_field_ranges, self.field_errors_ahead
        return [self._range_ahead(*parts) for parts in zip(*each, strict=True)]

    def _range_ahead(self, error: float, present: Range, forecast: Sequence[float]) -> Range:
        """A forecast's range, widened by the doubt about the `present` error."""
        _, low, high = forecast
        if present == OPEN:
            return OPEN
        if not np.isfinite(present.high):
            return Range(min(low, 1) * present.low / (error or 1), np.inf)
        margin = present.high - error if self.now.correction.method == "splines" else 0
        return Range(max(low - margin, 0), high + margin)

    @cached_property
    def unknowns(self) -> dict[str, dict[str, Any]]:
        return {} if self.diverged else by_unknown(self.now, self.confirmed)

    @property
    def wrong_unknowns(self) -> list[str]:
        return [
            name for name, one in self.unknowns.items() if one["error_range"].low >= self.target
        ]

    @property
    def failing(self) -> bool:
        """Whether causes are sought."""
        bar = self.target if self.now.correction.confirmed else self.concern
        error, lowest = self.worst_error, self.now.worst(np.array(self.field_ranges)[:, 0])
        doubted = self.left and lowest < self.target and error < 2.5 * bar
        wrong = not (error < bar or doubted) or (self.wrong_unknowns and not self.left)
        return self.missed or bool(wrong or self.coarse)

    @cached_property
    def own(self) -> Leg | None:
        """The latest stage under its optimiser's kernel, if that is known."""
        try:
            return leg(self.pilot, self.latest[2], 0, self.latest[2].optimizer)
        except UnknownKernelError:
            return None

    @cached_property
    def by_time(self) -> np.ndarray:
        """For spans of time: the middle, and the sizes of the error and of the true solution."""
        now, box = self.now, self.experiment.problem.box
        times = self.experiment.test_points[:, box.axis("t")]
        spans = np.minimum(
            (times - times.min()) / (np.ptp(times) or 1) * _SPANS, _SPANS - 1
        ).astype(int)
        parts = now.correction.total, now.posed.norm.visible(now.best.reshape(now.fields.shape))
        squares = [now.field_weights**2 @ part.reshape(now.fields.shape) ** 2 for part in parts]
        counts, *sums = (np.bincount(spans, w) for w in (None, times, *squares))
        middle, *sizes = (each[counts > 0] / counts[counts > 0] for each in sums)
        return np.column_stack([middle, *np.sqrt(sizes)])

    @cached_property
    def largest_term(self) -> str:
        spread = [term.name for term in self.experiment.held_out_terms if len(term) >= FEWEST_ROWS]
        return max(spread or self.held_out, key=self.held_out.__getitem__)

    @property
    def residual_cycles(self) -> float:
        """Across the domain, of the strongest wave in the largest term's residual, or else 0."""
        profile = self.arrays["residual_by_frequency"]
        cycles, share = profile[profile[:, 1].argmax()]
        return float(cycles * (share > _FAINT))

    @cached_property
    def arrays(self) -> dict[str, np.ndarray]:
        """What the findings' pictures show."""
        now, at = self.now, self.now.probes.blocks[self.largest_term]
        points, residuals = np.asarray(now.probes.rows.atoms.points)[at], now.probes.residuals[at]
        # A system has a row for each equation at a point, and the largest of them is shown.
        order = np.argsort(-np.abs(residuals), kind="stable")
        shown = order[np.unique(points[order], axis=0, return_index=True)[1]]
        points, residuals, sides = points[shown], residuals[shown], np.ptp(now.probes.bounds, 1)
        loss = self.modes.components(now.linearised.residuals) ** 2
        freedom, clash = self.posed.freedom, self.posed.clash
        more = {"undetermined": freedom.changes[:, 0].reshape(now.fields.shape)} if freedom else {}
        more |= {"clash": np.column_stack([clash.points, clash.left])} if clash else {}
        more |= {"error_by_time": self.by_time} if "t" in self.experiment.study.domain else {}
        shown = ~now.posed.support.on_wall  # the others' errors are not at the test points
        return more | {
            "held_out_residual": np.column_stack([points, residuals]),
            "residual_by_frequency": frequency_profile(points, residuals, sides),
            "loss_by_rate": np.column_stack([self.modes.rates, loss]),
            "estimated_error": now.correction.total.reshape(now.fields.shape) * shown[:, None],
        }
