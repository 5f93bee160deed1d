"""Does one batch of runs on this machine's devices. A run that fails spoils no other."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax

from pinntk.errors import cause_of
from pinntk.jobs.measurements import AllStops, start_measuring
from pinntk.jobs.predictions import prepare_descent
from pinntk.jobs.record import before_training, for_a_sweep, with_assessment, with_training
from pinntk.jobs.rehearsal import Rehearsal
from pinntk.results.record import Record
from pinntk.study.experiment import Experiment
from pinntk.study.runs import stops_of, trainer_of
from pinntk.study.snapshot import Snapshot
from pinntk.sweeps.common import Common
from pinntk.sweeps.compare import run_comparison
from pinntk.sweeps.grid import Task, Work
from pinntk.sweeps.held_out import HeldOutRows
from pinntk.sweeps.later_variants import LaterVariants
from pinntk.sweeps.screening_run import screened, screening_stops
from pinntk.training import trainer
from pinntk.training.lanes import Lanes, shape_of
from pinntk.training.run import Run
from pinntk.util.chores import with_chores
from pinntk.util.devices import on_cpu, repeating
from pinntk.util.memory import device_budget, memory_budget
from pinntk.util.precision import computing, float_type
from pinntk.util.programs.choice import seldom
from pinntk.util.threads import Wait, cores

Outcome = tuple[str, Record | str]  # a run's key, and its result or the cause of its failure
Outcomes = Generator[Outcome | None, None, None]  # None is a step of work that ends no run

_MOST_LANES = {"cpu": 16, "accelerator": 1024}  # on one device
_CPU_CACHE = 2**24  # bytes; a batch whose step touches more is slower than its runs in turn


class _Begun(NamedTuple):
    """A run that is ready to be trained, with its record so far."""

    key: str
    experiment: Experiment
    record: Record
    held_out: HeldOutRows | None = None  # of a comparison, which trains only a screening run


class Runner:
    """Does batches of runs. From one to the next it keeps what the latest variant shares."""

    def __init__(self, work: Work) -> None:
        self.work = work
        self.later_variants: LaterVariants | None = None
        self._common: Common | None = None

    def room(self, tasks: Sequence[Task]) -> tuple[int, int]:
        """How many runs of this shape one device should take at once, and how many devices."""
        if not self.work.trains:
            return _MOST_LANES["cpu"], 1
        with computing(self.work.precision, self.work.memory):
            for task in tasks:
                with contextlib.suppress(Exception):  # its own run will report it
                    return _room(task.experiment(self.work))
        return 1, 1

    def run(self, tasks: Sequence[Task], size: int) -> Iterator[Outcome]:
        """Does one batch. `size` is that of the full batches of its shape, which compile as one."""
        batch = Batch(self, tasks, size)
        yield from filter(None, batch.beginning)
        yield from filter(None, batch.training())
        yield from batch.ending

    def common(self, task: Task, experiment: Experiment) -> Common:
        """What a task, which has this `experiment`, shares with those before and after it."""
        prepared = self.later_variants.prepared(task) if self.later_variants else None
        before = prepared or self._common
        self._common = Common.of(task, experiment, before)
        if self.later_variants and self._common is not before:
            self.later_variants.prepare_after(self._common)
        return self._common


class Batch:
    """Runs that are trained together, and the host's work on them, in small steps.

    Each iterator takes a step for each item, and goes on where it was left. An item is the outcome
    of a run that has ended, or else None.

    Attributes:
        size: that of the full batches of its shape, which compile as one.
        beginning: all that comes before `training`, for the tasks that are then still missing.
        preparing: the part of the measurements that needs no training. It may be skipped.
        ending: all that comes after `training`.
        ahead: gives work to a second core. Only the first batch of each shape has it.
    """

    def __init__(
        self,
        runner: Runner,
        tasks: Sequence[Task],
        size: int,
        is_missing: Callable[[Task], bool] = lambda task: True,
        ahead: Callable[..., Wait] | None = None,
    ) -> None:
        self.work, self.tasks, self.size = runner.work, tasks, size
        self.ahead = ahead
        self._runner = runner
        self._wait_for_compiling: Wait | None = None
        self._begun: list[_Begun] = []
        self._runs: dict[str, Run] = {}
        self.beginning = self._begin_each(filter(is_missing, tasks))
        self.preparing = self._prepare_each()
        self.ending = self._end_each()

    @property
    def can_overlap(self) -> bool:
        """Whether the host may do other work while this batch is trained, on a second core.

        A user's code may not expect a thread. A stated budget, a device's memory or a run that is
        too large to be batched may leave no room for a second batch.
        """
        has_room = self.size > 1 and self.work.memory is None and on_cpu()
        return has_room and cores() > 1 and all(task.reusable for task in self.tasks)

    def training(self, chores: Iterator[Outcome | None] | None = None) -> Outcomes:
        """Trains the runs. While it waits for the device, it yields some of the `chores`."""
        if chores and self.can_overlap:
            # Controls may evaluate the formulas of a problem that the chores are using too.
            in_turns = any(self._guarded(_has_controls, one.experiment) for one in self._begun)
            yield from with_chores(self._train_all, chores, in_turns)
        else:
            self._train_all()

    def _begin_each(self, tasks: Iterable[Task]) -> Iterator[Outcome | None]:
        for task in tasks:
            with seldom(self.size):
                found = self._guarded(self._begin, task)
            if isinstance(found, _Begun):
                self._begun.append(found)
            yield None if isinstance(found, _Begun) else (task.key, found)

    def _prepare_each(self) -> Iterator[None]:
        for one in self._begun:
            if one.held_out is None:
                self._guarded(prepare_descent, one.experiment)  # its end meets any failure again
                yield None

    def _train_all(self) -> None:
        if self._wait_for_compiling:
            self._wait_for_compiling()
        groups = self._guarded(_by_shape, self._begun)
        if isinstance(groups, str):  # a user's model may have attributes that cannot be compared
            groups = [[one] for one in self._begun]
        for group in groups:
            lanes = Lanes(1 if len(group) == 1 < len(groups) else self.size)
            runs = self._guarded(_train, group, lanes)
            if not isinstance(runs, str):
                self._runs |= {one.key: run for one, run in zip(group, runs, strict=True)}

    def _end_each(self) -> Iterator[Outcome]:
        self.preparing = iter(())  # which may still hold a run
        following = self._start_measuring()
        while self._begun:
            one = self._begun.pop(0)
            # The device measures the next run while the host makes this one's record.
            started, following = following, self._start_measuring()
            # If the batch broke, as when memory ran out, each run gets a try of its own.
            run = self._runs.pop(one.key, None)
            yield one.key, self._guarded(self._finish, one, run, started)

    def _start_measuring(self) -> AllStops | None:
        """Starts the measurements of the first run that has not ended, where that is possible."""
        one = self._begun[0] if self._begun else None
        if one is None or one.held_out is not None or one.key not in self._runs:
            return None
        started = self._guarded(start_measuring, one.experiment, self._runs[one.key])
        return None if isinstance(started, str) else started  # its end meets any failure again

    @functools.cached_property
    def _memory(self) -> int | str | None:
        """The budget, which is asked for once, so that all runs take the same routes."""
        return self.work.memory or (memory_budget() if on_cpu() else None)

    def _guarded(self, step: Any, *arguments: Any) -> Any:
        """The value of a call to `step`, or the cause of its failure as text."""
        with computing(self.work.precision, self._memory), repeating(self.size > 1):
            try:
                return step(*arguments)
            except Exception as error:  # such as the user's own code, or a device out of memory
                return cause_of(error)

    def _begin(self, task: Task) -> Record | _Begun:
        """All of a run that comes before training, which is its whole record if none follows."""
        experiment = task.experiment(self.work)
        common = self._runner.common(task, experiment)
        own = {"own_model": experiment.own_model, "checkpoints": experiment.checkpoints}
        experiment = common.experiment.replace(seed=task.seed, **own)
        self._compile_ahead(experiment)
        if self.work.job != "compare":
            experiment.kernels.find_finite_with_cross()
            if experiment.is_small_among_many():
                with seldom(None):  # since the predictions will compile the same programs
                    experiment.kernels.predictors()
            record = before_training(experiment, common.problem_parts)
            trains = bool(experiment.kernels.predictors())
            return _Begun(task.key, experiment, record) if trains else record
        # Nonlinear terms are linearised about each seed's own network.
        held_out = common.held_out if experiment.problem.linear else HeldOutRows(experiment)
        trains = self.work.screens and experiment.has_network
        record = run_comparison(experiment, held_out, common.costs(experiment), has_pilot=trains)
        return _Begun(task.key, experiment, record, held_out) if trains else record

    def _compile_ahead(self, experiment: Experiment) -> None:
        """Has a second core compile the training of this batch, once its first run is begun."""
        if self.ahead and self.work.trains and not self._wait_for_compiling:
            rehearsal = Rehearsal(experiment, experiment.study.training.total, self.ahead)
            self._wait_for_compiling = rehearsal.training(Lanes(self.size))

    def _finish(self, begun: _Begun, run: Run | None, started: AllStops | None) -> Record:
        """The whole record of a run, which is trained here unless its batch has done that."""
        _, experiment, record, held_out = begun
        if run is None:
            (run,) = _train([begun], Lanes())
        if held_out is not None:
            with seldom(self.size):
                forecast = screened(dict(record.forecast or {}), experiment, held_out, run)
            return record.changed(forecast=forecast)
        snapshot = Snapshot.after(experiment, run)
        record = with_training(record, snapshot, started=started)
        if self.work.diagnose:
            record = with_assessment(record, snapshot)
        return for_a_sweep(record, snapshot)


def _train(group: list[_Begun], lanes: Lanes) -> list[Run]:
    first = group[0]
    if first.held_out is None:
        stops = stops_of(first.experiment)
    else:
        stops = screening_stops(first.experiment)
    trainers = [trainer_of(one.experiment, stops) for one in group]
    return trainer.train_together(trainers, stops, lanes)


def _has_controls(experiment: Experiment) -> bool:
    return any(stage.controls or stage.step_controls for stage in experiment.plan.stages(1.0))


def _by_shape(begun: list[_Begun]) -> list[list[_Begun]]:
    """Groups of runs that compile as one. A value, such as a weight of 1, can part them."""
    shapes: list[Any] = []
    groups: list[list[_Begun]] = []
    for one in begun:
        experiment = one.experiment
        stages = [
            (list(stage.controls), list(stage.optimizer.noise), shape_of(stage.step_controls))
            for stage in experiment.plan.stages(1.0)
        ]
        shape = shape_of((experiment.start.objective, experiment.problem.unknowns)), stages
        if shape not in shapes:
            shapes.append(shape)
            groups.append([])
        groups[shapes.index(shape)].append(one)
    return groups


def _room(experiment: Experiment) -> tuple[int, int]:
    """How many runs like this one fit on one device, and the number of devices to use."""
    settings, problem, model = experiment.study.training, experiment.problem, experiment.model
    _, state, objective, *_ = experiment.start
    rows = sum(map(len, problem.terms))
    step = 0  # the numbers that one step holds
    for table, stage in zip(settings.stages.values(), experiment.plan.stages(1.0), strict=False):
        now = dataclasses.replace(objective, controls=stage.step_controls)
        # The leaves of a pull-back are what the forward pass keeps for the gradient.
        kept = jax.eval_shape(lambda at, o=now: jax.vjp(o.at(0).residuals, at)[1], state)
        own = table.method.batch_bytes(experiment.plan.rows_in_a_step(table), model.size)
        forward = sum(leaf.size for leaf in jax.tree.leaves(kept))
        step = max(step, 3 * forward + own // float_type().itemsize)
    # The best run so far and the present one, and two kernels with their modes and cross blocks.
    held = 2 * settings.checkpoints * model.size + 8 * rows * (rows + len(experiment.solution_term))
    entry = float_type().itemsize
    fitting = min(device_budget() // (step + held), memory_budget() // held)
    fitting = max(fitting // 2 // entry, 1)
    most = _MOST_LANES["cpu" if on_cpu() else "accelerator"]
    most = min(most, max(_CPU_CACHE // (entry * step), 1)) if on_cpu() else most
    devices = min(jax.local_device_count(), fitting)
    return min(most, fitting // devices), devices
