"""Trains the network of an experiment."""

import jax
import numpy as np

from pinntk.study import digest
from pinntk.study.experiment import Experiment
from pinntk.training import loop, trainer
from pinntk.training.checkpoints import CheckpointFiles
from pinntk.training.plan import Plan
from pinntk.training.run import Run
from pinntk.training.step_size import PROBE_STEPS


def stops_of(experiment: Experiment, steps: int | None = None) -> list[int]:
    """The steps at which a run of `steps`, by default all, is measured. Each stage ends at one."""
    steps = experiment.study.training.total if steps is None else steps
    ends = [end for end in experiment.plan.ends if end <= steps]
    return sorted({*loop.stops(steps, experiment.study.training.checkpoints), *ends})


def trainer_of(experiment: Experiment, stops: list[int]) -> trainer.Trainer:
    """All that is needed to train an experiment's network, alone or beside others."""
    experiment.require_room_to_train()
    files = None
    if experiment.checkpoints:
        key, _ = digest.digest([digest.of_training(experiment), stops])
        files = CheckpointFiles(experiment.checkpoints, key)
    return trainer.Trainer(
        experiment.start,
        experiment.plan,
        lambda: (experiment.kernels["finite"].gram, experiment.kernels.largest_rate()),
        files,
        _has_finite_slopes(experiment),
    )


def _has_finite_slopes(experiment: Experiment) -> bool:
    """Whether the residuals of the initial network have finite slopes in the fields."""
    if experiment.problem.linear:  # its coefficients were checked when it was set up
        return True
    return all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(experiment.rows))


def train(experiment: Experiment, stops: list[int] | None = None) -> Run:
    """Trains to the last of the `stops`, which by default are the ends of the stages."""
    stops = stops or sorted({0, *experiment.plan.ends})
    return trainer.train_together([trainer_of(experiment, stops)], stops)[0]


def sought_step(experiment: Experiment, largest: float) -> float:
    """The step of gradient descent, up to `largest`, at which a short probe descends."""
    settings = experiment.study.training.model_copy(update={"learning_rate": "auto"})
    plan = Plan(settings, experiment.problem)
    probe = trainer.Trainer(
        experiment.start, plan, lambda: (experiment.kernels["finite"].gram, 1 / largest)
    )
    stops = sorted({0, min(settings.steps, PROBE_STEPS)})
    return trainer.train_together([probe], stops)[0].learning_rate or largest
