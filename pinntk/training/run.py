"""A run of training: its stages, its checkpoints and its history."""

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
    """A number of steps with one optimiser and one set of controls.

    The controls that are `carried` go on from the state in which the stage before left them.
    """

    optimizer: Optimizer
    steps: int
    controls: Mapping[str, Control] = {}
    step_controls: tuple[StepControl, ...] = ()
    carried: frozenset[str] = frozenset()


class Checkpoint(NamedTuple):
    """All that training needs to go on from `step`. States that are None start afresh."""

    step: int
    state: Trainable
    objective: Objective
    optimizer_state: Any = None
    control_states: dict[str, Any] | None = None


def stage_at(stages: Sequence[Stage], step: int) -> tuple[int, int]:
    """The number of the stage that takes this step, and how many steps it has taken before."""
    for number, stage in enumerate(stages[:-1]):
        if step < stage.steps:
            return number, step
        step -= stage.steps
    return len(stages) - 1, step


@dataclasses.dataclass
class Run:
    """The account of one network's training, which is kept on the host and grows as it trains.

    `stops` are the steps at which it has been measured, and `states` and the terms' `factors` have
    an entry for each. `last` is its newest checkpoint. `pilot` is the one at `pilot_step`, the end
    of the first part of the run, from which the rest is forecast.
    """

    start: Checkpoint
    stages: Sequence[Stage]
    pilot_step: int = 0

    def __post_init__(self) -> None:
        self.status = Status.running
        self.last = self.start
        self.pilot: Checkpoint | None = None
        self.losses: list[np.ndarray] = []
        self.stops = [self.start.step]
        self.states = [self.start.state]
        self.factors = [self.start.objective.factors]

    @property
    def running(self) -> bool:
        return self.status == Status.running

    @property
    def outcome(self) -> str:
        """The status that a result shows, in which a stalled run counts as finished."""
        return "finished" if self.status == Status.stalled else self.status.value

    @property
    def learning_rate(self) -> float | None:
        """The learning rate of the first stage."""
        return self.stages[0].optimizer.learning_rate

    @property
    def history(self) -> np.ndarray:
        """The stated loss at every step, on the points of that step."""
        return np.concatenate(self.losses)

    def stage_at(self, step: int) -> tuple[Stage, int]:
        """The stage that takes this step, and how many steps it has taken before."""
        number, taken = stage_at(self.stages, step)
        return self.stages[number], taken

    def begin(self, stage: Stage, state: Trainable) -> tuple[dict[str, Any], tuple[Any, ...]]:
        """The first states of a stage's controls by name, and its step controls as they start."""
        states = {name: c.init(self.start.objective, state) for name, c in stage.controls.items()}
        return states, _plain(tuple(control.started(state) for control in stage.step_controls))

    def objective(self, stage: Stage, states: dict[str, Any], step_controls: Any) -> Objective:
        """The objective of `stage` when its controls have these `states`."""
        objective = dataclasses.replace(self.start.objective, controls=step_controls)
        for name, control in stage.controls.items():
            objective = control.apply(objective, states[name])
        return objective

    def prepare(self, step: int) -> tuple[Optimizer, Objective, Trainable, Any]:
        """Let the controls that are due at `step` act, and return what the optimiser needs."""
        stage, taken = self.stage_at(step)
        _, state, objective, opt_state, control_states = self.last
        if control_states is None or not taken:
            carried = {n: s for n, s in (control_states or {}).items() if n in stage.carried}
            fresh, step_controls = self.begin(stage, state)
            control_states = fresh | carried
            objective = self.objective(stage, control_states, step_controls)
            opt_state = None
        for name, control in stage.controls.items():
            if self.running and control.is_due(taken):
                now = dataclasses.replace(objective, step=taken)
                before = control_states[name]
                updated = control.update(now, state, before)
                control_states = control_states | {name: updated}
                objective = control.apply(objective, updated)
                is_stuck = opt_state is not None and stage.optimizer.stalled(opt_state)
                starts_again = is_stuck and control.ends_a_stall(before, updated)
                if starts_again or stage.optimizer.forgets_when_the_objective_changes:
                    opt_state = None
        if opt_state is None:
            opt_state = _plain(_first_opt_state(stage.optimizer, state))
        if self.running:
            self.last = Checkpoint(step, state, objective, opt_state, control_states)
        return stage.optimizer, objective, state, opt_state

    def record(self, losses: np.ndarray) -> None:
        """Add `losses` to the history, up to the first that shows the run to have diverged."""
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
        """Go back to the last stop, as a run that diverges does."""
        objective = dataclasses.replace(self.start.objective, factors=self.factors[-1])
        self.last = Checkpoint(self.stops[-1], self.states[-1], objective)

    def reach(
        self, step: int, state: Trainable, opt_state: Any, controls: Any, *, stop: bool
    ) -> None:
        """Make `step` the last checkpoint, and keep its state for measurement if it is a `stop`."""
        if not self.running:
            return
        objective = dataclasses.replace(self.last.objective, controls=controls)
        self.last = Checkpoint(step, state, objective, opt_state, self.last.control_states)
        if step == self.pilot_step:
            self.pilot = self.last
        if stop:
            self.stops.append(step)
            self.states.append(state)
            self.factors.append(objective.factors)


def _plain(tree: Any) -> Any:
    """A tree as NumPy arrays, without the weak types that would cost a second compilation."""
    return jax.tree.map(np.asarray, tree)


_first_opt_state = jax.jit(lambda optimizer, state: optimizer.init(state))
