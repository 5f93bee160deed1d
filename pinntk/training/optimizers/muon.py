"""Muon, from Optax: each matrix moves along its orthogonalised momentum, and the rest by Adam."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

from pinntk.training.objective import Trainable
from pinntk.training.optimizers.adam import scaled
from pinntk.training.optimizers.base import Optimizer

_BETA = 0.95
_ITERATION = (3.4445, -4.775, 2.0315)  # a, b and c of X ← (a + b X Xᵀ + c (X Xᵀ)²) X
_ITERATIONS = 5


class Muon(Optimizer):
    """Muon, whose P is the linear map by which Newton–Schulz iteration changes the momentum."""

    label = "Muon"
    automatic_step = 1e-3
    forecast_by = "pilot"
    edge = 2 * (1 + _BETA) / ((1 - _BETA) * (1 + 2 * _BETA))  # that of Nesterov's momentum

    def transformation(self) -> optax.GradientTransformationExtraArgs:
        muon = optax.contrib.muon(self.schedule, _ITERATION, _ITERATIONS, _BETA)
        return optax.with_extra_args_support(muon)

    @staticmethod
    def precondition(opt_state: Any, tangent: Trainable) -> Trainable:
        muon, adam = (opt_state.inner_states[name].inner_state[0] for name in ("muon", "adam"))
        means, squares = iter(jax.tree.leaves(muon.mu)), iter(jax.tree.leaves(adam.nu))

        def leaf(g: Array) -> Array:
            if g.ndim != 2:
                return scaled(g, next(squares), adam.count)
            mean = next(means) / (1 - _BETA**muon.count)
            if g.shape[0] > g.shape[1]:
                return g @ _gain(mean.T)
            return (g.shape[1] / g.shape[0]) ** 0.5 * _gain(mean) @ g

        return jax.tree.map(leaf, tangent)


def _gain(wide: Array) -> Array:
    """The symmetric matrix G for which the iteration turns `wide` into G · wide."""
    a, b, c = _ITERATION
    eye = jnp.eye(len(wide), dtype=wide.dtype)
    gain = eye / (jnp.linalg.norm(wide) + 1e-8)
    for _ in range(_ITERATIONS):
        square = (gain @ wide) @ (gain @ wide).T
        gain = (a * eye + b * square + c * square @ square) @ gain
    return gain
