"""Damped Gauss–Newton (Levenberg–Marquardt) with geodesic acceleration, solved in the kernel.

For weighted residuals r with Jacobian J, the step v = −Jᵀ (J Jᵀ + μ I)⁻¹ r moves every mode above μ
at the same speed, which removes the ill-conditioning that slows gradient descent.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jaxtyping import Array

from pinntk.kernels.finite import FiniteKernel
from pinntk.problems.terms import LossTerm, linearise

INITIAL_DAMPING = 1e-2  # like every damping here, relative to the trace of J Jᵀ
_STALLED = 1e6  # no step is accepted any more


def step(
    kernel: FiniteKernel, terms: Sequence[LossTerm], state: Any, damping: Array
) -> tuple[Any, Array]:
    """The next state and damping. A step that does not lower the loss is not taken."""
    root = jnp.concatenate([jnp.full(len(t), jnp.sqrt(t.weight / len(t))) for t in terms])

    def residuals(at: Any) -> Array:
        model = kernel.model.with_params(at[0])
        return root * jnp.concatenate([term.residuals(model, at[1]) for term in terms])

    def attempt() -> tuple[Any, Array]:
        model = kernel.model.with_params(state[0])
        gram = root[:, None] * kernel.at(model).matrix(linearise(terms, model, state[1])[0]) * root
        factor = jax.scipy.linalg.cho_factor(gram + damping * jnp.trace(gram) * jnp.eye(len(gram)))
        r, pull_back = jax.vjp(residuals, state)

        def against(target: Array) -> Any:
            return pull_back(-jax.scipy.linalg.cho_solve(factor, target))[0]

        velocity = against(r)
        _, curvature = jax.jvp(
            lambda at: jax.jvp(residuals, (at,), (velocity,))[1], (state,), (velocity,)
        )
        acceleration = against(curvature)
        trial = jax.tree.map(lambda p, v, a: p + v + a / 2, state, velocity, acceleration)
        # A failed factorisation gives NaN, which is rejected here too.
        better = jnp.sum(residuals(trial) ** 2) < jnp.sum(r**2)
        better &= optax.tree.norm(acceleration) <= optax.tree.norm(velocity)
        changed = jnp.maximum(damping * jnp.where(better, 1 / 3, 2), jnp.finfo(r.dtype).eps ** 2)
        return optax.tree.where(better, trial, state), changed

    return lax.cond(damping < _STALLED, attempt, lambda: (state, damping))
