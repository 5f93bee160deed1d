"""L-BFGS with a zoom line search."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree

from pinntk.training.objective import Trainable
from pinntk.training.optimizers.base import Optimizer

_REACH = 10.0


class LBFGS(Optimizer):
    """P changes in every step, so a forecast runs under J Jᵀ, as conjugate gradients would."""

    label = "L-BFGS"
    finds_its_steps = forgets_when_the_objective_changes = needs_a_steady_loss = True
    parameter_copies, forecast_by = 30, "plain"

    def transformation(self) -> optax.GradientTransformationExtraArgs:
        return optax.lbfgs()

    @staticmethod
    def precondition(memory: Any, tangent: Trainable) -> Trainable:
        kept, (q, unravel) = memory[0], ravel_pytree(tangent)
        size = len(kept.weights_memory)
        newest_first = (kept.count - 2 - jnp.arange(size)) % size
        moves, changes = (
            jax.vmap(lambda one: ravel_pytree(one)[0])(part)[newest_first]
            for part in (kept.diff_params_memory, kept.diff_updates_memory)
        )
        weights, shares = jnp.asarray(kept.weights_memory)[newest_first], []
        for k in range(size):
            shares.append(weights[k] * moves[k] @ q)
            q -= shares[k] * changes[k]
        square = changes[0] @ changes[0]
        q *= jnp.where(square > 0, moves[0] @ changes[0] / square, 1)
        for k in reversed(range(size)):
            q += (shares[k] - weights[k] * changes[k] @ q) * moves[k]
        return unravel(q)

    def times(self, rates: np.ndarray, loads: np.ndarray, memory: Any, steps: np.ndarray) -> Any:
        return _REACH * (steps**2 - steps[0] ** 2) / rates[0]
