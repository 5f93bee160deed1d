"""What a training costs, counted from its sizes, so that equal studies get equal steps anywhere."""

import math

from pinntk.operators.indices import lower_set
from pinntk.study.experiment import Experiment
from pinntk.training.description import StageTable

# Operations in a second on two CPU cores: in a gradient, and in large products.
_GRADIENT, _PRODUCTS = 2.5e10, 5e10
_STEP = 1e-4  # seconds that any step takes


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
        for term in experiment.problem.terms
    }
    gradient = 6 * parameters * sum(streams.values()) / _GRADIENT + _STEP
    cost = table.method.step_cost(experiment.plan.rows_in_a_step(table), experiment.model.params)
    return cost.gradients * gradient + cost.large / _PRODUCTS + cost.small * 20 / _GRADIENT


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
