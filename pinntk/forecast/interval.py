"""The forecast for the rest of a run, stage after stage, with its prediction interval.

An optimiser's P does not keep its shape, so training runs faster or slower than its forecast.
With the horizon ρ = step / (the steps taken so far), the interval covers flows whose time is
multiplied by powers of ρ. It also covers the oscillation of an optimiser at its edge of stability.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float

from pinntk.error.thresholds import THRESHOLDS
from pinntk.forecast.linearisation import Linearisation
from pinntk.forecast.path import Outputs, Path, Place, StageFlow, follow
from pinntk.linalg import matrices
from pinntk.training.controls.batches import Batches, batch_scatter
from pinntk.training.controls.causal import Causal
from pinntk.training.controls.ceiling import Ceiling
from pinntk.training.controls.pseudo_time import PseudoTime
from pinntk.training.run import Checkpoint, Stage

_FAST = 0.1  # of the largest rate; the modes above it carry the oscillation
_RECENT_STEPS = 500

_LEFT_OUT = {
    Batches: "Batches count as the whole gradient, and only the range allows for their noise.",
    Causal: "Causal weights count as 1, as they are at the end of a run that works.",
    Ceiling: "The rows at which coefficients blow up count in full, though training lowers them.",
    PseudoTime: "The pull of pseudo-time is left out, since it vanishes as the steps shrink.",
}

Distance = Callable[[np.ndarray], float]  # from the truth, once the outputs have made a given move


@dataclasses.dataclass(frozen=True)
class RunForecast:
    """The loss and the outputs that a run is forecast to have, as its `flows` follow one another.

    `past_losses` has the loss at every step up to the `checkpoint`, or nothing if that is unknown.
    Without a way to find the `outputs` of another network, the kernels stay frozen.
    """

    linearisation: Linearisation
    checkpoint: Checkpoint
    flows: list[StageFlow]
    stages: Sequence[Stage]
    past_losses: np.ndarray
    outputs: Outputs | None = None

    @functools.cached_property
    def steps(self) -> np.ndarray:
        """The steps of the run for which the forecast is made, from the checkpoint's on."""
        strides = np.concatenate([[0], *(np.diff(flow.steps) for flow in self.flows)])
        return self.checkpoint.step + np.cumsum(strides)

    @property
    def moves(self) -> Float[np.ndarray, "steps outputs"]:
        """How far the outputs have moved at each of the `steps`."""
        later = [path.curve.moves[path.curve.numbers(path.schedule[1:])] for path in self._paths]
        return np.vstack([self._start.move, *later])

    def losses(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The stated loss at each of the `steps`, and the low and the high end of its interval."""
        middle, low, high = (self._losses_at(self._horizon**power) for power in (0, *self._powers))
        margin = self._horizon ** (2 * THRESHOLDS.forecast_margin_power)
        high = (np.maximum(high, middle) + self._oscillation(0.95)) * margin
        return middle + self._oscillation(0.5), np.minimum(low, middle) / margin, high

    def errors(self, distance: Distance) -> tuple[float, float, float]:
        """The `distance` from the truth at the last step, and the two ends of its interval."""
        if not self.flows:
            return (distance(self._start.move),) * 3
        path, horizon = self._paths[-1], self._horizon[-1]
        slow, end, fast = path.curve.numbers(self._last_times)
        ends = path.curve.moves[slow : fast + 1]
        errors = [distance(move) for move in ends]
        usual, bursts = self._oscillation(0.5)[-1], self._oscillation(0.95)[-1]
        middle = self._oscillating(distance, path.curve.moves[end], usual)
        high = self._oscillating(distance, ends[np.argmax(errors)], max(bursts, self._loss_at_edge))

        margin = horizon**THRESHOLDS.forecast_margin_power
        present = distance(self._start.move)
        doubt = max(present / (middle or np.inf), 1) ** THRESHOLDS.forecast_gain_power
        high = max(high, doubt * middle, self._kept_up_by_batches(present))
        return middle, min(errors) / margin / doubt, high * margin

    def unknown_errors(self, name: str, true: float) -> tuple[float, float]:
        """The two ends of the interval for an unknown's distance from `true`, at the last step."""
        if not (self.flows and self._paths[-1].followed):
            return 0.0, np.inf
        path, margin = self._paths[-1], self._horizon[-1] ** THRESHOLDS.forecast_margin_power
        states = [self.checkpoint.state, *(place.state for place in path.reached)]
        now, *errors = (abs(float(state[1][name]) - true) for state in states if state)
        times, slow = [place.time for place in path.reached], self._last_times[0]
        high = max(np.interp(slow, times, errors), errors[-1]) * margin
        if path.followed < path.schedule[-1]:
            return 0.0, high
        # An unknown that has closed in on its value may do so by as much again.
        return errors[-1] * min(errors[-1] / (now or np.inf), 1) / margin, high

    @property
    def _last_times(self) -> tuple[float, float, float]:
        """The last stage's time in the slowest flow, in the forecast itself, and in the fastest.

        Where the network has not been followed to the end, it may get no further.
        """
        path = self._paths[-1]
        fast, slow = path.schedule[-1] * self._horizon[-1] ** self._powers
        return min(slow, path.followed or slow), path.schedule[-1], fast

    def _kept_up_by_batches(self, present: float) -> float:
        """The most of the `present` error that the noise of batches may keep up to the end.

        It follows the scatter of their losses, and falls with the root of the step size. Tiny
        batches at a step that never decays can also undo all that has been learnt.
        """
        optimizer, steps = self.flows[-1].optimizer, self.flows[-1].steps
        has_batches = any(isinstance(one, Batches) for one in self.stages[-1].step_controls)
        if not (has_batches and optimizer.learning_rate):
            return 0.0
        scatter = batch_scatter(self.past_losses)
        decay = optimizer.step_sizes(steps)[-1] / optimizer.learning_rate
        if scatter > THRESHOLDS.batch_scatter and decay > THRESHOLDS.decayed:
            return max(present, 1)
        return float(min(np.log(scatter), 1) * np.sqrt(decay) * present)

    @property
    def _loss_at_edge(self) -> float:
        """The loss in the optimiser's bursts at the end, which may not have begun in the pilot."""
        optimizer, steps, kernel, opt_state = self._paths[-1].last
        return optimizer.loss_at_edge(opt_state, float(kernel.modes.rates[0]), steps[-1])

    @functools.cached_property
    def _horizon(self) -> np.ndarray:
        return np.maximum(self.steps / max(self.checkpoint.step, 1), 1)

    @property
    def _powers(self) -> np.ndarray:
        """The powers of the horizon that give the speeds of the fastest and the slowest flow."""
        is_descent = all(flow.optimizer.is_descent for flow in self.flows)
        share = THRESHOLDS.forecast_descent_share if is_descent else 1
        return share * np.array(THRESHOLDS.forecast_speed_powers)

    @functools.cached_property
    def _start(self) -> Place:
        network = self.linearisation
        assert network.outputs is not None
        return Place(0.0, network.residuals, np.zeros(len(network.outputs)), self.checkpoint.state)

    @functools.cached_property
    def _paths(self) -> list[Path]:
        """The path of each of the `flows`, from the end of the one before."""
        paths: list[Path] = []
        for flow in self.flows:
            paths.append(follow(flow, paths[-1].next_start if paths else self._start, self.outputs))
        return paths

    def _losses_at(self, speeds: np.ndarray) -> np.ndarray:
        """The loss at each of the `steps`, if the time to each is multiplied by its speed."""
        found = [self.linearisation.stated_loss(self._start.residuals)]
        for path in self._paths:
            times = path.schedule[1:] * speeds[len(found) :][: len(path.schedule) - 1]
            found.extend(path.curve.losses[path.curve.numbers(times)])
        return np.array(found)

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

    def _oscillating(self, distance: Distance, move: np.ndarray, loss: float) -> float:
        """The root mean square of `distance`, with this `loss` in any fast mode and either way.

        A loss ℓ in a mode v of rate λ moves the outputs by ± 2 √ℓ K(outputs, rows) S^½ v / λ.
        """
        if not loss:
            return distance(move)
        kernel = self._paths[-1].last.linearisation
        modes = kernel.modes
        rates = modes.rates[modes.rates > _FAST * modes.rates[0]]
        shapes = modes.root_weights[:, None] * matrices.columns(modes.modes, len(rates))
        swings = 2 * matrices.times(kernel.cross(), shapes) / rates
        swings = np.sqrt(loss) * np.vstack([swings.T, -swings.T])
        return float(np.sqrt(np.mean([distance(move + swing) ** 2 for swing in swings])))

    @property
    def assumptions(self) -> list[str]:
        """What the forecast takes for granted, in sentences for the user."""
        found, begins = [], self.checkpoint.step
        for flow, path in zip(self.flows, self._paths, strict=True):
            if path.followed < path.schedule[-1]:
                taken = np.interp(path.followed, path.schedule, flow.steps - flow.steps[0])
                found.append(
                    f"The kernel of {flow.optimizer.label} stays as it is from step "
                    f"{begins + taken:,.0f} on. The real run can do better or worse."
                )
            found += self._assumed_of(flow)
            begins += flow.steps[-1] - flow.steps[0]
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
            found.append(f"{label} keeps the pace that it would have on a linear model.")
        if (optimizer.learning_rate or 0) * flow.linearisation.modes.rates[0] > optimizer.edge:
            found.append(f"The step of {label} is past its edge of stability, and counts as at it.")
        return found
