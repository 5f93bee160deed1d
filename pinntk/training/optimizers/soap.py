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
from pinntk.training.optimizers.adam import BETA_1, BETA_2, EPSILON, Adam

_REFRESH_EVERY = 2
_LONGEST_AXIS = 10_000


class _Leaf(NamedTuple):
    """`squares` are in the rotated basis. The last two have an entry for each rotated axis."""

    mean: Array
    squares: Array
    products: dict[int, Array]
    bases: dict[int, Array]


class SOAP(Adam):
    """Its memory is the number of updates, and a `_Leaf` for each array of the state."""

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

    def work(self, state: Trainable) -> float:
        sides = (n for p in jax.tree.leaves(state) for n in p.shape if n <= _LONGEST_AXIS)
        return sum(3.0 * n**3 for n in sides) / _REFRESH_EVERY

    def step(self, objective: Objective, state: Trainable, memory: Any) -> tuple[Any, Any, Array]:
        slope, loss = jax.grad(objective, has_aux=True)(state)
        # The first step only finds the bases. The objective's count is the same in every run of a
        # batch, so a branch on it is taken, where a branch on the memory would compute all sides.
        count, (slopes, structure) = objective.step, jax.tree.flatten(slope)
        leaves = [_moved(leaf, g, count > 0) for leaf, g in zip(memory[1], slopes, strict=True)]
        size = self.schedule(count) * (count > 0) / (1 - BETA_1 ** jnp.maximum(count, 1))
        updates = [-size * _scaled(leaf, leaf.mean, count) for leaf in leaves]
        due = jnp.where(count == 0, 2, count % _REFRESH_EVERY == 0)
        renewals = [lambda same: same, _each(_refreshed), _each(_exact)]
        memory = count.astype(jnp.int32), lax.switch(due, renewals, leaves)
        return optax.apply_updates(state, jax.tree.unflatten(structure, updates)), memory, loss

    @staticmethod
    def precondition(memory: Any, tangent: Trainable) -> Trainable:
        (count, leaves), (slopes, structure) = memory, jax.tree.flatten(tangent)
        pairs = zip(leaves, slopes, strict=True)
        return jax.tree.unflatten(structure, [_scaled(leaf, g, count) for leaf, g in pairs])

    @staticmethod
    def squares(memory: Any) -> tuple[Any, Any]:
        return [leaf.squares for leaf in memory[1]], max(memory[0], 1)


def _each(function: Any) -> Any:
    return lambda leaves: [function(leaf) for leaf in leaves]


def _rotated(array: Array, bases: dict[int, Array], back: bool = False) -> Array:
    for axis, basis in bases.items():
        array = jnp.moveaxis(jnp.tensordot(array, basis, (axis, int(back))), -1, axis)
    return array


def _scaled(leaf: _Leaf, array: Array, count: Array) -> Array:
    correction = jnp.sqrt(1 - BETA_2 ** jnp.maximum(count, 1))
    rotated = _rotated(array, leaf.bases) / (jnp.sqrt(leaf.squares) + EPSILON)
    return (correction * _rotated(rotated, leaf.bases, back=True)).astype(array.dtype)


def _moved(leaf: _Leaf, slope: Array, counts: Array) -> _Leaf:
    def product(axis: int) -> Array:
        others = [k for k in range(slope.ndim) if k != axis]
        return jnp.tensordot(slope, slope, (others, others))

    counted = jnp.where(counts, slope, 0)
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
    """By one step of orthogonal iteration, with the columns in falling order."""
    squares, bases = leaf.squares, {}
    for axis, basis in leaf.bases.items():
        image = leaf.products[axis] @ basis
        order = jnp.argsort(-(basis * image).sum(axis=0))
        squares, bases[axis] = jnp.take(squares, order, axis), jnp.linalg.qr(image[:, order])[0]
    return leaf._replace(squares=squares, bases=bases)
