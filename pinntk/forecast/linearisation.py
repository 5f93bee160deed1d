"""A network to first order in its parameters, so that its kernel stays frozen.

With J the Jacobian of the residuals r, the kernel is K = J Jᵀ, and gradient flow on the loss rᵀ S r
is dr/dt = −2 K S r (Jacot, Gabriel and Hongler, 2018; for PINNs, Wang, Yu and Perdikaris, 2022).
An optimiser that multiplies the gradient by a preconditioner P has the kernel J P Jᵀ instead.
"""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float

from pinntk.kernels import jacobians
from pinntk.kernels.finite import JacobianKernel
from pinntk.linalg import matrices
from pinntk.linalg.device import Matrix, kept
from pinntk.linalg.low_rank import LowRank
from pinntk.linalg.spectrum import largest_eigenvalue
from pinntk.operators.functionals import Functionals
from pinntk.problem.terms import LossTerm, blocks
from pinntk.spectra.dynamics import Dynamics
from pinntk.spectra.routes import Gram, dense_rows
from pinntk.training.objective import Objective, Trainable
from pinntk.training.optimizers.base import Optimizer
from pinntk.training.run import Checkpoint
from pinntk.util.precision import float_type
from pinntk.util.programs.choice import cheaply
from pinntk.util.pytrees import pytree, static
from pinntk.util.sampling import spread_rows

MOST_ROWS = 1500  # of one term
LEAST_WEIGHT = 1e-30  # of the largest; it stands in for 0, since the modes divide by the weights
_ROUND_OFF_RATE = 1e-24  # of the fastest term's; a term that is slower has no kernel to speak of


class RowSample(NamedTuple):
    """The rows of the loss terms on which a kernel is taken: all, or a random part of many.

    Each term is a mean over its rows, so a sample has nearly the rates of the whole.
    """

    terms: Sequence[LossTerm]
    indices: np.ndarray  # of the sampled rows among all
    blocks: dict[str, slice]  # of each term within the sample

    @classmethod
    def of(cls, terms: Sequence[LossTerm], most_rows: int = MOST_ROWS) -> "RowSample":
        """At most `most_rows` of each term, and few enough in all for K to be formed."""
        room = min(dense_rows(), 2 * MOST_ROWS)
        if sum(map(len, terms)) > room:
            room = max(room // len(terms), 1)
        return cls(terms, *spread_rows(blocks(terms), min(room, most_rows)))

    @property
    def counts(self) -> list[int]:
        """The number of sampled rows of each term."""
        return [block.stop - block.start for block in self.blocks.values()]

    @property
    def shares(self) -> Float[np.ndarray, " rows"]:
        """For each sampled row, the number of its term's rows that it stands for."""
        return np.repeat(np.divide([len(term) for term in self.terms], self.counts), self.counts)

    def take(self, rows: Functionals) -> Functionals:
        return rows if len(rows) == len(self.indices) else rows.take(self.indices)

    def row_weights(self, weights: Mapping[str, float]) -> Float[np.ndarray, " rows"]:
        """The diagonal of S: each term's weight, divided by its number of sampled rows."""
        listed = [weights[name] for name in self.blocks]
        return np.repeat(np.divide(listed, self.counts), self.counts)


@dataclasses.dataclass(frozen=True)
class Linearisation:
    """A frozen kernel with the weights of the loss. Each matrix is computed on first use.

    Make one by `at` a checkpoint, or `of_gram` for a kernel alone, such as an infinite-width
    limit. A kernel alone has no checkpoint, outputs or residuals of its own.

    Attributes:
        weights: the weight of each term.
        outputs: the functionals, such as the solution at test points, whose change is forecast.
        solution: the present values of the fields that the `outputs` measure.
        method: the optimiser whose P, from the checkpoint's state, makes the kernel J P Jᵀ.
        met_terms: the terms that the network meets by construction, whose block of K is round-off.
    """

    sample: RowSample
    weights: Mapping[str, float]
    _find_gram: Callable[[], Gram]
    _find_cross: Callable[[Functionals], Any]
    checkpoint: Checkpoint | None = None
    outputs: Functionals | None = None
    solution: np.ndarray | None = None
    method: type[Optimizer] | None = None
    met_terms: frozenset[str] = frozenset()
    # By the identity of the outputs. Copies with other weights share it.
    _crosses: dict[int, tuple[Functionals, Any]] = dataclasses.field(default_factory=dict)
    _by_method: dict[type, "Linearisation"] = dataclasses.field(default_factory=dict, init=False)

    @classmethod
    def of_gram(cls, gram: Gram, terms: Sequence[LossTerm]) -> "Linearisation":
        """A kernel alone, on all rows of the `terms` and under their stated weights."""
        sample = RowSample(terms, np.arange(len(gram.rows)), blocks(terms))
        return cls(sample, stated_weights(terms), lambda: gram, gram.cross)

    @classmethod
    def at(
        cls,
        checkpoint: Checkpoint,
        outputs: Functionals | None,
        most_rows: int = MOST_ROWS,
        rows: Functionals | None = None,
        known: Gram | None = None,
    ) -> "Linearisation":
        """The network of a checkpoint, on the points and under the weights of its objective.

        `rows` are the linearised terms and `known` is their whole K, if these are at hand.
        """
        objective, state = checkpoint.objective, checkpoint.state
        sample = RowSample.of(objective.terms, most_rows)
        kernel = objective.kernel.at(objective.kernel.model.with_params(state[0]))

        @functools.cache
        def sampled_rows() -> Functionals:
            return sample.take(objective.linearised(state)[1] if rows is None else rows)

        @functools.cache
        def gram() -> Gram:
            if known is not None:
                return Gram(kernel, sampled_rows(), known.part(sample.indices))
            return Gram(kernel, sampled_rows(), kept(kernel.matrix(sampled_rows())))

        def cross(others: Functionals) -> Matrix:
            return kept(kernel.matrix(others, sampled_rows()))

        pairs = zip(objective.terms, objective.factors, strict=True)
        weights = {term.name: float(term.weight) * float(factor) for term, factor in pairs}
        least = LEAST_WEIGHT * max(weights.values())
        weights = {name: weight or least for name, weight in weights.items()}
        return cls(sample, weights, gram, cross, checkpoint, outputs)

    @property
    def blocks(self) -> dict[str, slice]:
        """The rows of each term within K."""
        return self.sample.blocks

    @property
    def gram(self) -> Gram:
        """K, which for a kernel alone may be held as a low-rank factor."""
        return self._find_gram()

    @property
    def matrix(self) -> Float[Matrix, "rows rows"]:
        """The K of a network, which is always formed."""
        assert not isinstance(self.gram.matrix, LowRank)
        return self.gram.matrix

    @property
    def scaled_matrix(self) -> Float[Matrix, "rows rows"]:
        """K, scaled so that a sample estimates the norm and the eigenvalues of the whole."""
        shares = self.sample.shares
        if (shares == 1).all():
            return self.matrix
        return matrices.scaled(self.matrix, np.sqrt(shares).astype(self.matrix.dtype))

    @functools.cached_property
    def modes(self) -> Dynamics:
        """The eigenvectors of 2 S^½ K S^½, with its eigenvalues, which are their decay rates."""
        return self.gram.dynamics(self.sample.row_weights(self.weights))

    @functools.cached_property
    def residuals(self) -> Float[np.ndarray, " rows"]:
        """The residuals of the network on the sampled rows."""
        assert self.checkpoint is not None
        return self.residuals_at(self.checkpoint.state)

    def residuals_at(self, state: Trainable) -> Float[np.ndarray, " rows"]:
        """The residuals on the sampled rows, of the network with another `state`."""
        assert self.checkpoint is not None
        by_term = self.checkpoint.objective.residuals(state)
        return np.concatenate(by_term, dtype=np.float64)[self.sample.indices]

    def stated_loss(self, residuals: Float[np.ndarray, "*times rows"]) -> Any:
        """The loss of `residuals` on the sampled rows, under the weights that the study states."""
        return residuals**2 @ self.sample.row_weights(stated_weights(self.sample.terms))

    def moved(self, coefficients: Float[np.ndarray, " rows"]) -> tuple[Trainable, Trainable]:
        """The network's state after the move P g, with that g = Jᵀ · coefficients."""
        assert self.checkpoint is not None
        at, rows = self.checkpoint, np.zeros(sum(map(len, self.sample.terms)), float_type())
        rows[self.sample.indices] = coefficients
        opt_state = at.optimizer_state if self.method else None
        return cheaply(_moved, at.objective, at.state, rows, opt_state, method=self.method)

    def thinned(self, rows: int) -> "Linearisation":
        """This network on at most so many `rows` in all. The largest terms give up theirs first."""
        assert self.checkpoint is not None
        counts = self.sample.counts
        if sum(counts) <= rows:
            return self
        totals = np.minimum.outer(np.arange(1, max(counts)), counts).sum(axis=1)
        return Linearisation.at(self.checkpoint, self.outputs, max(np.sum(totals <= rows), 1))

    def with_state(self, state: Trainable, opt_state: Any) -> "Linearisation":
        """The network with another `state`, under the P of another `opt_state` if it has one."""
        assert self.checkpoint is not None
        if state is self.checkpoint.state:
            return self
        at = self.checkpoint._replace(state=state, optimizer_state=opt_state)
        found = Linearisation.at(at, self.outputs, max(self.sample.counts)).reweighted(self.weights)
        return found.preconditioned(self.method) if self.method else found

    def cross(self, outputs: Functionals | None = None) -> Any:
        """The kernel from `outputs`, by default its own, to the rows: a matrix or an operator."""
        outputs = self.outputs if outputs is None else outputs
        assert outputs is not None
        if id(outputs) not in self._crosses:
            self._crosses[id(outputs)] = outputs, self._find_cross(outputs)
        return self._crosses[id(outputs)][1]

    def with_cross(self, outputs: Functionals, cross: Matrix) -> "Linearisation":
        """This linearisation with its `cross` for these `outputs` given, so it is not computed."""
        return dataclasses.replace(self, _crosses={id(outputs): (outputs, cross)})

    def reweighted(self, weights: Mapping[str, float]) -> "Linearisation":
        """This linearisation under other weights of the terms. The two share their matrices."""
        weights = {name: weights[name] for name in self.blocks}
        return self if weights == self.weights else dataclasses.replace(self, weights=weights)

    def preconditioned(self, method: type[Optimizer]) -> "Linearisation":
        """This network under J P Jᵀ, with the P in the checkpoint's state of an optimiser."""
        if method not in self._by_method:
            self._by_method[method] = self._precondition(method)
        return self._by_method[method]

    def _precondition(self, method: type[Optimizer]) -> "Linearisation":
        assert self.checkpoint is not None and self.outputs is not None
        at = self.checkpoint
        kernel, whole = at.objective.linearised(at.state)
        rows = self.sample.take(whole)
        apply = _Preconditioner(at.optimizer_state, at.state, method)

        def both(outputs: Functionals) -> tuple[Matrix, Matrix]:
            outputs = outputs.with_unknowns(rows.sensitivities.shape[1])
            return jacobians.preconditioned(JacobianKernel(kernel.model), rows, outputs, apply)

        matrix, cross = both(self.outputs)  # in one pass over the Jacobian
        return dataclasses.replace(
            self,
            method=method,
            _find_gram=lambda: Gram(kernel, rows, matrix),
            _find_cross=lambda outputs: both(outputs)[1],
            _crosses={id(self.outputs): (self.outputs, cross)},
        )

    @property
    def term_rates(self) -> dict[str, float]:
        """The largest decay rate of each term on its own: 2 · weight · λmax(its block) / rows."""
        parts = zip(self.blocks, self._largest_eigenvalues, self.sample.counts, strict=True)
        return {name: 2 * self.weights[name] * largest / count for name, largest, count in parts}

    @functools.cached_property
    def _largest_eigenvalues(self) -> list[float]:
        return [
            0.0 if name in self.met_terms else largest_eigenvalue(matrices.part(self.matrix, block))
            for name, block in self.blocks.items()
        ]

    def balanced_weights(self) -> dict[str, float]:
        """Weights that bring every term's largest rate up to that of the fastest, to two digits."""
        rates = self.term_rates
        fastest = max(rates.values())
        balanced = {}
        for name, weight in self.weights.items():
            if rates[name] > _ROUND_OFF_RATE * fastest:
                weight = weight * fastest / rates[name]
            balanced[name] = float(f"{weight:.2g}")
        return balanced


def stated_weights(terms: Sequence[LossTerm]) -> dict[str, float]:
    """The weight that the study gives each term, without the factor of any adaptive weighting."""
    return {term.name: float(term.weight) for term in terms}


@functools.partial(jax.jit, static_argnames="method")
def _moved(
    objective: Objective,
    state: Trainable,
    rows: Array,
    opt_state: Any,
    method: type[Optimizer] | None,
) -> tuple[Trainable, Trainable]:
    pull = jax.grad(lambda at: jnp.concatenate(objective.residuals(at)) @ rows)(state)
    move = method.precondition(opt_state, pull) if method else pull
    return jax.tree.map(jnp.add, state, move), pull


@pytree
@dataclasses.dataclass(frozen=True)
class _Preconditioner:
    """The product with an optimiser's P, for vectors that are a flattened state such as `like`."""

    opt_state: Any
    like: Trainable
    method: type[Optimizer] = static()

    def __call__(self, vector: Array) -> Array:
        tangent = ravel_pytree(self.like)[1](vector)
        return ravel_pytree(self.method.precondition(self.opt_state, tangent))[0]
