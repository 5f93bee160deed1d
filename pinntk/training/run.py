"""A plan of training, a moment of it, and the account of a whole run."""

import dataclasses
import enum
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from pinntk.training.controls.base import Control
from pinntk.training.objective import Objective, Trainable
from pinntk.training.optimizers.base import Optimizer

BLOW_UP = 1e12  # times the initial loss

Status = enum.StrEnum("Status", "running finished stalled diverged failed")


class Stage(NamedTuple):
    optimizer: Optimizer
    steps: int
    controls: Sequence[Control] = ()


class Checkpoint(NamedTuple):
    """All that training needs to go on. Without the last two, it starts them afresh."""

    step: int
    state: Trainable
    objective: Objective
    optimizer_state: Any = None
    control_states: list[Any] | None = None


@dataclasses.dataclass
class Run:
    """Kept on the host. `states` and the terms' `factors` follow the `stops` that were reached."""

    start: Checkpoint
    stages: Sequence[Stage]

    def __post_init__(self) -> None:
        self.last, self.status, self.losses = self.start, Status.running, list[np.ndarray]()
        self.stops, self.states = [self.start.step], [self.start.state]
        self.factors = [self.start.objective.factors]

    @property
    def running(self) -> bool:
        return self.status == Status.running

    @property
    def outcome(self) -> str:
        """The status in a result. An optimiser that has stalled has finished all it can do."""
        return "finished" if self.status == Status.stalled else self.status.value

    @property
    def learning_rate(self) -> float | None:
        return self.stages[0].optimizer.learning_rate

    @property
    def history(self) -> np.ndarray:
        """The stated loss at every step, on the points of that step."""
        return np.concatenate(self.losses)

    def stage_at(self, step: int) -> tuple[Stage, int]:
        """The stage that takes this step, and how many it has taken before."""
        for stage in self.stages[:-1]:
            if step < stage.steps:
                return stage, step
            step -= stage.steps
        return self.stages[-1], step

    def objective(self, stage: Stage, control_states: list[Any]) -> Objective:
        objective = self.start.objective
        for control, memory in zip(stage.controls, control_states, strict=True):
            objective = control.apply(objective, memory)
        return objective

    def prepare(self, step: int) -> tuple[Optimizer, Objective, Trainable, Any]:
        """What the optimiser needs at `step`, once the controls that are due have acted."""
        (stage, taken), (_, state, objective, memory, kept) = self.stage_at(step), self.last
        if kept is None or not taken:
            kept = [control.init(self.start.objective) for control in stage.controls]
            objective, memory = self.objective(stage, kept), None
        for k, control in enumerate(stage.controls):
            if self.running and not taken % control.every:
                kept = [*kept[:k], control.update(objective, state, kept[k]), *kept[k + 1 :]]
                objective = control.apply(objective, kept[k])
                memory = None if stage.optimizer.forgets_when_the_objective_changes else memory
        if memory is None:
            # Through NumPy, to drop weak types that would cost a second compilation.
            memory = jax.tree.map(np.asarray, stage.optimizer.init(state))
        if self.running:
            self.last = Checkpoint(step, state, objective, memory, kept)
        return stage.optimizer, objective, state, memory

    def record(self, losses: np.ndarray) -> None:
        if not self.losses:
            self.losses = [losses]
            self.status = Status.running if np.isfinite(losses[0]) else Status.failed
        elif self.running:
            sound = losses <= BLOW_UP * self.losses[0][0]
            self.losses.append(losses if sound.all() else losses[: sound.argmin()])
            if not sound.all():
                self.status = Status.diverged
                self.fall_back()

    def fall_back(self) -> None:
        """To the last stop, as a run that diverges does."""
        objective = dataclasses.replace(self.start.objective, factors=self.factors[-1])
        self.last = Checkpoint(self.stops[-1], self.states[-1], objective)

    def reach(self, step: int, state: Trainable, memory: Any, stop: bool) -> None:
        if self.running:
            self.last = self.last._replace(step=step, state=state, optimizer_state=memory)
            if stop:
                self.stops.append(step)
                self.states.append(state)
                self.factors.append(self.last.objective.factors)
