"""What a training costs, counted from its sizes, so that equal studies get equal steps anywhere."""

import math
from collections.abc import Sequence

from pinntk.operators.indices import lower_set
from pinntk.results.record import Json
from pinntk.study.experiment import Experiment
from pinntk.training.description import StageTable

# Operations in a second on two CPU cores: in a gradient, and in large products.
_GRADIENT, _PRODUCTS = 2.5e10, 5e10
_STEP = 1e-4  # seconds that any step takes
_STEP_ON_THE_HOST = 5e-3  # and one that is not compiled as a whole
_SAFE = 0.85  # the share of the time left that is planned for
# The verdict and the report of one network, and of a model joined from several, take so many times
# as long as the check of the problem's statement. All of these are mostly compiling.
_FINISHING, _FINISHING_WINDOWS = 1.5, 6.0
_LEAST_CHECKING = 4.0  # seconds


def seconds(experiment: Experiment) -> float:
    """The nominal cost of all of an experiment's steps, in seconds on two CPU cores."""
    settings = experiment.study.training
    return settings.windows * sum(
        t.steps * step_seconds(experiment, t) for t in settings.stages.values()
    )


def step_seconds(experiment: Experiment, table: StageTable) -> float:
    """The nominal cost of one step of a stage, counted from the operations that it takes."""
    sizes, parameters = experiment.plan.batches(table), experiment.model.size
    streams = {
        term.name: min(len(lower_set(term.pointwise.indices)), 2 + len(experiment.study.domain) * 2)
        * sizes.get(term.name, term.count)
        * (term.node_count / term.count)
        for term in experiment.problem.terms
    }
    gradient = 6 * parameters * sum(streams.values()) / _GRADIENT + _STEP
    cost = table.method.step_cost(experiment.plan.rows_in_a_step(table), experiment.model.params)
    algebra = cost.large / _PRODUCTS + cost.small * 20 / _GRADIENT
    return (
        cost.gradients * gradient + algebra + (0 if table.method.is_compiled else _STEP_ON_THE_HOST)
    )


def affordable(
    left: float, experiment: Experiment, timed: Sequence[tuple[Experiment, Json]], compiling: float
) -> float:
    """The nominal cost of the steps that a trial can take, if so many real seconds are `left`.

    `timed` are the trials so far with their outcomes, from which this machine's speed is taken.
    `compiling` is the time that a new set-up takes before its first step.
    """
    optimizer = experiment.study.training.last_stage.name
    alike = [
        (other, outcome)
        for other, outcome in timed
        if other.study.training.last_stage.name == optimizer
    ]
    if not alike:
        return max(_SAFE * left, 0)
    latest, outcome = alike[-1]
    stepping = outcome["training_seconds"]
    if not _was_resumed(latest, outcome):
        stepping = max(stepping - compiling, stepping / 2)
    slowness = stepping / max(outcome["nominal_seconds"], 1e-9)

    left -= min(one["seconds"] - one["training_seconds"] for _, one in alike[-2:])  # to judge it
    if not any(other is experiment for other, _ in alike):
        left -= compiling
    return max(_SAFE * left / max(slowness, 1e-9), 0)


def _was_resumed(experiment: Experiment, outcome: Json) -> bool:
    """Whether a trial went on from a shorter one, and so compiled nothing."""
    return bool(outcome["nominal_seconds"] < seconds(experiment))


def most_steps(experiment: Experiment, room: float) -> float:
    """The largest factor by which an experiment's steps can grow and still fit in `room`.

    `room` is in the nominal seconds of `seconds`. The added steps cost as much as late ones do.
    """
    factor = room / max(seconds(experiment), 1e-9)
    if factor <= 1:
        return factor
    return 1 + (factor - 1) / experiment.study.training.last_stage.method.late_step_cost


def reserve(experiment: Experiment, checking: float) -> float:
    """The seconds for a verdict and a report, if the problem took `checking` seconds to check."""
    factor = _FINISHING if experiment.study.training.windows == 1 else _FINISHING_WINDOWS
    return factor * max(checking, _LEAST_CHECKING)


def scaled(experiment: Experiment, factor: float, last_only: bool = False) -> Experiment:
    """The experiment with `factor` times the steps, in all stages or in the last only."""
    stages = list(experiment.study.training.stages.items())[-1 if last_only else 0 :]
    changes = {f"{place}.steps": math.ceil(factor * table.steps) for place, table in stages}
    changes |= {f"{place}.warmup": int(factor * t.warmup) for place, t in stages if t.warmup}
    return experiment.replace(changes)


def within(experiment: Experiment, allowed: float) -> Experiment:
    """The experiment with its steps halved until they cost at most the `allowed` seconds."""
    over = seconds(experiment) / allowed
    return scaled(experiment, 0.5 ** math.ceil(math.log2(over))) if over > 1 else experiment
