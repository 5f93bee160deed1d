"""One leg of a gradient flow: a stretch in which a real network keeps up with its frozen kernel.

A leg is a step of an exponential Rosenbrock method (Hochbruck, Ostermann and Schweitzer, 2009). It
can stand for thousands of the optimiser's own steps.
"""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from pinntk.forecast.linearisation import Linearisation
from pinntk.linalg import matrices
from pinntk.training.objective import Trainable

_SHORTER, _MOST_TRIES = 2.0, 40  # than the try before
_CORRECTIONS = 3
# A network keeps up if it loses at most the first share of the promised gain, and its loss is at
# most the second multiple of the promised one.
_LOST, _BEHIND = 0.3, 4.0


class Leg(NamedTuple):
    """A `time` of flow, the `residuals` and the `state` after it, and its typical `gradient`."""

    time: float
    residuals: Float[np.ndarray, " rows"]
    state: Trainable
    gradient: Trainable


def longest_leg(kernel: Linearisation, longest: float) -> Leg | None:
    """The longest leg from the network of `kernel` up to this time, or None if there is none."""
    for time in longest / _SHORTER ** np.arange(_MOST_TRIES if longest > 0 else 0):
        with np.errstate(all="ignore"):  # a move that overflows is refused like any other
            if found := _leg(kernel, time):
                return found
    return None


def _leg(kernel: Linearisation, time: float) -> Leg | None:
    """The leg of this `time`, if the network keeps up with the flow.

    The parameters move by −2 P Jᵀ S ∫ r dt. Where the real residuals part from the linear ones,
    that gap is taken to have grown evenly, and the flow's answer to it corrects the move.
    """
    modes = kernel.modes
    decays = np.maximum(modes.rates, 0, dtype=np.float64) * time
    mean = np.divide(-np.expm1(-decays), decays, out=np.ones_like(decays), where=decays > 0)
    mean_of_gap = np.where(decays > 1e-6, (1 - mean) / decays, 0.5)

    first = modes.components(kernel.residuals)
    gain, promised = -np.expm1(-2 * decays) @ first**2, np.exp(-2 * decays) @ first**2
    gap = np.zeros_like(first)
    for _ in range(1 + _CORRECTIONS):
        average = mean * first + mean_of_gap * gap
        rows = modes.root_weights * matrices.times(modes.modes, average)
        state, pull = kernel.moved(-2 * time * rows)
        residuals = kernel.residuals_at(state)
        real = modes.components(residuals)
        if real @ real <= min(promised + _LOST * gain, _BEHIND * promised):
            break
        gap = real - (first - decays * average)
    else:
        return None

    # The mean gradient is enlarged to the root mean square that would give the leg's gain.
    factor = float(np.sqrt(gain / (2 * decays @ average**2 or 1)) / time)
    return Leg(time, residuals, state, jax.tree.map(lambda x: factor * np.asarray(x), pull))
