"""The forecast of a run: its course, the bouncing about that, and the range of both."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import numpy as np

from pinntk.forecast.flow import Course
from pinntk.forecast.linearisation import Pilot
from pinntk.linalg import matrices
from pinntk.training.controls.batches import Batches
from pinntk.training.controls.causal import Causal
from pinntk.training.controls.pseudo_time import PseudoTime
from pinntk.training.run import Stage

# With ρ = step / the pilot's steps, the range covers paces from ρ^-0.6 to ρ^2, and a further factor
# of ρ^0.2 in the error. These were chosen on the calibration set-ups of experiments/forecasts.py.
_PACES = np.array([0, -0.6, -0.3, 0.5, 1, 1.5, 2])
_MARGIN = 0.2
_OF_DESCENT = 0.5  # of the paces' powers, where no P can change
_FAST = 0.1  # of the largest rate; these modes carry the bouncing
_RECENT = 500  # steps

_LEFT_OUT = {
    Batches: "Batches count as the whole gradient, so their noise is not forecast.",
    Causal: "Causal weights count as 1, as they are at the end of a run that works.",
    PseudoTime: "The pull of pseudo-time is left out, since it vanishes as the steps shrink.",
}


@dataclasses.dataclass(frozen=True)
class Outlook:
    """`history` is the loss at every step up to the pilot's end, or empty if that is not known."""

    pilot: Pilot
    stages: Sequence[Stage]
    history: np.ndarray

    @functools.cached_property
    def course(self) -> Course:
        return Course.of(self.pilot, self.stages)

    @functools.cached_property
    def _reach(self) -> np.ndarray:
        return np.maximum(self.course.steps / max(self.pilot.at.step, 1), 1)

    @functools.cached_property
    def _paths(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The first is the forecast itself."""
        descent = all(one.optimizer.is_descent for one in self.course.legs)
        powers = _PACES * (_OF_DESCENT if descent else 1)
        return [self.course.followed(self._reach**power, by_step=not power) for power in powers]

    @property
    def moves(self) -> np.ndarray:
        """Of the pilot's outputs, by step."""
        return self._paths[0][1]

    def _bounce(self, quantile: float) -> np.ndarray:
        """By step, the loss that an optimiser at its edge keeps throwing into the fastest modes.

        It is how far the pilot's loss lay above its best so far, and falls with the step's square.
        """
        legs, bounce = self.course.legs, np.zeros(len(self.course.steps))
        kept = self.pilot.at.objective.controls or not (
            legs and legs[0].steps[0] and len(self.history)
        )
        if kept or legs[0].optimizer.forecast_by != "pilot":
            return bounce
        excess = (self.history - np.minimum.accumulate(self.history))[len(self.history) // 2 :]
        sizes = legs[0].optimizer.step_sizes(legs[0].steps)
        shares = np.minimum(sizes / (sizes[0] or 1), 1)[1:]
        bounce[1 : len(sizes)] = np.quantile(excess[-_RECENT:], quantile) * shares**2
        return bounce

    def losses(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """By step: the forecast, and the low and the high end of its range."""
        curves, margin = (
            np.array([losses for losses, _ in self._paths]),
            self._reach ** (2 * _MARGIN),
        )
        high = (curves.max(axis=0) + self._bounce(0.95)) * margin
        return curves[0] + self._bounce(0.5), curves.min(axis=0) / margin, high

    def errors(self, distance: Callable[[np.ndarray], float]) -> tuple[float, float, float]:
        """The same at the end, for the `distance` from the truth of outputs that have so moved."""
        ends, margin = [moves[-1] for _, moves in self._paths], self._reach[-1] ** _MARGIN
        errors = [distance(end) for end in ends]
        middle = self._bounced(distance, ends[0], 0.5)
        high = self._bounced(distance, ends[int(np.argmax(errors))], 0.95)
        return middle, min(errors) / margin, max(high, middle) * margin

    def _bounced(
        self, distance: Callable[[np.ndarray], float], end: np.ndarray, quantile: float
    ) -> float:
        """The root mean square of `distance`, with the bounce in any fast mode and either way."""
        if not (loss := self._bounce(quantile)[-1]):
            return distance(end)
        _, modes, cross = self.course.legs[0].frozen
        fast = modes.rates[modes.rates > _FAST * modes.rates[0]]
        shapes = modes.root_weights[:, None] * matrices.columns(modes.modes, len(fast))
        swings = 2 * matrices.times(cross(), shapes) / fast
        swings = np.sqrt(loss) * np.vstack([swings.T, -swings.T])
        return float(np.sqrt(np.mean([distance(end + swing) ** 2 for swing in swings])))

    @property
    def assumptions(self) -> list[str]:
        step, objective = self.pilot.at.step, self.pilot.at.objective
        found = [
            f"The kernel stays as it is at step {step:,}. A network that leaves it can do better."
        ]
        for one in self.course.legs:
            label, fastest = one.optimizer.label, one.frozen.modes.rates[0]
            if one.optimizer.forecast_by == "pilot":
                own = one.memory is self.pilot.at.optimizer_state
                shape = "its shape" if own else "the shape that a short pilot gives it there"
                found.append(f"The P of {label} keeps {shape}.")
            elif one.optimizer.finds_its_steps:
                found.append(
                    f"{label} goes as it would on a linear model. A real one can end far from that."
                )
            if (one.optimizer.learning_rate or 0) * fastest > one.optimizer.edge:
                found.append(
                    f"The step of {label} is past its edge of stability, and counts as at it."
                )
        if any(c.every for stage in self.stages for c in stage.controls.values()):
            found.append("The weights and the points stay as they are there.")
        found += [_LEFT_OUT.get(type(c), "") for stage in self.stages for c in stage.step_controls]
        if (kept := len(self.pilot.residuals)) < (rows := sum(map(len, objective.terms))):
            found.append(f"A sample of {kept:,} of the {rows:,} rows stands for them all.")
        return [text for text in dict.fromkeys(found) if text]
