"""A run at one checkpoint, linearised: its kernel, plain or as an optimiser sees it."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float

from pinntk.kernels.jacobians import preconditioned
from pinntk.linalg.device import Matrix, kept
from pinntk.operators.functionals import Functionals
from pinntk.problem.terms import LossTerm, blocks, row_weights
from pinntk.spectra.dynamics import Dynamics, modes_of
from pinntk.spectra.routes import dense_rows
from pinntk.training import loop
from pinntk.training.objective import Trainable
from pinntk.training.optimizers.base import Optimizer
from pinntk.training.run import Checkpoint, Run, Stage
from pinntk.util.pytrees import pytree, static
from pinntk.util.sampling import spread_rows

MOST_ROWS = 1500  # of one term


def watched(
    terms: Sequence[LossTerm], most: int = MOST_ROWS
) -> tuple[np.ndarray, dict[str, slice]]:
    """All rows, or a sample of many. Each term is a mean, so a sample has nearly its rates."""
    places, room = blocks(terms), min(dense_rows(), 2 * MOST_ROWS)
    share = room if sum(map(len, terms)) <= room else max(room // len(places), 1)
    return spread_rows(places, min(share, most))


class Frozen(NamedTuple):
    """A kernel on the rows, its modes, and its block from the outputs to the rows."""

    matrix: Float[Matrix, "rows rows"]
    modes: Dynamics
    cross: Callable[[], Float[Matrix, "outputs rows"]]


@dataclasses.dataclass(frozen=True)
class Pilot:
    """`outputs` are the functionals whose course is wanted. Each part is computed on first use.

    `known` gives `plain`, if that is at hand.
    """

    at: Checkpoint
    outputs: Functionals
    known: Callable[[], Frozen] | None = None
    _after: dict[Any, Any] = dataclasses.field(default_factory=dict, init=False)

    @functools.cached_property
    def sample(self) -> tuple[np.ndarray, dict[str, slice]]:
        return watched(self.at.objective.terms)

    @functools.cached_property
    def residuals(self) -> Float[np.ndarray, " rows"]:
        rows = self.at.objective.residuals(self.at.state)
        return np.concatenate(rows, dtype=np.float64)[self.sample[0]]

    @functools.cached_property
    def stated_weights(self) -> Float[np.ndarray, " rows"]:
        return self._thinned(row_weights(self.at.objective.terms))

    @functools.cached_property
    def weights(self) -> Float[np.ndarray, " rows"]:
        """With the factors of a weighting, but not those that change in every step."""
        terms, factors = self.at.objective.terms, np.asarray(self.at.objective.factors)
        return self._thinned(row_weights(terms) * np.repeat(factors, [len(t) for t in terms]))

    @functools.cached_property
    def present_weights(self) -> Float[np.ndarray, " rows"]:
        if not self.at.objective.controls:
            return self.weights
        return self._thinned(np.asarray(_row_weights(self.at.objective, self.at.state)))

    def _thinned(self, weights: np.ndarray) -> np.ndarray:
        (sampled, places), terms = self.sample, self.at.objective.terms
        sizes = [at.stop - at.start for at in places.values()]
        shares = np.repeat(np.divide([len(term) for term in terms], sizes), sizes)
        return np.maximum(weights[sampled] * shares, 1e-30 * weights.max())

    @functools.cached_property
    def _linearised(self) -> tuple[Any, Functionals]:
        kernel, rows = self.at.objective.linearised(self.at.state)
        return kernel, rows if len(rows) == len(self.sample[0]) else rows.take(self.sample[0])

    @functools.cached_property
    def plain(self) -> Frozen:
        """Under J Jᵀ."""
        if self.known:
            return self.known()
        kernel, rows = self._linearised
        matrix = kept(kernel.matrix(rows))
        cross = functools.cache(lambda: kept(kernel.matrix(self.outputs, rows)))
        return Frozen(matrix, modes_of(matrix, self.weights), cross)

    def under(self, optimizer: Optimizer) -> Frozen:
        """Under J P Jᵀ at a learning rate of 1. The checkpoint's memory is that of `optimizer`."""
        if None not in self._after:
            kernel, rows = self._linearised
            outputs = self.outputs.with_unknowns(rows.sensitivities.shape[1])
            applied = _Preconditioner(self.at.optimizer_state, self.at.state, type(optimizer))
            matrix, cross = preconditioned(kernel.model, rows, outputs, applied)
            self._after[None] = Frozen(matrix, modes_of(matrix, self.weights), lambda: cross)
        return self._after[None]

    def after(self, stage: Stage) -> "Pilot | None":
        """The same once `stage` has run from here on these points, unless it diverges."""
        if (key := (type(stage.optimizer), stage.steps)) not in self._after:
            start = Checkpoint(
                0, self.at.state, dataclasses.replace(self.at.objective, controls=())
            )
            run = Run(start, [Stage(stage.optimizer, stage.steps, {}, stage.step_controls)])
            loop.advance([run], [0, stage.steps], f"Pilot of {stage.optimizer.label}")
            self._after[key] = Pilot(run.last, self.outputs) if run.outcome == "finished" else None
        return self._after[key]


@pytree
@dataclasses.dataclass(frozen=True)
class _Preconditioner:
    """P, on vectors that list a state like `like`."""

    memory: Any
    like: Trainable
    method: type[Optimizer] = static()

    def __call__(self, vector: Array) -> Array:
        tangent = ravel_pytree(self.like)[1](vector)
        return ravel_pytree(self.method.precondition(self.memory, tangent))[0]


_row_weights = jax.jit(lambda objective, state: objective.row_weights(state))
