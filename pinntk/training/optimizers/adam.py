"""Adam (Kingma and Ba, arXiv:1412.6980), with Optax's usual constants."""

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
    """Adam, whose P is 1 / (√v + ε), with v the running mean of the gradient's squares."""

    label = "Adam"
    automatic_step = 1e-3
    forecast_by = "pilot"
    edge = 2 * (1 + BETA_1) / (1 - BETA_1)

    def transformation(self) -> optax.GradientTransformationExtraArgs:
        return optax.adam(self.schedule, BETA_1, BETA_2, EPSILON)

    @staticmethod
    def precondition(opt_state: Any, tangent: Trainable) -> Trainable:
        moments = opt_state[0]
        return jax.tree.map(lambda g, v: scaled(g, v, moments.count), tangent, moments.nu)

    @staticmethod
    def squares(opt_state: Any) -> tuple[Any, Any]:
        """The running means v of the gradient's squares, and the number of steps in them."""
        return opt_state[0].nu, opt_state[0].count

    def times(self, rates: np.ndarray, loads: np.ndarray, opt_state: Any, steps: np.ndarray) -> Any:
        """The times of the flow if P keeps its shape, and grows as the gradient shrinks.

        The size of P follows the running mean of gᵀ P g, up to the edge of stability. At first
        that mean is Σ √v, and the flow gives its later terms as 2 Σ rate · load.
        """
        first, fading = self._sum_of_roots(opt_state)
        mean = first * (1 - fading)
        times = [0.0]
        sizes = self.step_sizes((steps[1:] + steps[:-1] - 1) / 2)
        for size, length in zip(sizes, np.diff(steps), strict=True):
            kept = BETA_2**length
            now = 2 * (rates * loads) @ np.exp(-2 * rates * times[-1])
            mean = kept * mean + (1 - kept) * now
            fading *= kept
            growth = np.sqrt(first * (1 - fading) / max(mean, 1e-100))
            times.append(times[-1] + length * min(size * growth, self.edge / rates[0]))
        return np.array(times)

    def _sum_of_roots(self, opt_state: Any) -> tuple[float, float]:
        """Σ √v, and the weight that the running means still give to their start from zero."""
        squares, count = self.squares(opt_state)
        fading = BETA_2 ** int(count)
        roots = (np.sqrt(np.asarray(v, float) / (1 - fading)) for v in jax.tree.leaves(squares))
        return sum(leaf.sum() for leaf in roots), fading

    def loss_at_edge(self, opt_state: Any, largest_rate: float, step: float) -> float:
        """Bursts raise √v until the largest rate is at the edge. There Σ √v = 2 rate · loss."""
        size = float(self.step_sizes(np.array(step)))
        excess = size * largest_rate / self.edge
        if excess < 1:
            return 0.0
        return excess * self._sum_of_roots(opt_state)[0] * size / (2 * self.edge)

    @jax.jit
    def after_steps(self, opt_state: Any, gradient: Trainable, first: float, last: float) -> Any:
        moments, steps = opt_state[0], last - first
        squares = jax.tree.map(lambda v, g: remembered(v, g, steps), moments.nu, gradient)
        count = moments.count + jnp.round(steps).astype(moments.count.dtype)
        return moments._replace(count=count, nu=squares), *opt_state[1:]


def remembered(squares: Array, gradient: Array, steps: Any) -> Array:
    """The running mean of the `squares`, after so many more `steps` with this `gradient`."""
    kept = jnp.asarray(BETA_2**steps, squares.dtype)
    return kept * squares + (1 - kept) * gradient**2


def scaled(gradient: Array, squares: Array, count: Array) -> Array:
    """Adam's P times `gradient`, given the running mean of its `squares` over `count` steps."""
    return gradient / (jnp.sqrt(squares / (1 - BETA_2**count)) + EPSILON)
