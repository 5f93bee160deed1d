"""Weights whose sizes are ‖∇L‖, with L = mean(r²) of each term."""

import jax
import jax.numpy as jnp
import optax

from pinntk.training.controls.base import Weighting
from pinntk.training.objective import Objective, Trainable, residuals


class GradientNorm(Weighting):
    @staticmethod
    @jax.jit
    def sizes(objective: Objective, state: Trainable) -> jax.Array:
        slope = jax.grad(lambda at, t: jnp.mean(residuals(objective.kernel.model, [t], at)[0] ** 2))
        return jnp.stack([optax.tree.norm(slope(state, term)) for term in objective.terms])
