"""What the rules judge by: a checkpoint, the losses before it, and measurements made on demand."""

import dataclasses
from functools import cached_property

import numpy as np

from pinntk.diagnosis.inspection import Inspection, at_start
from pinntk.estimates.correction import frequency_profile
from pinntk.estimates.identifiability import Freedom, undetermined
from pinntk.estimates.probes import FEWEST_ROWS
from pinntk.results.record import Finding
from pinntk.spectra.dynamics import Dynamics
from pinntk.studies.setup import Setup
from pinntk.training.run import Checkpoint, Run, Stage, Status

SUCCESS = 0.1  # a relative error below this counts as success
CONCERN = 0.07  # the same with a margin, for an estimate that may be too low
_OVERFIT = 10.0
_HARDLY_BETTER = 0.1  # of the zero function's loss


@dataclasses.dataclass(frozen=True)
class Evidence:
    """`history` has the loss at `steps`, and `first` is the network at the first of them.

    `found` holds the findings of the rules that have been checked so far, by cause.
    """

    setup: Setup
    checkpoint: Checkpoint
    first: Inspection
    steps: np.ndarray
    history: np.ndarray
    learning_rate: float | None
    status: Status
    found: dict[str, Finding] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, setup: Setup, run: Run) -> "Evidence":
        losses = np.arange(len(run.history)), run.history
        return cls(setup, run.last, at_start(setup), *losses, run.learning_rate, run.status)

    @property
    def diverged(self) -> bool:
        return self.status == Status.diverged

    @cached_property
    def now(self) -> Inspection:
        return self.first if self.diverged else Inspection(self.setup, self.checkpoint.state)

    @cached_property
    def weights(self) -> dict[str, float]:
        pairs = zip(self.setup.problem.terms, self.checkpoint.objective.factors, strict=True)
        return {term.name: float(term.weight * factor) for term, factor in pairs}

    @cached_property
    def modes(self) -> Dynamics:
        return self.now.linearised.modes(self.weights)

    def budget(self, after: int = 0, stable: bool = False) -> Stage:
        """The study's steps from `after` on, at their mean size or else at the `stable` one."""
        settings, rate = self.setup.study.training, None if stable else self.learning_rate
        after = min(after, settings.steps)
        optimizer = settings.method(rate and rate * settings.mean_decay_from(after))
        return Stage(optimizer, settings.steps - after)

    @property
    def left(self) -> Stage:
        """After a stall no step changes anything."""
        left = self.budget(after=self.checkpoint.step)
        return left._replace(steps=0) if self.status == Status.stalled else left

    @cached_property
    def present_error(self) -> float:
        return np.nan if self.diverged else self.now.estimated_error()

    @cached_property
    def error(self) -> float:
        """The relative error at the end of the budget: estimated, or else forecast."""
        if self.left.steps and not self.diverged:
            return self.now.forecast_error(self.now.linearised, self.modes, self.left)
        return self.present_error

    @cached_property
    def error_as_is(self) -> float:
        """The same after one more budget, with nothing changed."""
        return self.now.forecast_error(self.now.linearised, self.modes, self.budget(stable=True))

    @cached_property
    def trained(self) -> dict[str, float]:
        """On the points of the last step."""
        return self.now.losses(self.checkpoint.objective.terms)

    @cached_property
    def held_out(self) -> dict[str, float]:
        return self.now.losses(self.setup.held_out_terms)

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
    def failing(self) -> bool:
        bar = SUCCESS if self.now.correction.confirmed else CONCERN
        return self.missed or not self.error < bar

    @cached_property
    def freedom(self) -> Freedom | None:
        return undetermined(self.now.probes)

    @cached_property
    def largest_term(self) -> str:
        spread = [term.name for term in self.setup.held_out_terms if len(term) >= FEWEST_ROWS]
        return max(spread or self.held_out, key=self.held_out.__getitem__)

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
        return {
            "held_out_residual": np.column_stack([points, residuals]),
            "residual_by_frequency": frequency_profile(points, residuals, sides),
            "loss_by_rate": np.column_stack([self.modes.rates, loss]),
            "estimated_error": now.correction.total.reshape(now.fields.shape),
        } | (
            {"undetermined": self.freedom.outputs.reshape(now.fields.shape)} if self.freedom else {}
        )
