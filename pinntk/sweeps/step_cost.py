"""The cost of a step of training, counted from its traced program and so the same on any machine.

Nothing is compiled or run. Work that is done only once in many steps, such as drawing new points or
adapting the weights, is left out.
"""

import dataclasses
from typing import Any, NamedTuple

import jax

from pinntk.study.experiment import Experiment
from pinntk.training.grids import on_grids
from pinntk.training.objective import Objective, Trainable
from pinntk.training.optimizers.base import Optimizer
from pinntk.training.run import Stage
from pinntk.util.programs.operations import SMALL_FACTORISATION, operations


class StageCost(NamedTuple):
    """The number of `steps` of a stage, and the weighted `operations` in each of them."""

    steps: int
    operations: int


def stage_costs(experiment: Experiment) -> list[StageCost]:
    """The cost of each stage of an experiment's training, in every window of time."""
    settings, plan = experiment.study.training, experiment.plan
    costs = [
        StageCost(stage.steps, _of_one_step(experiment, stage, plan.rows_in_a_step(table)))
        for table, stage in zip(settings.stages.values(), plan.stages(1.0), strict=False)
    ]
    return costs * settings.windows


def trained_objective(experiment: Experiment, stage: Stage) -> Objective:
    """The objective that the steps of a stage minimise, with its batches and other controls."""
    state, objective = experiment.start.state, on_grids(experiment.start.objective)
    controls = jax.eval_shape(_started, stage.step_controls, state)
    return dataclasses.replace(objective, controls=controls)


def _of_one_step(experiment: Experiment, stage: Stage, rows: int) -> int:
    """The operations of one step on so many `rows`.

    A trace does not show the turns of a line search, or how seldom a branch is taken. So the step
    counts its cheapest branches, and the optimiser's own `step_cost` supplies the rest.
    """
    optimizer, state = stage.optimizer, experiment.start.state
    objective = trained_objective(experiment, stage)
    stated = optimizer.step_cost(rows, state[0])
    gradient = jax.make_jaxpr(_gradient)(objective, state, 1)
    traced = stated.gradients * operations(gradient.jaxpr)
    if optimizer.is_compiled:
        opt_state = jax.eval_shape(type(optimizer).init, optimizer, state)
        step = jax.make_jaxpr(_step)(optimizer, objective, state, opt_state, 1)
        traced = max(traced, operations(step.jaxpr, branch=min))
    return round(traced + stated.large + SMALL_FACTORISATION * stated.small)


def _started(controls: Any, state: Trainable) -> Any:
    return tuple(control.started(state) for control in controls)


def _gradient(objective: Objective, state: Trainable, number: Any) -> Any:
    return jax.grad(objective.at(number), has_aux=True)(state)


def _step(
    optimizer: Optimizer, objective: Objective, state: Trainable, opt_state: Any, number: Any
) -> Any:
    now = objective.at(number)
    controls = [control.after(now, state) for control in objective.controls]
    return optimizer.step(now, state, opt_state), controls
