"""Damped Gauss–Newton (Levenberg–Marquardt) with geodesic acceleration.

For weighted residuals r with Jacobian J, the step v = −Jᵀ (J Jᵀ + μ I)⁻¹ r moves every mode above μ
at the same speed, which removes the ill-conditioning that slows gradient descent. It is also
−(JᵀJ + μ I)⁻¹ Jᵀ r, which is solved instead where the rows outnumber the parameters.

The acceleration a solves the same system for the second derivative of r along v, and the whole
step is v + a / 2 (Transtrum and Sethna, arXiv:1201.5885).
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array

from pinntk.kernels.jacobians import normal_matrix
from pinntk.training.objective import Objective, Trainable
from pinntk.training.optimizers.base import Optimizer, StepCost
from pinntk.util.precision import float_type

_FIRST, _STALLED = 1e-2, 1e6  # dampings; at the second, no step is accepted any more
_EASING, _RAISING = 3.0, 2.0  # of the damping, after a step that is accepted or is not
# On batches a tiny step is accepted half of the time, which must lower the damping on the whole.
_ON_BATCHES = 1.7, 1.4
_FEW_ROWS = 1024  # up to here the kernel is cheap, whatever the parameters
_MATRIX_COPIES = 6  # that a step holds at once


def side(rows: int, parameters: int) -> int:
    """The size of the matrix that a step factors: `rows` for J Jᵀ, or `parameters` for JᵀJ."""
    return rows if rows <= max(parameters, _FEW_ROWS) else parameters


class GaussNewton(Optimizer):
    """Damped Gauss–Newton. Its state is the damping μ, relative to the trace of J Jᵀ."""

    label = "Gauss–Newton"
    finds_its_steps = forgets_when_the_objective_changes = True
    forecast_by = "plain"
    parameter_copies = 10

    @classmethod
    def step_cost(cls, rows: int, params: Any) -> StepCost:
        parameters = sum(leaf.size for leaf in jax.tree.leaves(params))
        size = side(rows, parameters)
        # J Jᵀ is built layer by layer, at a cost that follows the width and not the parameters.
        inner = parameters if size < rows else min(parameters, 30 * math.isqrt(parameters))
        return StepCost(gradients=8, large=2 * rows * size * inner + size**3 / 3)

    @classmethod
    def memory_bytes(cls, rows: int, parameters: int) -> int:
        return _MATRIX_COPIES * side(rows, parameters) ** 2 * float_type().itemsize

    @classmethod
    def batch_bytes(cls, rows: int, parameters: int) -> int:
        """The bytes for each run of a batch, most of which are three copies of its Jacobian."""
        copies = cls.parameter_copies + 3 * side(rows, parameters)
        return copies * parameters * float_type().itemsize

    def init(self, state: Trainable) -> Array:
        return jnp.asarray(_FIRST)

    def stalled(self, opt_state: Any) -> Any:
        return opt_state >= _STALLED

    def step(
        self, objective: Objective, state: Trainable, opt_state: Any
    ) -> tuple[Any, Any, Array]:
        moved = lax.cond(
            self.stalled(opt_state), lambda *same: same[1:], _try, objective, state, opt_state
        )
        return moved[0], moved[1], objective(state)[1]

    def gains(self, rates: np.ndarray, opt_state: Any) -> np.ndarray:
        return 1 / (rates + float(opt_state) * rates.sum())

    def times(self, rates: np.ndarray, loads: np.ndarray, opt_state: Any, steps: np.ndarray) -> Any:
        """The times of the flow if a step is worth 1 / μ, and μ falls as it has so far."""
        damping, easing = _FIRST, _EASING
        if opt_state is not None and steps[0]:
            damping = float(opt_state)
            easing = np.clip((_FIRST / damping) ** (1 / steps[0]), 1 + 1e-9, _EASING)
        growth = np.exp(np.minimum((steps - steps[0]) * np.log(easing), 200))
        return (growth - 1) / (easing - 1) / (damping * rates.sum())


def _try(objective: Objective, state: Trainable, damping: Array) -> tuple[Trainable, Array]:
    """Try one step, and take it if it lowers the loss. Return the next state and damping."""
    weights = objective.row_weights(state)
    residuals = _weighted(objective, weights)
    r, pull_back = jax.vjp(residuals, state)
    solve = _solver(objective, state, weights, damping, lambda rows: pull_back(rows)[0])
    velocity = solve(r)
    _, bend = jax.jvp(lambda at: jax.jvp(residuals, (at,), (velocity,))[1], (state,), (velocity,))
    acceleration = solve(bend)
    trial = jax.tree.map(lambda p, v, a: p + v + a / 2, state, velocity, acceleration)
    easing, raising, most = _EASING, _RAISING, jnp.inf
    if objective.spare is not None:  # a step always fits its own batch, so another judges it
        judge = dataclasses.replace(objective, terms=objective.spare)
        residuals = _weighted(judge, judge.row_weights(state))
        r = residuals(state)
        easing, raising = _ON_BATCHES
        most = 1.0
    # A failed factorisation gives NaN, which is rejected here too.
    better = jnp.sum(residuals(trial) ** 2) < jnp.sum(r**2)
    better &= optax.tree.norm(acceleration) <= optax.tree.norm(velocity)
    changed = jnp.clip(
        damping * jnp.where(better, 1 / easing, raising), jnp.finfo(r.dtype).eps ** 2, most
    )
    return optax.tree.where(better, trial, state), changed


def _weighted(objective: Objective, weights: Array) -> Callable[[Trainable], Array]:
    return lambda at: jnp.sqrt(weights) * jnp.concatenate(objective.residuals(at))


def _solver(
    objective: Objective, state: Trainable, weights: Array, damping: Array, pull_back: Any
) -> Callable[[Array], Trainable]:
    """A function from weighted residuals r to the damped step −Jᵀ (J Jᵀ + μ I)⁻¹ r."""
    kernel, rows = objective.linearised(state)
    flat, unravel = ravel_pytree(state)
    in_rows = side(len(rows), len(flat)) == len(rows)
    root = jnp.sqrt(weights)
    if in_rows:
        matrix = root[:, None] * kernel.matrix(rows) * root
    else:
        matrix = normal_matrix(kernel.model, rows, weights)
    damped = matrix + damping * jnp.trace(matrix) * jnp.eye(len(matrix))
    factor = lax.linalg.cholesky(damped.T, symmetrize_input=False), True  # in LAPACK's own layout
    if in_rows:
        return lambda r: pull_back(-jax.scipy.linalg.cho_solve(factor, r))
    return lambda r: unravel(-jax.scipy.linalg.cho_solve(factor, ravel_pytree(pull_back(r))[0]))
