"""Joins the networks of a run over several windows of time. Code above it sees one network."""

import copy
from collections.abc import Sequence

from pinntk.kernels.windows import WindowedKernel
from pinntk.networks import windows
from pinntk.study.experiment import Experiment
from pinntk.training.objective import Objective, Trainable
from pinntk.training.run import Checkpoint, Run, Stage, stage_at


def joined(experiment: Experiment, run: Run) -> Run:
    """A run as that of one model over all windows of time, or itself if it has one window.

    At each stop, the windows that are yet to come have the latest network.
    """
    settings, terms = experiment.study.training, experiment.problem.terms
    if settings.windows == 1:
        return run
    model, bounds = experiment.model, experiment.problem.box.bounds
    order = joined_order(experiment)
    states = dict(zip(run.stops, run.states, strict=True))
    length = settings.total // settings.windows
    handovers = [length * k for k in range(1, settings.windows)]

    def whole(step: int, state: Trainable) -> Trainable:
        params, unknowns = state
        trained = [*(states[end][0] for end in handovers if end < step), params]
        backwards = experiment.plan.backwards
        found = windows.join_windows(model, bounds, settings.windows, order, trained, backwards)
        return found.params, unknowns

    untrained = windows.join_windows(model, bounds, settings.windows, order)
    kernel = WindowedKernel(untrained, getattr(experiment.finite_kernel, "paths", ()))
    found, last = copy.copy(run), run.last
    found.states = [whole(step, state) for step, state in states.items()]
    found.start = Checkpoint(0, found.states[0], Objective.of(kernel, terms))
    objective = Objective(kernel, terms, last.objective.factors)
    state = whole(last.step, last.state)
    found.last = Checkpoint(last.step, state, objective, last.optimizer_state)
    return found


def is_joined(run: Run) -> bool:
    """Whether the model of a run is joined from several networks, unlike the experiment's own."""
    return isinstance(run.start.objective.kernel, WindowedKernel)


def joined_order(experiment: Experiment) -> int:
    """How many of the value and its slope in time are continuous where two windows meet.

    A kink is no error under a first derivative in time, and removing it would add a large residual.
    """
    if experiment.study.training.windows == 1:
        return 0
    time = experiment.problem.box.axis("t")
    return min(max(i[time] for term in experiment.problem.terms for i in term.pointwise.indices), 2)


def stages_through(experiment: Experiment, stages: Sequence[Stage], step: int) -> Sequence[Stage]:
    """The `stages` of a run, up to the end of the window that is trained in this `step`."""
    count = len(experiment.study.training.stages)
    window = stage_at(stages, step)[0] // count
    return stages[: count * (window + 1)]
