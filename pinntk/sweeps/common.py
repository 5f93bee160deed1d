"""What the runs of a sweep have in common, so that it is computed once."""

import dataclasses
import functools
from collections.abc import Iterable

from pinntk.jobs.figure_data import ProblemParts, problem_parts
from pinntk.study.experiment import Experiment
from pinntk.sweeps.grid import Task
from pinntk.sweeps.held_out import HeldOutRows
from pinntk.sweeps.step_cost import StageCost, stage_costs


@dataclasses.dataclass(frozen=True)
class Common:
    """What the seeds of the variant of `task` share. The `experiment` itself is never trained."""

    task: Task
    experiment: Experiment
    _costs: list[StageCost] = dataclasses.field(default_factory=list, init=False)

    @classmethod
    def of(cls, task: Task, experiment: Experiment, latest: "Common | None") -> "Common":
        """That of a task and its `experiment`, with all of the `latest` one that still holds."""
        if latest and latest.task.content == task.content:
            return latest
        if latest and latest.task.problem == task.problem:
            own = {"own_model": experiment.own_model, "checkpoints": experiment.checkpoints}
            experiment = latest.experiment.replace(study=task.study, seed=task.seed, **own)
        return cls(task, experiment.checked())  # so that no other variant builds on a faulty one

    @functools.cached_property
    def held_out(self) -> HeldOutRows:
        return HeldOutRows(self.experiment)

    def costs(self, of_one_seed: Experiment) -> list[StageCost]:
        """The cost of each stage of training, which is counted for the first seed that asks."""
        if of_one_seed.has_network and not self._costs:
            self._costs.extend(stage_costs(of_one_seed))
        return self._costs

    @functools.cached_property
    def problem_parts(self) -> ProblemParts:
        return problem_parts(self.experiment)


def in_sharing_order(tasks: Iterable[Task]) -> list[Task]:
    """The tasks with those of one problem together, and among them those of one network."""
    problems: dict[str, dict[str, list[Task]]] = {}
    for task in tasks:
        problems.setdefault(task.problem, {}).setdefault(task.network, []).append(task)
    return [task for networks in problems.values() for some in networks.values() for task in some]
