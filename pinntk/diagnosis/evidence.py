"""What the rules judge by: a checkpoint, the losses before it, and measurements made on demand."""

import dataclasses
from functools import cached_property

import numpy as np

from pinntk.diagnosis.assessment import Assessment
from pinntk.error.accuracy import Accuracy
from pinntk.error.fourier_gp import frequency_profile
from pinntk.error.residuals import FEWEST_ROWS
from pinntk.error.wellposedness import WellPosedness
from pinntk.results.record import Finding
from pinntk.study.experiment import Experiment
from pinntk.study.snapshot import Snapshot

_CONCERN = 0.7  # of the target, for an estimate that may be too low
_SPANS = 8
_FAINT = 0.05  # the share of a residual that a wave can get by chance
_OVERFIT = 10.0
_HARDLY_BETTER = 0.1  # of the zero function's loss


@dataclasses.dataclass(frozen=True)
class Evidence:
    """The measurements of a run by which the rules find its causes, each made on first use.

    `found` holds the findings of the rules that have been checked so far, by cause.
    """

    assessment: Assessment
    found: dict[str, Finding] = dataclasses.field(default_factory=dict)

    @property
    def snapshot(self) -> Snapshot:
        return self.assessment.snapshot

    @property
    def experiment(self) -> Experiment:
        return self.snapshot.experiment

    @property
    def now(self) -> Snapshot:
        return self.snapshot.last_sound

    @property
    def accuracy(self) -> Accuracy:
        return self.assessment.accuracy

    @property
    def posed(self) -> WellPosedness:
        return self.accuracy.well_posedness

    @property
    def left(self) -> int:
        return self.assessment.steps_ahead

    @property
    def standing(self) -> bool:
        return self.snapshot.users_run is not None

    @cached_property
    def error_as_is(self) -> float:
        """The worst field's error after one more budget, with nothing changed."""
        return self.now.forecast_error(
            self.now.linearised, self.snapshot.modes, self.snapshot.reach
        )

    @cached_property
    def flow_times(self) -> tuple[float, float]:
        """Under `modes`, the time that the steps ahead are worth, and that the whole budget is."""
        (_, table, stage, _), fastest = (
            self.snapshot.latest,
            float(self.snapshot.modes.rates[0]) or 1,
        )
        whole, ahead = (
            self.snapshot.reach / fastest,
            self.left / max(self.experiment.study.training.total, 1),
        )
        if (
            stage.optimizer.is_descent
            and stage.optimizer.learning_rate
            and len(self.snapshot.stages) == 1
        ):
            whole = table.steps * stage.optimizer.step_sizes(np.linspace(0, table.steps, 99)).mean()
        return ahead * whole, whole

    @cached_property
    def trained(self) -> dict[str, float]:
        """On the points of the last step."""
        return self.now.network.losses(self.snapshot.checkpoint.objective.terms)

    @cached_property
    def held_out(self) -> dict[str, float]:
        return self.now.network.held_out_losses

    @property
    def overfitted(self) -> list[str]:
        total, losses = sum(self.trained.values()), self.trained.items()
        return [n for n, own in losses if self.held_out[n] > max(_OVERFIT * own, 3 * total)]

    @cached_property
    def missed(self) -> bool:
        """A shock that slips between the points leaves a spike too thin for the estimate."""
        unseen = bool(self.overfitted) and not self.accuracy.estimate.confirmed
        return unseen and sum(self.held_out.values()) > _HARDLY_BETTER * self.accuracy.loss_at(0)

    @property
    def target(self) -> float:
        return self.experiment.study.target

    @property
    def concern(self) -> float:
        return _CONCERN * self.target

    @property
    def wrong_unknowns(self) -> list[str]:
        return [
            name
            for name, one in self.assessment.unknowns.items()
            if one["error_range"].low >= self.target
        ]

    @property
    def failing(self) -> bool:
        """Whether causes are sought."""
        bar = self.target if self.accuracy.estimate.confirmed else self.concern
        error, lowest = (
            self.accuracy.worst(self.assessment.field_errors),
            self.accuracy.worst(np.array(self.assessment.field_intervals)[:, 0]),
        )
        doubted = self.left and lowest < self.target and error < 2.5 * bar
        wrong = not (error < bar or doubted) or (self.wrong_unknowns and not self.left)
        return self.missed or bool(wrong or self.assessment.round_off)

    @cached_property
    def by_time(self) -> np.ndarray:
        """For spans of time: the middle, and the sizes of the error and of the true solution."""
        accuracy, box = self.accuracy, self.experiment.problem.box
        times = self.experiment.test_points[:, box.axis("t")]
        spans = np.minimum(
            (times - times.min()) / (np.ptp(times) or 1) * _SPANS, _SPANS - 1
        ).astype(int)
        parts = accuracy.estimate.total, accuracy.formulation.norm.visible(accuracy.best)
        squares = [
            accuracy.field_weights**2 @ part.reshape(accuracy.fields.shape) ** 2 for part in parts
        ]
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
        accuracy, at = self.accuracy, self.accuracy.formulation.system.blocks[self.largest_term]
        points, residuals = (
            np.asarray(accuracy.formulation.system.rows.atoms.points)[at],
            accuracy.formulation.system.residuals[at],
        )
        # A system has a row for each equation at a point, and the largest of them is shown.
        order = np.argsort(-np.abs(residuals), kind="stable")
        shown = order[np.unique(points[order], axis=0, return_index=True)[1]]
        points, residuals, sides = (
            points[shown],
            residuals[shown],
            np.ptp(accuracy.formulation.system.bounds, 1),
        )
        loss = self.snapshot.modes.components(self.now.linearised.residuals) ** 2
        null_space, incompatibility = self.posed.null_space, self.posed.incompatibility
        more = (
            {"undetermined": null_space.changes[:, 0].reshape(accuracy.fields.shape)}
            if null_space
            else {}
        )
        more |= (
            {"clash": np.column_stack([incompatibility.points, incompatibility.left])}
            if incompatibility
            else {}
        )
        more |= {"error_by_time": self.by_time} if "t" in self.experiment.study.domain else {}
        shown = (
            ~accuracy.formulation.support.on_wall
        )  # the others' errors are not at the test points
        return more | {
            "held_out_residual": np.column_stack([points, residuals]),
            "residual_by_frequency": frequency_profile(points, residuals, sides),
            "loss_by_rate": np.column_stack([self.snapshot.modes.rates, loss]),
            "estimated_error": accuracy.estimate.total.reshape(accuracy.fields.shape)
            * shown[:, None],
        }
