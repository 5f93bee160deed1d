"""A plan of training, a moment of it, and the account of a whole run."""

import dataclasses
import enum
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from pinntk.training.controls.base import Control
from pinntk.training.objective import Objective, StepControl, Trainable
from pinntk.training.optimizers.base import Optimizer

BLOW_UP = 1e12  # times the initial loss

Status = enum.StrEnum("Status", "running finished stalled diverged failed")


class Stage(NamedTuple):
    """The controls that are `carried` go on with the memory that the stage before left them."""

    optimizer: Optimizer
    steps: int
    controls: Mapping[str, Control] = {}
    step_controls: tuple[StepControl, ...] = ()
    carried: frozenset[str] = frozenset()


class Checkpoint(NamedTuple):
    """All that training needs to go on. Without the last two, it starts them afresh."""

    step: int
    state: Trainable
    objective: Objective
    optimizer_state: Any = None
    control_states: dict[str, Any] | None = None


def stage_at(stages: Sequence[Stage], step: int) -> tuple[int, int]:
    """The number of the stage that takes this step, and how many it has taken before."""
    for number, stage in enumerate(stages[:-1]):
        if step < stage.steps:
            return number, step
        step -= stage.steps
    return len(stages) - 1, step


@dataclasses.dataclass
class Run:
    """Kept on the host. `states` and the terms' `factors` follow the `stops` that were reached.

    `pilot` is its checkpoint at `pilot_step`, from which the rest is forecast.
    """

    start: Checkpoint
    stages: Sequence[Stage]
    pilot_step: int = 0

    def __post_init__(self) -> None:
        self.last, self.status, self.losses = self.start, Status.running, list[np.ndarray]()
        self.stops, self.states = [self.start.step], [self.start.state]
        self.factors = [self.start.objective.factors]
        self.pilot: Checkpoint | None = None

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
        number, taken = stage_at(self.stages, step)
        return self.stages[number], taken

    def begin(self, stage: Stage, state: Trainable) -> tuple[dict[str, Any], tuple[Any, ...]]:
        """The first memories of a stage's controls, of both kinds."""
        kept = {name: c.init(self.start.objective, state) for name, c in stage.controls.items()}
        return kept, _plain(tuple(control.started(state) for control in stage.step_controls))

    def objective(self, stage: Stage, kept: dict[str, Any], controls: tuple[Any, ...]) -> Objective:
        objective = dataclasses.replace(self.start.objective, controls=controls)
        for name, control in stage.controls.items():
            objective = control.apply(objective, kept[name])
        return objective

    def prepare(self, step: int) -> tuple[Optimizer, Objective, Trainable, Any]:
        """What the optimiser needs at `step`, once the controls that are due have acted."""
        (stage, taken), (_, state, objective, memory, kept) = self.stage_at(step), self.last
        if kept is None or not taken:
            new, controls = self.begin(stage, state)
            kept = new | {name: m for name, m in (kept or {}).items() if name in stage.carried}
            objective, memory = self.objective(stage, kept, controls), None
        for name, control in stage.controls.items():
            if self.running and control.is_due(taken):
                now = dataclasses.replace(objective, step=taken)
                kept = kept | {name: control.update(now, state, kept[name])}
                objective = control.apply(objective, kept[name])
                memory = None if stage.optimizer.forgets_when_the_objective_changes else memory
        if memory is None:
            memory = _plain(_first_memory(stage.optimizer, state))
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

    def reach(self, step: int, state: Trainable, memory: Any, controls: Any, stop: bool) -> None:
        if self.running:
            objective = dataclasses.replace(self.last.objective, controls=controls)
            self.last = Checkpoint(step, state, objective, memory, self.last.control_states)
            self.pilot = self.last if step == self.pilot_step else self.pilot
            if stop:
                self.stops.append(step)
                self.states.append(state)
                self.factors.append(objective.factors)


def _plain(tree: Any) -> Any:
    """Through NumPy, to drop weak types that would cost a second compilation."""
    return jax.tree.map(np.asarray, tree)


_first_memory = jax.jit(lambda optimizer, state: optimizer.init(state))
