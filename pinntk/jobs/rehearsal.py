"""Compiles an analysis's training on a second core, while the first examines the initial kernels.

A rehearsal takes one step of each optimiser and drops the result. All that it leaves is compiled
code in JAX's cache, so it cannot change a number. The real step meets any failure again.
"""

import concurrent.futures
import contextlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

from pinntk.forecast.preconditioned import optimizers_to_warm_up
from pinntk.study import digest
from pinntk.study.experiment import Experiment
from pinntk.training import loop
from pinntk.training.run import Checkpoint, Run, Stage
from pinntk.util.memory import Share, memory_budget
from pinntk.util.progress import displayed_by
from pinntk.util.threads import as_here, cores
from pinntk.util.uncompiled.choice import seldom

_MOST_WORK = 10**8  # rows times parameters, beyond which a step takes as long as its compiling


class Rehearsal(NamedTuple):
    """Functions that wait for a part of the rehearsal, so that no program is compiled twice."""

    wait_for_training: Callable[[], object] = lambda: None
    wait_for_warm_ups: Callable[[], object] = lambda: None


@contextlib.contextmanager
def rehearsing(experiment: Experiment, steps: int) -> Iterator[Rehearsal]:
    """Rehearses a training of so many `steps` during a block, where that is safe and cheap."""
    if not (steps and _can_rehearse(experiment)):
        yield Rehearsal()
        return
    start, settings = experiment.start, experiment.study.training
    stages = experiment.plan.stages(1.0)[: len(settings.stages)]
    # Controls can change the points, and so the program.
    own = [one for one in stages if one.steps and one.optimizer.is_compiled and not one.controls]
    latest = stages[-1]
    others = optimizers_to_warm_up(start._replace(step=steps), latest.optimizer)
    warm_ups = [Stage(one, 1, {}, latest.step_controls) for one in others if not latest.controls]

    pool = concurrent.futures.ThreadPoolExecutor(1)
    try:
        training = pool.submit(as_here(seldom(None)(_one_step_of_each)), start, own)
        beside = pool.submit(as_here(_one_step_of_each), start, warm_ups)
        yield Rehearsal(training.exception, beside.exception)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _can_rehearse(experiment: Experiment) -> bool:
    """Whether there is a second core, and a step of this experiment is safe and cheap on it.

    A user's code may not expect a thread, and a stated memory limit has room for one compiler.
    """
    if cores() < 2 or isinstance(memory_budget(), Share):
        return False
    _, has_no_code = digest.digest(digest.stated(experiment.study))
    if not (has_no_code and experiment.has_network and experiment.own_model is None):
        return False
    return sum(map(len, experiment.problem.terms)) * experiment.model.size <= _MOST_WORK


def _one_step_of_each(start: Checkpoint, stages: list[Stage]) -> None:
    with displayed_by(None):
        for stage in stages:
            loop.advance([Run(start, [stage])], [0, 1])
