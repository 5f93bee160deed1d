"""The one forecast: gradient flow, or gradient descent, under a frozen kernel.

Along a mode of rate λ, the residual shrinks by exp(−λ t) in a time t of flow. Any other functional
f of the network moves by −2 K(f, rows) S ∫ r dt. An optimiser is forecast by the time of flow that
its steps are worth.
"""

import dataclasses
import functools
from typing import Any

import numpy as np
from jaxtyping import ArrayLike, Float

from pinntk.forecast.linearisation import Linearisation
from pinntk.operators.functionals import Functionals
from pinntk.spectra.dynamics import Dynamics
from pinntk.training.optimizers.base import Optimizer
from pinntk.util.precision import float_type

_CURVE_POINTS = 40  # on a log scale, and again on a linear one
_WIDEST_SPECTRUM = 1e13  # the ratio of rates beyond which round-off stops any optimiser, in float64


@dataclasses.dataclass(frozen=True)
class Forecast:
    """The state of a linearised network at several times. Each part is computed on first use."""

    linearisation: Linearisation
    start: Float[np.ndarray, " rows"]
    outputs: Functionals | None
    times: ArrayLike
    learning_rate: float | None
    decay: float

    @functools.cached_property
    def residuals(self) -> Float[np.ndarray, "times rows"]:
        """The residuals on the rows of the kernel."""
        modes = self.linearisation.modes
        return modes.residuals(self.start, self.times, self.learning_rate, self.decay)

    @functools.cached_property
    def moves(self) -> Float[np.ndarray, "times outputs"]:
        """How far the outputs have moved from their values at the start."""
        modes, cross = self.linearisation.modes, self.linearisation.cross(self.outputs)
        return modes.change(cross, self.start, self.times, self.learning_rate, self.decay)


def forecast(
    linearisation: Linearisation,
    times: ArrayLike,
    residuals: np.ndarray | None = None,
    *,
    outputs: Functionals | None = None,
    learning_rate: float | None = None,
    decay: float = 1.0,
) -> Forecast:
    """Forecast training under a frozen kernel.

    Args:
        linearisation: the kernel and the weights of the loss.
        times: times of gradient flow, or counts of steps if there is a `learning_rate`.
        residuals: the residuals at the start, by default those of the linearisation's network.
        outputs: the functionals whose moves are wanted, by default the linearisation's own.
        learning_rate: the size of the first step of gradient descent.
        decay: the ratio of each step's size to that of the one before.
    """
    start = linearisation.residuals if residuals is None else residuals
    return Forecast(linearisation, start, outputs, times, learning_rate, decay)


def flow_times(
    optimizer: Optimizer, modes: Dynamics, residuals: np.ndarray, opt_state: Any, steps: np.ndarray
) -> np.ndarray:
    """The time of flow under `modes` that `optimizer` is worth, from `steps[0]` to each step."""
    if not modes.rates[0] > 0:
        return np.zeros(len(steps))
    rates = np.maximum(modes.rates, 0, dtype=np.float64)
    loss_by_mode = modes.components(residuals) ** 2
    times = optimizer.times(rates, loss_by_mode, opt_state, np.asarray(steps, float))
    return np.minimum(times, round_off_time(modes))


def round_off_steps() -> float:
    """The most steps of 1 / λmax that any optimiser is worth: slower modes are round-off."""
    return min(_WIDEST_SPECTRUM, 0.01 / float(np.finfo(float_type()).eps))


def round_off_time(modes: Dynamics) -> float:
    """The longest time of flow under `modes` that round-off allows."""
    return round_off_steps() / max(float(modes.rates[0]), 1e-100)


def modes_removed(modes: Dynamics, time: float) -> float:
    """How many of the `modes` gradient flow removes in a time t: Σ (1 − exp(−λ t))."""
    return float(-np.expm1(-np.maximum(modes.rates, 0, dtype=np.float64) * time).sum())


def curve_steps(first: int, last: int) -> np.ndarray:
    """The steps from `first` to `last` at which a curve is drawn, for a log or a linear axis."""
    logarithmic = np.geomspace(1, max(last - first, 1), _CURVE_POINTS)
    linear = np.linspace(0, last - first, _CURVE_POINTS)
    steps = first + np.concatenate([logarithmic, linear]).round()
    return np.unique(np.minimum(steps, last)).astype(int)
