"""A study's training."""

import copy

import jax
import numpy as np

from pinntk.kernels.windows import WindowedKernel
from pinntk.networks.windows import windowed
from pinntk.studies import identity
from pinntk.studies.examining import largest_rate
from pinntk.studies.setup import Setup
from pinntk.training import loop, running
from pinntk.training.journal import Journal
from pinntk.training.objective import Objective, Trainable
from pinntk.training.plan import Plan
from pinntk.training.run import Checkpoint, Run
from pinntk.training.step_size import PILOT_STEPS


def stops_of(setup: Setup, steps: int | None = None) -> list[int]:
    """Where a run of `steps`, or else of all, is measured. The end of each stage is one."""
    steps = setup.study.training.total if steps is None else steps
    ends = [end for end in setup.plan.ends if end <= steps]
    return sorted({*loop.stops(steps, setup.study.training.checkpoints), *ends})


def lane(setup: Setup, stops: list[int]) -> running.Lane:
    setup.require_room_to_train()
    journal = None
    if setup.checkpoints:
        journal = Journal(
            setup.checkpoints, identity.digest([identity.of_training(setup), stops])[0]
        )
    return running.Lane(
        setup.start,
        setup.plan,
        lambda: (setup.initial_gram, largest_rate(setup)),
        journal,
        _has_finite_slopes(setup),
    )


def _has_finite_slopes(setup: Setup) -> bool:
    """Whether the residuals of the initial network have finite slopes in the fields."""
    if setup.problem.linear:  # its coefficients were checked when it was set up
        return True
    return all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(setup.rows))


def train(setup: Setup, stops: list[int] | None = None) -> Run:
    """By default the whole budget, measured at the ends of its stages alone."""
    stops = stops or sorted({0, *setup.plan.ends})
    return running.train([lane(setup, stops)], stops)[0]


def sought_step(setup: Setup, largest: float) -> float:
    """The step of gradient descent, up to `largest`, at which a pilot run descends."""
    settings = setup.study.training.model_copy(update={"learning_rate": "auto"})
    plan = Plan(settings, setup.problem)
    pilot = running.Lane(setup.start, plan, lambda: (setup.initial_gram, 1 / largest))
    stops = sorted({0, min(settings.steps, PILOT_STEPS)})
    return running.train([pilot], stops)[0].learning_rate or largest


def spanning(setup: Setup, run: Run) -> Run:
    """The run as one of a model over all windows of time. A window yet to come has the latest."""
    settings, box = setup.study.training, setup.problem.box
    if settings.windows == 1:
        return run
    length, states = (
        settings.total // settings.windows,
        dict(zip(run.stops, run.states, strict=True)),
    )

    def whole(step: int, state: Trainable) -> Trainable:
        ends = [length * (k + 1) for k in range(settings.windows)]
        params = [states[end][0] if end < step else state[0] for end in ends]
        params = params[::-1] if setup.plan.backwards else params
        return windowed(setup.model, box.axis("t"), box.bounds["t"], params).params, state[1]

    model = windowed(
        setup.model, box.axis("t"), box.bounds["t"], [setup.model.params] * settings.windows
    )
    kernel = WindowedKernel(model, getattr(setup.finite_kernel, "paths", ()))
    found, last = copy.copy(run), run.last
    found.states = [whole(*pair) for pair in states.items()]
    found.start = Checkpoint(0, found.states[0], Objective.of(kernel, setup.problem.terms))
    objective = Objective(kernel, setup.problem.terms, last.objective.factors)
    found.last = Checkpoint(last.step, whole(*last[:2]), objective, last.optimizer_state)
    return found
