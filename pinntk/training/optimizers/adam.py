"""Adam, with Optax's usual constants."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from pinntk.training.objective import Trainable
from pinntk.training.optimizers.base import Optimizer

BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-8


class Adam(Optimizer):
    label = "Adam"
    automatic_step = 1e-3
    forecast_by, edge = "pilot", 2 * (1 + BETA_1) / (1 - BETA_1)

    def transformation(self) -> optax.GradientTransformationExtraArgs:
        return optax.adam(self.schedule, BETA_1, BETA_2, EPSILON)

    @staticmethod
    def precondition(memory: Any, tangent: Trainable) -> Trainable:
        return jax.tree.map(lambda g, v: scaled(g, v, memory[0].count), tangent, memory[0].nu)

    @staticmethod
    def squares(memory: Any) -> tuple[Any, Any]:
        """The running means of the gradient's squares, and of how many they are."""
        return memory[0].nu, memory[0].count

    def times(self, rates: np.ndarray, loads: np.ndarray, memory: Any, steps: np.ndarray) -> Any:
        """P keeps its shape, and grows as the gradient shrinks, until the edge of stability.

        Its size follows the running mean of gᵀ P g. At first that is Σ √v, and the flow gives its
        later terms as 2 Σ rate · load.
        """
        squares, count = self.squares(memory)
        fading = BETA_2 ** int(count)
        first = sum(
            np.sqrt(np.asarray(v, float) / (1 - fading)).sum() for v in jax.tree.leaves(squares)
        )
        mean, times = first * (1 - fading), [0.0]
        sizes = self.step_sizes((steps[1:] + steps[:-1] - 1) / 2)
        for size, length in zip(sizes, np.diff(steps), strict=True):
            kept, now = BETA_2**length, 2 * (rates * loads) @ np.exp(-2 * rates * times[-1])
            mean, fading = kept * mean + (1 - kept) * now, fading * kept
            growth = np.sqrt(first * (1 - fading) / max(mean, 1e-100))
            times.append(times[-1] + length * min(size * growth, self.edge / rates[0]))
        return np.array(times)


def scaled(slope: Array, squares: Array, count: Array) -> Array:
    """`slope`, over the root of the running mean of `count` squares."""
    return slope / (jnp.sqrt(squares / (1 - BETA_2**count)) + EPSILON)
