"""The work that a second core does ahead of a job, so that the first finds it done.

It compiles the optimisers by taking one step of each, and computes a kernel for the predictions.
All that it leaves is in caches, so it cannot change a number. The real work meets any failure.
"""

import contextlib
from collections.abc import Callable, Iterator

from pinntk.forecast.preconditioned import optimizers_to_warm_up
from pinntk.operators.functionals import Functionals
from pinntk.study import digest
from pinntk.study.experiment import Experiment
from pinntk.training import loop
from pinntk.training.lanes import Lanes
from pinntk.training.run import Checkpoint, Run, Stage
from pinntk.util.memory import Share, memory_budget
from pinntk.util.programs.choice import seldom
from pinntk.util.threads import Wait, second_core

_MOST_WORK = 10**8  # rows times parameters, beyond which a step takes as long as its compiling


class Rehearsal:
    """Hands pieces of a job on one experiment to a second core, before the job needs them.

    Each method returns a function that waits for its piece. Call that before the same work begins
    on this thread, or the work is done twice.
    """

    def __init__(self, experiment: Experiment, steps: int, begin: Callable[..., Wait]) -> None:
        self._experiment, self._steps, self._begin = experiment, steps, begin
        self._is_on = bool(steps) and _can_rehearse(experiment)

    def training(self, lanes: Lanes = Lanes()) -> Wait:
        """Compiles the study's own optimisers, for runs in these `lanes`."""
        if not self._is_on:
            return _nothing
        # Controls can change the points, and so the program.
        plain = [one for one in self._stages() if one.steps and not one.controls]
        own = [one for one in plain if one.optimizer.is_compiled]
        with seldom(None):
            return self._begin(_one_step_of_each, self._experiment.start, own, lanes)

    def warm_ups(self) -> Wait:
        """Compiles the optimisers whose spectra are set beside that of the study's."""
        if not self._is_on or (latest := self._stages()[-1]).controls:
            return _nothing
        start = self._experiment.start
        others = optimizers_to_warm_up(start._replace(step=self._steps), latest.optimizer)
        stages = [Stage(one, 1, {}, latest.step_controls) for one in others]
        return self._begin(_one_step_of_each, start, stages)

    def predictions(self) -> Wait:
        """Computes the infinite-width kernel from the rows to the solution's points."""
        kernel = self._experiment.kernels.predictors().get("infinite") if self._is_on else None
        return self._begin(kernel.cross, self._experiment.outputs) if kernel else _nothing

    def comparison(self, held_out: Functionals) -> Wait:
        """Computes the infinite-width kernel on the rows, and from them to the `held_out` rows."""
        if not self._is_on:
            return _nothing
        kernels, _ = self._experiment.kernels, self._experiment.base_rows  # which reads formulas
        return self._begin(lambda: kernels["infinite"].cross(held_out))

    def also(self, work: Callable[[], object]) -> None:
        """Gives the second core some further `work`. This piece alone is never waited for."""
        if self._is_on:
            self._begin(work)

    def _stages(self) -> list[Stage]:
        return self._experiment.plan.stages(1.0)[: len(self._experiment.study.training.stages)]


@contextlib.contextmanager
def rehearsing(experiment: Experiment, steps: int) -> Iterator[Rehearsal]:
    """The rehearsal of an analysis of so many `steps`. What is not begun ends with the block."""
    with second_core() as begin:
        yield Rehearsal(experiment, steps, begin)


def _can_rehearse(experiment: Experiment) -> bool:
    """Whether a step of this experiment is safe and cheap on another thread.

    A user's code may not expect a thread, and a stated memory limit has room for one compiler.
    """
    if isinstance(memory_budget(), Share):
        return False
    _, has_no_code = digest.digest(digest.stated(experiment.study))
    is_built_in = experiment.own_model is None and experiment.stax is None
    if not (has_no_code and experiment.has_network and is_built_in):
        return False
    return sum(map(len, experiment.problem.terms)) * experiment.model.size <= _MOST_WORK


def _one_step_of_each(start: Checkpoint, stages: list[Stage], lanes: Lanes = Lanes()) -> None:
    for stage in stages:
        loop.advance([Run(start, [stage])], [0, 1], lanes=lanes)


def _nothing() -> None:
    pass
