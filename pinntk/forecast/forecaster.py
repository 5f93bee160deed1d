"""Finds the kernel under which each stage's optimiser trains, and forecasts a run from those."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from pinntk.forecast.flow import curve_steps, modes_removed, round_off_time
from pinntk.forecast.interval import RunForecast
from pinntk.forecast.linearisation import Linearisation
from pinntk.forecast.path import Outputs, StageFlow
from pinntk.training import loop
from pinntk.training.optimizers.base import Optimizer
from pinntk.training.run import Checkpoint, Run, Stage, stage_at

_WARM_UP_STEPS = 200  # in which an optimiser that has not run yet builds its preconditioner
_ROWS = 1200  # of a kernel that is renewed many times


class UnknownKernelError(Exception):
    """An optimiser's preconditioner, and so its kernel, is not known. The text says why."""


def require_known_kernel(optimizer: Optimizer) -> None:
    if optimizer.forecast_by is None:
        raise UnknownKernelError(f"the preconditioner P of {optimizer.label} is not known")


@dataclasses.dataclass(frozen=True)
class Forecaster:
    """Forecasts the training of one network from one checkpoint.

    Attributes:
        linearisation: the network at that checkpoint, on the points of its last step.
        stages: the stages from the start of the run to the end of this network's training.
        budget: the stages that train one network from start to end.
        latest: the stage that took the last step, whose optimiser's state the checkpoint holds.
        losses: the loss at every step so far, or nothing if that is not known.
        outputs: the values of the linearisation's outputs for any state. With them, the forecast
            of the `remaining` steps renews its kernel along the way.
    """

    linearisation: Linearisation
    stages: Sequence[Stage]
    budget: Sequence[Stage]
    latest: Stage
    losses: np.ndarray
    diverged: bool = False
    outputs: Outputs | None = None
    _warm_ups: dict[Any, Linearisation | None] = dataclasses.field(default_factory=dict, init=False)

    @property
    def checkpoint(self) -> Checkpoint:
        assert self.linearisation.checkpoint is not None
        return self.linearisation.checkpoint

    @property
    def remaining(self) -> RunForecast:
        """The forecast for the steps that are left. Raises `UnknownKernelError` if it has none."""
        if isinstance(self._remaining_or_why_not, str):
            raise UnknownKernelError(self._remaining_or_why_not)
        return self._remaining_or_why_not

    @property
    def why_not(self) -> str | None:
        """Why the steps that are left cannot be forecast, if they cannot."""
        found = self._remaining_or_why_not
        return found if isinstance(found, str) else None

    @functools.cached_property
    def _remaining_or_why_not(self) -> RunForecast | str:
        if self.outputs and (few := self.linearisation.thinned(_ROWS)) is not self.linearisation:
            return dataclasses.replace(self, linearisation=few)._remaining_or_why_not
        number, taken = stage_at(self.stages, self.checkpoint.step)
        ahead = [(self.stages[number], taken), *((stage, 0) for stage in self.stages[number + 1 :])]
        try:
            flows = [self._flow(stage, done) for stage, done in ahead if done < stage.steps]
        except UnknownKernelError as error:
            return str(error)
        known = self.stages, self.losses, self.outputs
        return RunForecast(self.linearisation, self.checkpoint, flows, *known)

    @functools.cached_property
    def latest_kernel(self) -> Linearisation | None:
        """The network under the kernel of the latest stage's optimiser, if that is known."""
        try:
            return self._flow(self.latest).linearisation
        except UnknownKernelError:
            return None

    @functools.cached_property
    def equivalent_steps(self) -> float:
        """How many steps of gradient descent, each of 1 / λmax, the whole budget is worth.

        They remove as many modes of J Jᵀ as the best stage removes of its own kernel. That carries
        a forecast over to other weights or another network, on which no optimiser has run.
        """
        stages = [stage for stage in self.budget if stage.steps]
        steps = float(sum(stage.steps for stage in stages))
        if self.diverged or all(stage.optimizer.is_descent for stage in stages):
            return steps
        try:
            flows = [self._flow(stage) for stage in stages]
        except UnknownKernelError:
            return steps
        residuals, modes = self.linearisation.residuals, self.linearisation.modes
        most = max(modes_removed(f.linearisation.modes, f.times(residuals)[-1]) for f in flows)
        if not most:
            return 0.0
        times = np.geomspace(1e-16, 1, 321) * round_off_time(modes)
        removed = [modes_removed(modes, time) for time in times]
        return float(np.interp(most, removed, times) * modes.rates[0])

    def warmed_up(self, stage: Stage) -> Linearisation | None:
        """The network after `stage` has run from here on these points, or None if it diverges."""
        key = type(stage.optimizer), stage.steps
        if key not in self._warm_ups:
            objective = dataclasses.replace(self.checkpoint.objective, controls=())
            fixed_points = Stage(stage.optimizer, stage.steps, {}, stage.step_controls)
            run = Run(Checkpoint(0, self.checkpoint.state, objective), [fixed_points])
            loop.advance([run], [0, stage.steps], f"Warm-up of {stage.optimizer.label}")
            self._warm_ups[key] = None
            if run.outcome == "finished":
                outputs, most = self.linearisation.outputs, max(self.linearisation.sample.counts)
                self._warm_ups[key] = Linearisation.at(run.last, outputs, most)
        return self._warm_ups[key]

    def _flow(self, stage: Stage, taken: int = 0) -> StageFlow:
        """The part of a stage after its first `taken` steps, under its optimiser's kernel."""
        optimizer, steps = stage.optimizer, curve_steps(taken, stage.steps)
        require_known_kernel(optimizer)
        opt_state = self.checkpoint.optimizer_state
        has_run = type(self.latest.optimizer) is type(optimizer) and opt_state is not None
        if optimizer.forecast_by == "plain":
            goes_on = has_run and taken
            return StageFlow(optimizer, steps, self.linearisation, opt_state if goes_on else None)
        network: Linearisation | None = self.linearisation
        if not has_run:
            network = self.warmed_up(stage._replace(steps=min(stage.steps, _WARM_UP_STEPS)))
        if network is None or network.checkpoint is None:
            raise UnknownKernelError(f"a warm-up of {optimizer.label} diverged")
        kernel = network.preconditioned(type(optimizer))
        return StageFlow(optimizer, steps, kernel, network.checkpoint.optimizer_state)
