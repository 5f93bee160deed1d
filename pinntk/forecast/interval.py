"""The forecast for the rest of a run, stage after stage, with its prediction interval.

A real kernel does not stay frozen, so training runs faster or slower than its forecast. With the
horizon ρ = step / (the steps taken so far), the interval covers flows whose time is multiplied by
powers of ρ. It also covers the oscillation of an optimiser at its edge of stability.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from pinntk.error.thresholds import THRESHOLDS
from pinntk.forecast.flow import flow_times, forecast, round_off_time
from pinntk.forecast.linearisation import Linearisation, stated_weights
from pinntk.linalg import matrices
from pinntk.training.controls.batches import Batches
from pinntk.training.controls.causal import Causal
from pinntk.training.controls.ceiling import Ceiling
from pinntk.training.controls.pseudo_time import PseudoTime
from pinntk.training.optimizers.base import Optimizer
from pinntk.training.run import Checkpoint, Stage

_FAST = 0.1  # of the largest rate; the modes above it carry the oscillation
_RECENT_STEPS = 500

_LEFT_OUT = {
    Batches: "Batches count as the whole gradient, so their noise is not forecast.",
    Causal: "Causal weights count as 1, as they are at the end of a run that works.",
    Ceiling: "The rows at which coefficients blow up count in full, though training lowers them.",
    PseudoTime: "The pull of pseudo-time is left out, since it vanishes as the steps shrink.",
}

Distance = Callable[[np.ndarray], float]  # from the truth, once the outputs have made a given move


class StageFlow(NamedTuple):
    """What is left of one stage, as gradient flow under the kernel of its optimiser."""

    optimizer: Optimizer
    steps: np.ndarray  # counted from the start of the stage
    linearisation: Linearisation
    opt_state: Any

    def times(self, residuals: np.ndarray) -> np.ndarray:
        """The time of flow at each of the `steps`, from these residuals at the first."""
        modes = self.linearisation.modes
        return flow_times(self.optimizer, modes, residuals, self.opt_state, self.steps)


class _Path(NamedTuple):
    losses: Float[np.ndarray, " steps"]
    moves: Float[np.ndarray, "steps outputs"]


@dataclasses.dataclass(frozen=True)
class RunForecast:
    """The loss and the outputs that a run is forecast to have, as its `flows` follow one another.

    `past_losses` has the loss at every step up to the `checkpoint`, or nothing if that is unknown.
    """

    linearisation: Linearisation
    checkpoint: Checkpoint
    flows: list[StageFlow]
    stages: Sequence[Stage]
    past_losses: np.ndarray

    @functools.cached_property
    def steps(self) -> np.ndarray:
        """The steps of the run for which the forecast is made, from the checkpoint's on."""
        strides = np.concatenate([[0], *(np.diff(flow.steps) for flow in self.flows)])
        return self.checkpoint.step + np.cumsum(strides)

    @property
    def moves(self) -> Float[np.ndarray, "steps outputs"]:
        """How far the outputs have moved at each of the `steps`."""
        return self._paths[0].moves

    def losses(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The stated loss at each of the `steps`, and the low and the high end of its interval."""
        curves = np.array([path.losses for path in self._paths])
        margin = self._horizon ** (2 * THRESHOLDS.forecast_margin_power)
        high = (curves.max(axis=0) + self._oscillation(0.95)) * margin
        return curves[0] + self._oscillation(0.5), curves.min(axis=0) / margin, high

    def errors(self, distance: Distance) -> tuple[float, float, float]:
        """The `distance` from the truth at the last step, and the two ends of its interval."""
        ends = [path.moves[-1] for path in self._paths]
        margin = self._horizon[-1] ** THRESHOLDS.forecast_margin_power
        errors = [distance(end) for end in ends]
        middle = self._oscillating(distance, ends[0], 0.5)
        high = self._oscillating(distance, ends[int(np.argmax(errors))], 0.95)
        return middle, min(errors) / margin, max(high, middle) * margin

    @functools.cached_property
    def _horizon(self) -> np.ndarray:
        return np.maximum(self.steps / max(self.checkpoint.step, 1), 1)

    @functools.cached_property
    def _paths(self) -> list[_Path]:
        """The run at each of the speeds. The first is the forecast itself."""
        powers = np.array(THRESHOLDS.forecast_speed_powers)
        if all(flow.optimizer.is_descent for flow in self.flows):
            powers = powers * THRESHOLDS.forecast_descent_share
        return [self._path(self._horizon**power, every_move=not power) for power in powers]

    def _path(self, speeds: np.ndarray, every_move: bool) -> _Path:
        """The run with time multiplied by `speeds`. Unless `every_move`, a stage has its last."""
        network = self.linearisation
        assert network.outputs is not None
        residuals = network.residuals[None]
        moves = np.zeros((1, len(network.outputs)))
        for flow in self.flows:
            kernel, start = flow.linearisation, residuals[-1]
            times = flow.times(start)[1:]
            times = times * speeds[len(residuals) :][: len(times)]
            times = np.minimum(times, round_off_time(kernel.modes))
            ahead = forecast(kernel, times, start)
            moved = ahead if every_move else forecast(kernel, times[-1:], start)
            moves = np.vstack([moves, moves[-1] + moved.moves])
            residuals = np.vstack([residuals, ahead.residuals])
        weights = network.sample.row_weights(stated_weights(network.sample.terms))
        return _Path(residuals**2 @ weights, moves)

    def _oscillation(self, quantile: float) -> np.ndarray:
        """By step, the loss that an adaptive optimiser at its edge keeps in the fastest modes.

        It is a `quantile` of how far the recent losses lay above the best before them, and it falls
        with the square of the step size.
        """
        found, losses = np.zeros(len(self.steps)), self.past_losses
        if not self.flows or not len(losses) or self.checkpoint.objective.controls:
            return found
        optimizer, steps = self.flows[0].optimizer, self.flows[0].steps
        if steps[0] == 0 or optimizer.forecast_by != "pilot":
            return found
        excess = (losses - np.minimum.accumulate(losses))[len(losses) // 2 :]
        sizes = optimizer.step_sizes(steps)
        shares = np.minimum(sizes / (sizes[0] or 1), 1)[1:]
        found[1 : len(sizes)] = np.quantile(excess[-_RECENT_STEPS:], quantile) * shares**2
        return found

    def _oscillating(self, distance: Distance, move: np.ndarray, quantile: float) -> float:
        """The root mean square of `distance`, with the oscillation in any fast mode and either way.

        A loss ℓ in a mode v of rate λ moves the outputs by ± 2 √ℓ K(outputs, rows) S^½ v / λ.
        """
        loss = self._oscillation(quantile)[-1]
        if not loss:
            return distance(move)
        kernel = self.flows[0].linearisation
        modes = kernel.modes
        rates = modes.rates[modes.rates > _FAST * modes.rates[0]]
        shapes = modes.root_weights[:, None] * matrices.columns(modes.modes, len(rates))
        swings = 2 * matrices.times(kernel.cross(), shapes) / rates
        swings = np.sqrt(loss) * np.vstack([swings.T, -swings.T])
        return float(np.sqrt(np.mean([distance(move + swing) ** 2 for swing in swings])))

    @property
    def assumptions(self) -> list[str]:
        """What the forecast takes for granted, in sentences for the user."""
        step = self.checkpoint.step
        found = [
            f"The kernel stays as it is at step {step:,}. A network that leaves it can do better."
        ]
        for flow in self.flows:
            found += self._assumed_of(flow)
        if any(control.every for stage in self.stages for control in stage.controls.values()):
            found.append("The weights and the points stay as they are there.")
        for stage in self.stages:
            found += [_LEFT_OUT[type(c)] for c in stage.step_controls if type(c) in _LEFT_OUT]
        sample = self.linearisation.sample
        sampled, rows = len(sample.indices), sum(map(len, sample.terms))
        if sampled < rows:
            found.append(f"A sample of {sampled:,} of the {rows:,} rows stands for them all.")
        return list(dict.fromkeys(found))

    def _assumed_of(self, flow: StageFlow) -> list[str]:
        optimizer, label, found = flow.optimizer, flow.optimizer.label, []
        if optimizer.forecast_by == "pilot":
            has_run = flow.opt_state is self.checkpoint.optimizer_state
            shape = "its shape" if has_run else "the shape that a short warm-up gives it there"
            found.append(f"The P of {label} keeps {shape}.")
        elif optimizer.finds_its_steps:
            found.append(
                f"{label} goes as it would on a linear model. A real one can end far from that."
            )
        if (optimizer.learning_rate or 0) * flow.linearisation.modes.rates[0] > optimizer.edge:
            found.append(f"The step of {label} is past its edge of stability, and counts as at it.")
        return found
