"""A study's training."""

import copy

import jax
import numpy as np

from pinntk.kernels.windows import WindowedKernel
from pinntk.networks.windows import join_windows
from pinntk.study import digest
from pinntk.study.experiment import Experiment
from pinntk.study.initial_kernels import largest_rate
from pinntk.training import loop, trainer
from pinntk.training.checkpoints import CheckpointFiles
from pinntk.training.objective import Objective, Trainable
from pinntk.training.plan import Plan
from pinntk.training.run import Checkpoint, Run
from pinntk.training.step_size import PROBE_STEPS


def stops_of(experiment: Experiment, steps: int | None = None) -> list[int]:
    """Where a run of `steps`, or else of all, is measured. The end of each stage is one."""
    steps = experiment.study.training.total if steps is None else steps
    ends = [end for end in experiment.plan.ends if end <= steps]
    return sorted({*loop.stops(steps, experiment.study.training.checkpoints), *ends})


def lane(experiment: Experiment, stops: list[int]) -> trainer.Trainer:
    experiment.require_room_to_train()
    journal = None
    if experiment.checkpoints:
        journal = CheckpointFiles(
            experiment.checkpoints, digest.digest([digest.of_training(experiment), stops])[0]
        )
    return trainer.Trainer(
        experiment.start,
        experiment.plan,
        lambda: (experiment.initial_gram, largest_rate(experiment)),
        journal,
        _has_finite_slopes(experiment),
    )


def _has_finite_slopes(experiment: Experiment) -> bool:
    """Whether the residuals of the initial network have finite slopes in the fields."""
    if experiment.problem.linear:  # its coefficients were checked when it was set up
        return True
    return all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(experiment.rows))


def train(experiment: Experiment, stops: list[int] | None = None) -> Run:
    """By default the whole budget, measured at the ends of its stages alone."""
    stops = stops or sorted({0, *experiment.plan.ends})
    return trainer.train_together([lane(experiment, stops)], stops)[0]


def sought_step(experiment: Experiment, largest: float) -> float:
    """The step of gradient descent, up to `largest`, at which a pilot run descends."""
    settings = experiment.study.training.model_copy(update={"learning_rate": "auto"})
    plan = Plan(settings, experiment.problem)
    pilot = trainer.Trainer(experiment.start, plan, lambda: (experiment.initial_gram, 1 / largest))
    stops = sorted({0, min(settings.steps, PROBE_STEPS)})
    return trainer.train_together([pilot], stops)[0].learning_rate or largest


def spanning(experiment: Experiment, run: Run) -> Run:
    """The run as one of a model over all windows of time. A window yet to come has the latest."""
    settings, box = experiment.study.training, experiment.problem.box
    if settings.windows == 1:
        return run
    length, states = (
        settings.total // settings.windows,
        dict(zip(run.stops, run.states, strict=True)),
    )

    def whole(step: int, state: Trainable) -> Trainable:
        ends = [length * (k + 1) for k in range(settings.windows)]
        trained = [*(states[end][0] for end in ends[:-1] if end < step), state[0]]
        joined = join_windows(
            experiment.model, box.bounds, settings.windows, trained, experiment.plan.backwards
        )
        return joined.params, state[1]

    model = join_windows(experiment.model, box.bounds, settings.windows)
    kernel = WindowedKernel(model, getattr(experiment.finite_kernel, "paths", ()))
    found, last = copy.copy(run), run.last
    found.states = [whole(*pair) for pair in states.items()]
    found.start = Checkpoint(0, found.states[0], Objective.of(kernel, experiment.problem.terms))
    objective = Objective(kernel, experiment.problem.terms, last.objective.factors)
    found.last = Checkpoint(last.step, whole(*last[:2]), objective, last.optimizer_state)
    return found
