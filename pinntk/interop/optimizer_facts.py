"""What is known of the user's optimiser, and the training that this means for a study."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from pinntk.study.load import load_study
from pinntk.study.schema import Study
from pinntk.training.description import StageTable
from pinntk.training.optimizers.base import Optimizer
from pinntk.training.run import Stage
from pinntk.util.pytrees import pytree

StepSizes = Callable[[np.ndarray], np.ndarray]

_TABULATED_STEPS = 4097
_SMALLEST_SHARE = 1e-3  # of a schedule's peak, below which a step no longer tells the peak


class UnknownOptimizer(Optimizer):
    """An optimiser whose rule pinntk does not know, so that its steps are not forecast."""

    label = "your optimiser"


class Moments(NamedTuple):
    """Adam's running means after so many `steps`, listed as the model's parameters are.

    `squares` are the means of the squared gradient, and `unknowns` has those of any unknowns.
    `means`, those of the gradient itself, are given only where Adam's constants are not known
    and have to be checked against these values.
    """

    steps: int
    squares: list[Any]
    unknowns: Mapping[str, Any] = {}
    means: list[Any] | None = None


@dataclasses.dataclass(frozen=True)
class OptimizerFacts:
    """Facts about the user's optimiser. Where one is None, the study's `[training]` table counts.

    Attributes:
        method: the optimiser's name in a study, or `UnknownOptimizer`.
        learning_rate: the size of the present step.
        step_sizes: the whole schedule, as a function of the steps.
        scheduled: whether the user's own code has a schedule.
        moments: Adam's state.
        no_forecast: why the steps ahead cannot be forecast, as a clause.
    """

    method: Any = None
    learning_rate: float | None = None
    step_sizes: StepSizes | None = None
    scheduled: bool = False
    moments: Moments | None = None
    no_forecast: str | None = None

    def unknown(self, reason: str) -> "OptimizerFacts":
        """These facts, for an optimiser that has turned out not to be one that pinntk knows."""
        return dataclasses.replace(self, method=UnknownOptimizer, moments=None, no_forecast=reason)


@pytree
@dataclasses.dataclass(frozen=True)
class TabulatedSchedule:
    """A schedule that is given by its `shares` of the largest step at some `steps` of a stage."""

    steps: Any
    shares: Any

    def share(self, step: Any, xp: Any = jnp) -> Any:
        return xp.interp(step, self.steps, self.shares)


class PresentStage(NamedTuple):
    """The stage that took the latest step: its number, its place in the study, its table, and the
    step at which it began."""

    number: int
    place: str
    table: StageTable
    start: int

    @classmethod
    def of(cls, study: Study, step: int) -> "PresentStage":
        stages, start = list(study.training.stages.items()), 0
        for number, (place, table) in enumerate(stages[:-1]):
            if step <= start + table.steps:
                return cls(number, place, table, start)
            start += table.steps
        return cls(len(stages) - 1, *stages[-1], start)


def has_schedule(table: StageTable) -> bool:
    """Whether the table states a step size that changes."""
    return bool(table.warmup) or table.decay != 1 or table.schedule == "cosine"


def with_unseen_schedule(
    facts: OptimizerFacts, stage: PresentStage, step: int, first: float | None
) -> OptimizerFacts:
    """The facts of an optimiser whose schedule began at `first`, and cannot be read.

    The study's schedule then counts. If it states none, there is no forecast.
    """
    if has_schedule(stage.table):
        return facts
    present = facts.learning_rate
    step_sizes: Any = None
    if first and present is not None:
        step_sizes = functools.partial(np.interp, xp=[stage.start, step], fp=[first, present])
    reason = "its step follows a schedule, and the study's [training] table states none"
    return dataclasses.replace(
        facts, step_sizes=step_sizes, scheduled=True, no_forecast=facts.no_forecast or reason
    )


def study_as_trained(study: Study, step: int, facts: OptimizerFacts) -> Study:
    """The study with the user's optimiser, and with their largest step as its learning rate."""
    stage = PresentStage.of(study, step)
    if facts.method is not None and facts.method != stage.table.optimizer:
        study = load_study(study, {f"{stage.place}.optimizer": facts.method})
        stage = PresentStage.of(study, step)
    if stage.table.method.finds_its_steps:
        return study
    peak = 0.0
    if facts.step_sizes is not None:
        peak = float(_tabulated(stage, step, facts.step_sizes)[1].max())
    elif facts.learning_rate:
        share = float(stage.table.profile.share(np.array(step - stage.start), np))
        if share >= _SMALLEST_SHARE:
            peak = facts.learning_rate / share
    if not peak > 0:
        return study
    # Seven digits, so that a step which was held in float32 is the number that the user wrote.
    return load_study(study, {f"{stage.place}.learning_rate": float(f"{peak:.7g}")})


def stages_as_trained(
    stages: list[Stage], study: Study, step: int, facts: OptimizerFacts
) -> list[Stage]:
    """The `stages` of a `study_as_trained`, with the user's schedule in the present one."""
    present = PresentStage.of(study, step)
    optimizer = stages[present.number].optimizer
    if facts.step_sizes is None or not optimizer.learning_rate:
        return stages
    steps, sizes = _tabulated(present, step, facts.step_sizes)
    schedule: Any = TabulatedSchedule(steps, sizes / optimizer.learning_rate)
    stages = list(stages)
    optimizer = dataclasses.replace(optimizer, profile=schedule)
    stages[present.number] = stages[present.number]._replace(optimizer=optimizer)
    return stages


def _tabulated(stage: PresentStage, step: int, step_sizes: StepSizes) -> tuple[Any, np.ndarray]:
    """Steps of the stage, counted from its start, and their sizes."""
    taken = step - stage.start
    spread = np.linspace(0, max(stage.table.steps, taken), _TABULATED_STEPS).round()
    steps = np.union1d(spread, [max(taken - 1, 0), taken])
    return steps, np.asarray(step_sizes(steps.astype(int) + stage.start), float)
