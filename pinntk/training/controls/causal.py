"""Causal weights (Wang, Sankaran and Perdikaris, arXiv:2203.07404)."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from pinntk.problem.directions import Direction
from pinntk.problem.terms import LossTerm
from pinntk.training.objective import Objective, StepControl
from pinntk.util.pytrees import pytree, static


@pytree
@dataclasses.dataclass(frozen=True)
class Causal(StepControl):
    """A step control that lowers the weight of later times until earlier ones are learnt.

    The points of each equation are cut by time into `chunks` equal parts. Part k has the weight
    exp(−epsilon · Σ_j ℓ_j), where ℓ is a part's mean-square residual, and j runs over the parts
    between k and the conditions. `directions` says, by term and then by equation, where those lie.
    A term's equations of one direction share the least of their weights.
    """

    epsilon: Any
    chunks: int = static()
    time: int = static()
    directions: tuple[tuple[str, tuple[Direction, ...]], ...] = static()

    def weigh(self, objective: Objective, rows: list[Array]) -> list[Any]:
        pairs = zip(objective.terms, jax.lax.stop_gradient(rows), strict=True)
        return [self._weights(t, r) if t.name in dict(self.directions) else 1 for t, r in pairs]

    def _weights(self, term: LossTerm, rows: Array) -> Array:
        times = jnp.asarray(term.points)[:, self.time]
        chunks = min(self.chunks, term.count)
        # Points of one time, as a grid has, fall into one part.
        lasts = jnp.sort(times)[(jnp.arange(1, chunks) * term.count - 1) // chunks]
        inside = (times[:, None] > lasts).sum(axis=1)[:, None] == jnp.arange(chunks)
        losses = rows.reshape(-1, term.count) ** 2 @ inside / jnp.maximum(inside.sum(axis=0), 1)
        ways = dict(self.directions)[term.name]
        weights = {}
        for way in dict.fromkeys(ways):
            alike = np.flatnonzero([other is way for other in ways])
            weights[way] = inside @ jnp.exp(-self.epsilon * _between(losses[alike], way))
        return jnp.concatenate([weights[way] for way in ways])


def _between(losses: Array, direction: Direction) -> Array:
    """The largest sum of an equation's `losses` between each part and the conditions."""
    if direction is Direction.forwards:
        return jnp.pad(jnp.cumsum(losses[:, :-1], axis=1), ((0, 0), (1, 0))).max(axis=0)
    later = _between(losses[:, ::-1], Direction.forwards)[::-1]
    if direction is Direction.backwards:
        return later
    return jnp.minimum(_between(losses, Direction.forwards), later)
