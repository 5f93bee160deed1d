"""Damped Gauss–Newton (Levenberg–Marquardt) with geodesic acceleration, solved in the kernel.

For weighted residuals r with Jacobian J, the step v = −Jᵀ (J Jᵀ + μ I)⁻¹ r moves every mode above μ
at the same speed, which removes the ill-conditioning that slows gradient descent.
"""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jaxtyping import Array

from pinntk.training.objective import Objective, Trainable
from pinntk.training.optimizers.base import Optimizer

_STALLED = 1e6  # the damping at which no step is accepted any more


class GaussNewton(Optimizer):
    """Its memory is the damping, relative to the trace of J Jᵀ."""

    label = "Gauss–Newton"
    finds_its_steps = forgets_when_the_objective_changes = True
    kernel_copies, parameter_copies = 6, 10

    def reach(self, steps: int) -> float:
        return 1e13  # as far as round-off lets any optimiser get

    def init(self, state: Trainable) -> Array:
        return jnp.asarray(1e-2)

    def stalled(self, memory: Any) -> Any:
        return memory >= _STALLED

    def step(self, objective: Objective, state: Trainable, memory: Any) -> tuple[Any, Any, Array]:
        moved = lax.cond(
            self.stalled(memory), lambda *same: same[1:], _try, objective, state, memory
        )
        return moved[0], moved[1], objective(state)[1]


def _try(objective: Objective, state: Trainable, damping: Array) -> tuple[Trainable, Array]:
    """The next state and damping. A step that does not lower the loss is not taken."""
    root, (kernel, rows) = jnp.sqrt(objective.row_weights), objective.linearised(state)
    gram = root[:, None] * kernel.matrix(rows) * root
    factor = jax.scipy.linalg.cho_factor(gram + damping * jnp.trace(gram) * jnp.eye(len(gram)))

    def residuals(at: Trainable) -> Array:
        return root * jnp.concatenate(objective.residuals(at))

    r, pull_back = jax.vjp(residuals, state)
    (velocity,) = pull_back(-jax.scipy.linalg.cho_solve(factor, r))
    _, bend = jax.jvp(lambda at: jax.jvp(residuals, (at,), (velocity,))[1], (state,), (velocity,))
    (acceleration,) = pull_back(-jax.scipy.linalg.cho_solve(factor, bend))
    trial = jax.tree.map(lambda p, v, a: p + v + a / 2, state, velocity, acceleration)
    # A failed factorisation gives NaN, which is rejected here too.
    better = jnp.sum(residuals(trial) ** 2) < jnp.sum(r**2)
    better &= optax.tree.norm(acceleration) <= optax.tree.norm(velocity)
    changed = jnp.maximum(damping * jnp.where(better, 1 / 3, 2), jnp.finfo(r.dtype).eps ** 2)
    return optax.tree.where(better, trial, state), changed
