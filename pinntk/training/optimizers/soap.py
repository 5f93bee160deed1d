"""SOAP (Vyas et al., arXiv:2409.11321): Adam in a basis of its own for each axis of each array.

The constants are those that Wang et al. use for PINNs (arXiv:2502.00604).
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jaxtyping import Array

from pinntk.training.objective import Objective, Trainable
from pinntk.training.optimizers.adam import BETA_1, BETA_2, EPSILON, Adam, remembered
from pinntk.training.optimizers.base import StepCost

_REFRESH_EVERY = 2
_LONGEST_AXIS = 10_000


class _Leaf(NamedTuple):
    """SOAP's state for one array G of the gradient."""

    mean: Array  # the running mean of G
    squares: Array  # that of its squares, in the rotated basis
    products: dict[int, Array]  # that of G Gᵀ, along each axis that is rotated
    bases: dict[int, Array]  # the eigenvectors of `products`


class SOAP(Adam):
    """SOAP. Its state is the number of updates, and a `_Leaf` for each trained array."""

    label = "SOAP"
    parameter_copies = 14

    def init(self, state: Trainable) -> Any:
        def leaf(p: Array) -> _Leaf:
            eyes = {
                k: jnp.eye(n, dtype=p.dtype)
                for k, n in enumerate(p.shape)
                if 1 < n <= _LONGEST_AXIS
            }
            return _Leaf(
                jnp.zeros_like(p), jnp.zeros_like(p), jax.tree.map(jnp.zeros_like, eyes), eyes
            )

        return jnp.zeros((), jnp.int32), [leaf(p) for p in jax.tree.leaves(state)]

    @classmethod
    def step_cost(cls, rows: int, params: Any) -> StepCost:
        sides = (n for p in jax.tree.leaves(params) for n in p.shape if n <= _LONGEST_AXIS)
        return StepCost(gradients=1, small=sum(3.0 * n**3 for n in sides) / _REFRESH_EVERY)

    def step(
        self, objective: Objective, state: Trainable, opt_state: Any
    ) -> tuple[Any, Any, Array]:
        gradient, loss = jax.grad(objective, has_aux=True)(state)
        # The first step only finds the bases. The objective's count is the same in every run of a
        # batch, so a branch on it is taken, where a branch on `opt_state` would compute all sides.
        count = objective.step
        gradients, structure = jax.tree.flatten(gradient)
        leaves = [
            _moved(leaf, g, count > 0) for leaf, g in zip(opt_state[1], gradients, strict=True)
        ]
        rate = jnp.where(count > 0, self.schedule(count), 0)
        size = rate / (1 - BETA_1 ** jnp.maximum(count, 1))
        updates = [-size * _scaled(leaf, leaf.mean, count) for leaf in leaves]
        due = jnp.where(count == 0, 2, count % _REFRESH_EVERY == 0)
        renewals = [lambda same: same, _each(_refreshed), _each(_exact)]
        opt_state = count.astype(jnp.int32), lax.switch(due, renewals, leaves)
        return optax.apply_updates(state, jax.tree.unflatten(structure, updates)), opt_state, loss

    @staticmethod
    def precondition(opt_state: Any, tangent: Trainable) -> Trainable:
        count, leaves = opt_state
        gradients, structure = jax.tree.flatten(tangent)
        pairs = zip(leaves, gradients, strict=True)
        return jax.tree.unflatten(structure, [_scaled(leaf, g, count) for leaf, g in pairs])

    @staticmethod
    def squares(opt_state: Any) -> tuple[Any, Any]:
        return [leaf.squares for leaf in opt_state[1]], max(opt_state[0], 1)

    @jax.jit
    def after_steps(self, opt_state: Any, gradient: Trainable, first: float, last: float) -> Any:
        (count, leaves), steps = opt_state, last - first
        leaves = [
            leaf._replace(squares=remembered(leaf.squares, _rotated(g, leaf.bases), steps))
            for leaf, g in zip(leaves, jax.tree.leaves(gradient), strict=True)
        ]
        return count + jnp.round(steps).astype(count.dtype), leaves


def _each(function: Any) -> Any:
    return lambda leaves: [function(leaf) for leaf in leaves]


def _rotated(array: Array, bases: dict[int, Array], back: bool = False) -> Array:
    for axis, basis in bases.items():
        array = jnp.moveaxis(jnp.tensordot(array, basis, (axis, int(back))), -1, axis)
    return array


def _scaled(leaf: _Leaf, array: Array, count: Array) -> Array:
    """P · array: rotate it, divide it as Adam does, and rotate it back."""
    correction = jnp.sqrt(1 - BETA_2 ** jnp.maximum(count, 1))
    rotated = _rotated(array, leaf.bases) / (jnp.sqrt(leaf.squares) + EPSILON)
    return (correction * _rotated(rotated, leaf.bases, back=True)).astype(array.dtype)


def _moved(leaf: _Leaf, gradient: Array, counts: Array) -> _Leaf:
    """Add a gradient to the running means. Unless it `counts`, only `products` take it."""

    def product(axis: int) -> Array:
        others = [k for k in range(gradient.ndim) if k != axis]
        return jnp.tensordot(gradient, gradient, (others, others))

    counted = jnp.where(counts, gradient, 0)
    return _Leaf(
        BETA_1 * leaf.mean + (1 - BETA_1) * counted,
        BETA_2 * leaf.squares + (1 - BETA_2) * _rotated(counted, leaf.bases) ** 2,
        {k: BETA_2 * old + (1 - BETA_2) * product(k) for k, old in leaf.products.items()},
        leaf.bases,
    )


def _exact(leaf: _Leaf) -> _Leaf:
    return leaf._replace(
        bases={k: jnp.linalg.eigh(a)[1][:, ::-1] for k, a in leaf.products.items()}
    )


def _refreshed(leaf: _Leaf) -> _Leaf:
    """Update the bases by one step of orthogonal iteration, with eigenvalues in falling order."""
    squares, bases = leaf.squares, {}
    for axis, basis in leaf.bases.items():
        image = leaf.products[axis] @ basis
        order = jnp.argsort(-(basis * image).sum(axis=0))
        squares = jnp.take(squares, order, axis)
        bases[axis] = jnp.linalg.qr(image[:, order])[0]
    return leaf._replace(squares=squares, bases=bases)
