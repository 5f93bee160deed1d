"""The weighting that makes the gradients of all terms equally long."""

import dataclasses

import jax
import jax.numpy as jnp
import optax

from pinntk.problem.terms import LossTerm
from pinntk.training.controls.base import Weighting
from pinntk.training.objective import Objective, Trainable


class GradientNorm(Weighting):
    """A weighting whose size for a term is ‖∇L‖, with L = mean(r²) of that term."""

    @staticmethod
    @jax.jit
    def sizes(objective: Objective, state: Trainable) -> jax.Array:
        def norm(term: LossTerm) -> jax.Array:
            alone = dataclasses.replace(objective, terms=[term])
            gradient = jax.grad(lambda at: alone.mean_squares(at, alone.residuals(at))[0])(state)
            return optax.tree.norm(gradient)

        return jnp.stack([norm(term) for term in objective.terms])
