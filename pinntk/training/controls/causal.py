"""Causal weights (Wang, Sankaran and Perdikaris, arXiv:2203.07404)."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from pinntk.problems.terms import LossTerm
from pinntk.static import pytree, static
from pinntk.training.objective import Objective, StepControl


@pytree
@dataclasses.dataclass(frozen=True)
class Causal(StepControl):
    """The points of each term in `names` are cut by time into `chunks` equal parts.

    Part k has the weight exp(−epsilon · Σ_{j<k} ℓ_j), where ℓ is a part's mean-square residual. The
    equations of one term share the least of their weights.
    """

    epsilon: Any
    chunks: int = static()
    time: int = static()
    names: tuple[str, ...] = static()

    def weigh(self, objective: Objective, rows: list[Array]) -> list[Any]:
        pairs = zip(objective.terms, jax.lax.stop_gradient(rows), strict=True)
        return [self._weights(term, r) if term.name in self.names else 1 for term, r in pairs]

    def _weights(self, term: LossTerm, rows: Array) -> Array:
        times, chunks = jnp.asarray(term.points)[:, self.time], min(self.chunks, term.count)
        # Points of one time, as a grid has, fall into one part.
        lasts = jnp.sort(times)[(jnp.arange(1, chunks) * term.count - 1) // chunks]
        inside = (times[:, None] > lasts).sum(axis=1)[:, None] == jnp.arange(chunks)
        losses = rows.reshape(-1, term.count) ** 2 @ inside / jnp.maximum(inside.sum(axis=0), 1)
        before = jnp.pad(jnp.cumsum(losses[:, :-1], axis=1), ((0, 0), (1, 0))).max(axis=0)
        return jnp.tile(inside @ jnp.exp(-self.epsilon * before), term.pointwise.equations)
