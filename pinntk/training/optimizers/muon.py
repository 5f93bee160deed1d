"""Muon, from Optax: each matrix moves along its orthogonalised momentum, and the rest by Adam."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

from pinntk.networks.module import Stacked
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
        muon = optax.contrib.muon(
            self.schedule, _ITERATION, _ITERATIONS, _BETA, muon_weight_dimension_numbers=_axes
        )
        return optax.with_extra_args_support(muon)

    @staticmethod
    def precondition(opt_state: Any, tangent: Trainable) -> Trainable:
        muon, adam = (opt_state.inner_states[name].inner_state[0] for name in ("muon", "adam"))
        means, squares = iter(jax.tree.leaves(muon.mu)), iter(jax.tree.leaves(adam.nu))

        def leaf(g: Array, axes: Any) -> Array:
            if axes is None:
                return scaled(g, next(squares), adam.count)
            mean = next(means) / (1 - _BETA**muon.count)
            return _moved(g, mean) if g.ndim == 2 else jax.vmap(_moved)(g, mean)

        return jax.tree.map(leaf, tangent, _axes(tangent))


def _axes(state: Trainable) -> Any:
    """The two axes of each matrix, or stack of matrices, and None for any other array."""

    def of_node(node: Any) -> Any:
        first = int(isinstance(node, Stacked))
        axes = optax.contrib.MuonDimensionNumbers(first, first + 1)
        return jax.tree.map(lambda array: axes if array.ndim == first + 2 else None, node)

    return jax.tree.map(of_node, state, is_leaf=lambda node: isinstance(node, Stacked))


def _moved(tangent: Array, mean: Array) -> Array:
    """The product P · tangent for one matrix, whose momentum is `mean`."""
    rows, columns = tangent.shape
    if rows > columns:
        return tangent @ _gain(mean.T)
    return (columns / rows) ** 0.5 * _gain(mean) @ tangent


def _gain(wide: Array) -> Array:
    """The symmetric matrix G for which the iteration turns `wide` into G · wide."""
    a, b, c = _ITERATION
    eye = jnp.eye(len(wide), dtype=wide.dtype)
    gain = eye / (jnp.linalg.norm(wide) + 1e-8)
    for _ in range(_ITERATIONS):
        square = (gain @ wide) @ (gain @ wide).T
        gain = (a * eye + b * square + c * square @ square) @ gain
    return gain
