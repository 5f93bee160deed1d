"""L-BFGS with a zoom line search."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree

from pinntk.training.objective import Trainable
from pinntk.training.optimizers.base import Optimizer

_SPEED_UP = 10.0  # n steps count as 10 n² steps of gradient descent


class LBFGS(Optimizer):
    """L-BFGS. Its P changes in every step, so it is forecast as conjugate gradients on J Jᵀ."""

    label = "L-BFGS"
    finds_its_steps = forgets_when_the_objective_changes = needs_a_steady_loss = True
    forecast_by = "plain"
    parameter_copies = 30

    def transformation(self) -> optax.GradientTransformationExtraArgs:
        return optax.lbfgs()

    @staticmethod
    def precondition(opt_state: Any, tangent: Trainable) -> Trainable:
        """P · tangent, by the two-loop recursion (Nocedal and Wright, algorithm 7.4)."""
        history = opt_state[0]
        q, unravel = ravel_pytree(tangent)
        size = len(history.weights_memory)
        newest_first = (history.count - 2 - jnp.arange(size)) % size
        moves, changes = (
            jax.vmap(lambda one: ravel_pytree(one)[0])(part)[newest_first]
            for part in (history.diff_params_memory, history.diff_updates_memory)
        )
        weights = jnp.asarray(history.weights_memory)[newest_first]
        shares = []
        for k in range(size):
            shares.append(weights[k] * moves[k] @ q)
            q -= shares[k] * changes[k]
        square = changes[0] @ changes[0]
        q *= jnp.where(square > 0, moves[0] @ changes[0] / square, 1)
        for k in reversed(range(size)):
            q += (shares[k] - weights[k] * changes[k] @ q) * moves[k]
        return unravel(q)

    def times(self, rates: np.ndarray, loads: np.ndarray, opt_state: Any, steps: np.ndarray) -> Any:
        return _SPEED_UP * (steps**2 - steps[0] ** 2) / rates[0]
