"""Does one batch of runs on this machine's devices. A run that fails spoils no other."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax

from pinntk.errors import cause_of
from pinntk.jobs.analyse import after_training, before_training, diagnosed
from pinntk.results.record import Record
from pinntk.study.experiment import Experiment
from pinntk.study.initial_kernels import predictors
from pinntk.study.runs import lane, stops_of
from pinntk.study.snapshot import Snapshot
from pinntk.sweeps.compare import forecast
from pinntk.sweeps.grid import Task, Work
from pinntk.sweeps.judging import Judge
from pinntk.sweeps.piloting import pilot_steps, with_pilot
from pinntk.training import trainer
from pinntk.training.lanes import Lanes, shape_of
from pinntk.training.run import Run
from pinntk.util.devices import on_cpu, repeating
from pinntk.util.memory import device_budget, memory_budget
from pinntk.util.precision import computing, float_type

Outcome = tuple[str, Record | str]  # a run's key, and its result or the cause of its failure

_MOST_LANES = {"cpu": 16, "accelerator": 1024}  # on one device
_CPU_CACHE = 2**24  # bytes; a batch whose step touches more is slower than its runs in turn
_BULKY = ("kernel_", "sampled_", "solution_flow_")


class _Begun(NamedTuple):
    key: str
    experiment: Experiment
    record: Record
    judge: Judge | None = None  # of a comparison, which trains only a pilot


class Runner:
    """Keeps what the seeds of the latest variant have in common, also from batch to batch."""

    def __init__(self, work: Work) -> None:
        self.work = work
        self._content, self._many, self._memory = "", False, work.memory
        self._shared: dict[str, Any] = {}
        self._sibling: Experiment | None = None

    def room(self, tasks: Sequence[Task]) -> tuple[int, int]:
        """How many runs of this shape one device should take at once, and how many devices."""
        if self.work.job == "compare" and not self.work.pilots:
            return _MOST_LANES["cpu"], 1
        with computing(self.work.precision, self.work.memory):
            for task in tasks:
                with contextlib.suppress(Exception):  # its own run will report it
                    return _room(task.experiment(self.work))
        return 1, 1

    def run(self, tasks: Sequence[Task], size: int) -> Iterator[Outcome]:
        """`size` is that of the full batches of this shape, which all compile as one."""
        begun: list[_Begun] = []
        self._many = size > 1
        self._memory = self.work.memory or (memory_budget() if on_cpu() else None)  # asked once
        for task in tasks:
            found = self._guarded(self._begin, task)
            if isinstance(found, str | Record):
                yield task.key, found
            else:
                begun.append(found)
        groups = self._guarded(_by_shape, begun)
        if isinstance(groups, str):  # a user's model may have attributes that cannot be compared
            groups = [[one] for one in begun]
        for group in groups:
            lanes = Lanes(1 if len(group) == 1 < len(groups) else size)
            runs = self._guarded(_train, group, lanes)
            for number, one in enumerate(group):
                # If the batch broke, as when memory ran out, each run gets a try of its own.
                run = None if isinstance(runs, str) else runs[number]
                yield one.key, self._guarded(self._finish, one, run)

    def _guarded(self, step: Any, *arguments: Any) -> Any:
        """The step's value, or the cause of its failure as text."""
        with computing(self.work.precision, self._memory), repeating(self._many):
            try:
                return step(*arguments)
            except Exception as error:  # such as the user's own code, or a device out of memory
                return cause_of(error)

    def _begin(self, task: Task) -> Record | _Begun:
        experiment = task.experiment(self.work)
        if task.content != self._content or self._sibling is None:
            # It is never trained, so it holds only what the seeds have in common.
            self._content, self._sibling, self._shared = task.content, experiment, {}
        own = {"own_model": experiment.own_model, "checkpoints": experiment.checkpoints}
        experiment = self._sibling.replace(seed=task.seed, **own)
        shared = self._shared if experiment.base_kernel_is_fixed else {}
        compare = self.work.job == "compare"
        record, judge = (
            forecast(experiment, shared) if compare else (before_training(experiment), None)
        )
        trains = self.work.pilots and experiment.has_network if compare else predictors(experiment)
        return _Begun(task.key, experiment, record, judge) if trains else record

    def _finish(self, begun: _Begun, run: Run | None) -> Record:
        experiment, run, held_out = begun.experiment, run or _train([begun], Lanes())[0], None
        if begun.judge:
            return with_pilot(experiment, begun.record, begun.judge, run)
        snapshot = Snapshot.after(experiment, run)
        record = after_training(begun.record, snapshot, run)
        if self.work.diagnose:
            record = diagnosed(record, snapshot, run)
        if run.outcome == "finished":
            held_out = snapshot.network.held_out_losses
        arrays = {name: a for name, a in record.arrays.items() if not name.startswith(_BULKY)}
        return record.changed(held_out_loss=held_out, arrays=arrays)


def _train(group: list[_Begun], lanes: Lanes) -> list[Run]:
    first = group[0].experiment
    stops = sorted({0, pilot_steps(first)}) if group[0].judge else stops_of(first)
    return trainer.train_together([lane(one.experiment, stops) for one in group], stops, lanes)


def _by_shape(begun: list[_Begun]) -> list[list[_Begun]]:
    """A value can change a shape after all, as a coefficient of 0 drops its derivative."""
    groups: list[tuple[Any, list[_Begun]]] = []
    for entry in begun:
        shape = shape_of((entry.experiment.start.objective, entry.experiment.problem.unknowns))
        if not (same := [members for other, members in groups if other == shape]):
            groups.append((shape, [entry]))
        else:
            same[0].append(entry)
    return [members for _, members in groups]


def _room(experiment: Experiment) -> tuple[int, int]:
    settings, problem, model = experiment.study.training, experiment.problem, experiment.model
    _, state, objective, *_ = experiment.start
    rows, step = sum(map(len, problem.terms)), 0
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
