"""A trial of a cure, and what more steps of the same set-up are expected to give."""

import dataclasses
import math

import numpy as np

from pinntk.jobs.trial import comparable
from pinntk.results.record import Json
from pinntk.study.experiment import Experiment
from pinntk.training.description import StageTable

_STEEPEST = 8.0  # the largest power of the steps at which an error is taken to fall
_STEEP = 5.0  # and one at which the optimiser has yet to meet its limit
_FLATTENING = 0.5  # the share of that power that is expected to last
_GAIN = 1.1  # by which a score must fall to count as progress
_ROUND_OFFS = 2.0  # since rounding the weights adds about as much as the arithmetic does
_PATIENCE = 3  # longer runs without progress, after which a set-up is spent


@dataclasses.dataclass(eq=False)
class Trial:
    """One set-up that the search has trained.

    Attributes:
        reason: why it was tried, in a sentence for the report.
        outcome: how it ended, as `TrialRunner.outcome` gives it.
        parent: the trial that it was made from.
        forecast: the error that a kernel predicted for it, if any did.
        longer: whether it is only its parent with more steps.
        helped: whether it beat the best trial before it by more than chance.
        other_seed: the outcome of the same set-up with a second seed, if that was trained.
    """

    experiment: Experiment
    reason: str
    outcome: Json
    parent: "Trial | None" = None
    forecast: float | None = None
    longer: bool = False
    helped: bool | None = None
    other_seed: Json | None = None
    findings: list[Json] | None = None

    @property
    def score(self) -> float:
        return comparable(self.outcome["score"])

    @property
    def last_stage(self) -> StageTable:
        return self.experiment.study.training.last_stage

    @property
    def shorter(self) -> list["Trial"]:
        """The earlier trials of the same set-up, with the shortest first."""
        return [*self.parent.shorter, self.parent] if self.longer and self.parent else []

    @property
    def can_be_resumed(self) -> bool:
        """Whether a longer last stage would begin with the same steps."""
        settings, last = self.experiment.study.training, self.last_stage
        steady = last.method.finds_its_steps or (last.decay == 1 and last.schedule != "cosine")
        timed = last.warmup or last.pseudo_time or (last.adaptive and not last.adaptive.every)
        return bool(steady and not (settings.seeks_its_rate or timed) and settings.windows == 1)

    @property
    def is_spent(self) -> bool:
        """Whether more steps are of no use."""
        if self.score == math.inf or self.outcome["stalled"] or not self.last_stage.steps:
            return True
        scores = [trial.score for trial in [*self.shorter, self]]
        earlier, recent = scores[:-_PATIENCE], scores[-_PATIENCE:]
        return bool(earlier) and min(recent) * _GAIN > min(earlier)

    @property
    def is_at_round_off(self) -> bool:
        """Whether its error is mostly the round-off of the type in which its user runs it."""
        return bool(self.score < _ROUND_OFFS * self.outcome.get("round_off", 0))

    @property
    def is_falling_fast(self) -> bool:
        """Whether the residual still falls so steeply that no extrapolation can be trusted."""
        return bool(self.outcome["residual_power"] > _STEEP)

    @property
    def needs_a_second_solver(self) -> bool:
        """Whether only a refined copy has estimated its error, and could not confirm it."""
        is_joined = self.experiment.study.training.windows > 1  # whose verdict has more time anyway
        is_by_a_copy = "residual_left" in self.outcome and self.findings is None
        return is_by_a_copy and not is_joined and self.outcome["error_range"][1] is None

    def expected_score(self, factor: float) -> float:
        """The score that is expected of `factor` times the steps, by a power law."""
        powers = [self.outcome["residual_power"]]
        for before in self.shorter[-1:]:
            lengthened = self.last_stage.steps / before.last_stage.steps
            powers.append(math.log(before.score / self.score) / math.log(lengthened))
        power = _FLATTENING * np.clip(powers, 0, _STEEPEST).mean()
        return min(trial.score for trial in [*self.shorter, self]) / max(factor, 1) ** power


def residual_power(losses: np.ndarray) -> float:
    """The power of the steps at which the root of these `losses` fell over their last third."""
    lowest = np.minimum.accumulate(np.maximum(losses, np.finfo(losses.dtype).tiny))
    return float(np.log(lowest[2 * len(lowest) // 3]) - np.log(lowest[-1])) / 2 / math.log(1.5)
