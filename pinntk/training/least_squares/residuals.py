"""The loss as a sum of squares, and the Jacobian of what is squared."""

import functools
import math
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float

from pinntk.kernels import assembly, jacobians
from pinntk.kernels.finite import FiniteKernel
from pinntk.linalg import matrices
from pinntk.linalg.device import Matrix, kept
from pinntk.linalg.normal_equations import product
from pinntk.operators.functionals import Functionals
from pinntk.problem.terms import term_losses
from pinntk.training.objective import Objective, Trainable, row_weights
from pinntk.util.memory import device_budget
from pinntk.util.precision import float_type

Move = Float[np.ndarray, " parameters"]  # a change of the parameters and then of the unknowns
Rows = Float[np.ndarray, " rows"]

_MOST_HELD = 2**29  # bytes of a Jacobian; beyond them, products by differentiation are quicker


class WeightedResiduals:
    """The residuals r of an objective, scaled so that it is ‖r‖², near one `state`.

    Vectors are on the host. The weights of the rows stay as they are at that state.
    """

    def __init__(self, objective: Objective, state: Trainable) -> None:
        self.objective, self.state = objective, state
        self._leaves, self._structure = jax.tree.flatten(jax.device_get(state))
        self.position: Move = np.concatenate([np.ravel(leaf) for leaf in self._leaves])
        self.roots: Rows = np.sqrt(np.asarray(row_weights(objective, state)))
        self.stated: Rows = np.concatenate(objective.residuals(state))
        self.present: Rows = self.roots * self.stated

    @property
    def stated_loss(self) -> float:
        """The loss under the weights of the study."""
        return float(sum(term_losses(self.objective.terms, self.stated).values()))

    def moved(self, move: Move) -> Trainable:
        """The state after a `move`."""
        ends = np.cumsum([np.size(leaf) for leaf in self._leaves])
        parts = np.split((self.position + move).astype(self.position.dtype), ends[:-1])
        leaves = [part.reshape(np.shape(x)) for part, x in zip(parts, self._leaves, strict=True)]
        return jax.tree.unflatten(self._structure, leaves)

    def after(self, move: Move) -> Rows:
        """The residuals after a `move`."""
        return self.roots * np.concatenate(self.objective.residuals(self.moved(move)))


class Jacobian:
    """The Jacobian J of weighted residuals. It is formed as a whole only if that fits in memory.

    `held` then has its blocks of rows, once they have been asked for.
    """

    def __init__(self, residuals: WeightedResiduals) -> None:
        self._residuals = residuals
        self.shape = len(residuals.roots), len(residuals.position)
        room = min(device_budget() // 4, _MOST_HELD)
        self.fits = math.prod(self.shape) * float_type().itemsize <= room
        self.held: list[Matrix] = []

    @functools.cached_property
    def _linearised(self) -> tuple[FiniteKernel, Functionals]:
        return self._residuals.objective.linearised(self._residuals.state)

    def blocks(self) -> Iterator[Matrix]:
        """The rows of J, a block at a time. If all of them fit, they are kept for the products."""
        held = []
        for block in jacobians.row_blocks(*self._linearised, self._residuals.roots):
            if self.fits:
                held.append(block)
            yield block
        self.held = held

    def kernel(self, columns: np.ndarray | None = None) -> Matrix:
        """The matrix J Jᵀ, or some of its `columns`, built from the layers without forming J."""
        kernel, rows = self._linearised
        roots = self._residuals.roots
        if columns is None:
            return matrices.scaled(kept(assembly.matrix(kernel, rows, None)), roots)
        block = kept(assembly.matrix(kernel, rows, rows.take(columns)))
        return matrices.scaled(block, roots, roots[columns])

    def times(self, move: Move) -> Rows:
        """The product J · move."""
        if self.held:
            return np.concatenate([product(block, move) for block in self.held])
        at = self._residuals
        return at.roots * np.asarray(_push_forward(at.objective, at.state, move))

    def transposed_times(self, rows: Rows) -> Move:
        """The product Jᵀ · rows."""
        if self.held:
            parts = np.split(rows, np.cumsum([len(block) for block in self.held[:-1]], dtype=int))
            pairs = zip(self.held, parts, strict=True)
            return np.sum([product(block, part, transposed=True) for block, part in pairs], axis=0)
        at = self._residuals
        return np.asarray(_pull_back(at.objective, at.state, at.roots * rows))


@jax.jit
def _push_forward(objective: Objective, state: Trainable, move: Array) -> Array:
    tangent = ravel_pytree(state)[1](move)
    return jnp.concatenate(jax.jvp(objective.residuals, (state,), (tangent,))[1])


@jax.jit
def _pull_back(objective: Objective, state: Trainable, rows: Array) -> Array:
    gradient = jax.grad(lambda at: jnp.concatenate(objective.residuals(at)) @ rows)(state)
    return ravel_pytree(gradient)[0]
