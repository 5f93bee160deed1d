"""Gradient descent and gradient flow under one frozen kernel, from a real network's start."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pinntk.problem.terms import LossTerm, term_losses
from pinntk.spectra.dynamics import Dynamics


class Descent(NamedTuple):
    """`schedule` is the first step size and its decay, or nothing for gradient flow."""

    times: np.ndarray
    schedule: tuple[Any, ...] = ()

    @property
    def flow(self) -> "Descent":
        """The flow that lasts as long."""
        (rate, decay), steps = self.schedule, self.times
        return Descent(rate * (steps if decay == 1 else (1 - decay**steps) / (1 - decay)))

    def losses(self, modes: Dynamics, terms: Sequence[LossTerm], initial: np.ndarray) -> Any:
        return term_losses(terms, modes.residuals(initial, self.times, *self.schedule))

    def solutions(self, modes: Dynamics, cross: Any, initial: np.ndarray, start: np.ndarray) -> Any:
        change = modes.change(cross, initial, self.times, *self.schedule)
        return start + change.reshape(-1, *start.shape)
